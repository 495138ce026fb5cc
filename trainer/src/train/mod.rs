//! `trainer train`

mod arena;
mod learner;
mod survey;
mod warm_start;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use learner::Learner;
use rlopt_export::Row;
use rlopt_learn::Layers;
use rlopt_rollout::corpus::Corpus;
use rlopt_rollout::problem::{self, Action, Guard, Problem, Setup};
use rlopt_rollout::workers::Workers;
use rlopt_support::files;
use survey::Survey;
use warm_start::{Sources, Teacher, Traces};

use crate::config::{Algorithm, Config, Features};
use crate::encoder::Encoder;
use crate::inputs::Inputs;
use crate::library;
use crate::mlgo::vocabulary;
use crate::options::{DEFAULT_RUN, RolloutOptions, duration};
use crate::run::state::{Identity, Purpose, State};
use crate::run::{Policy, RunFolder, archive};
use rlopt_support::progress::{Progress, note};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trainer train corpus --budget 10m
  trainer train corpus other-corpus --algo bc-max --from heuristic --set bc_max.explorations=8
  trainer train traces.tfrecord --algo bc --vocab vocab")]
pub struct Args {
    /// A corpus for each program; and any TFRecord traces or LLVM training logs to start from
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// The heuristic to learn: inline-size, regalloc-evict or regalloc-priority
    #[arg(long, default_value = "inline-size")]
    problem: String,
    /// The algorithm [default: ppo; es for allocation; bc without a corpus; bc-max with a library]
    #[arg(long, value_enum)]
    algo: Option<Algorithm>,
    /// Where to start: shipped, heuristic, a model or a run [default: shipped; heuristic for bc, with
    /// no guard, or if none is shipped]
    #[arg(long, value_name = "MODEL")]
    from: Option<PathBuf>,
    /// A tuning library, whose decisions BC-Max learns from
    #[arg(long, value_name = "DIR")]
    library: Option<PathBuf>,
    /// A file of `trainer encoder`, whose encoding of each live range the policy also takes
    #[arg(long, value_name = "FILE")]
    encoder: Option<PathBuf>,
    /// A folder of MLGO's .buckets files, to use in place of the quantiles that the run finds
    #[arg(long, value_name = "DIR")]
    vocab: Option<PathBuf>,
    /// The run's folder; a run that is already there is resumed
    #[arg(long, value_name = "DIR", default_value = DEFAULT_RUN)]
    run: PathBuf,
    /// The run's whole time, with what it has already used
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration)]
    budget: Duration,
    /// The seed of all randomness [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A file of settings
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
    /// A setting, such as ppo.clip=0.2
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    compiler: RolloutOptions,
}

/// What a run works on and with.
#[derive(Clone, Copy)]
struct Setting<'a> {
    problem: &'a dyn Problem,
    corpora: &'a [Corpus],
    workers: &'a Workers,
    folder: &'a RunFolder,
    /// A pack of tuned modules.
    tuned: Option<&'a Path>,
}

fn is_rust(corpora: &[Corpus]) -> bool {
    corpora.iter().any(|corpus| corpus.build.rustc)
}

pub fn run(args: Args) -> Result<()> {
    let started = Instant::now();
    let (traces, folders): (Vec<PathBuf>, Vec<_>) =
        args.corpus.iter().cloned().partition(|path| path.is_file());
    let mut corpora = Vec::new();
    for path in folders {
        let corpus = Corpus::open(&path)?;
        corpora.extend([Some(corpus.clone()), corpus.prelink()?].into_iter().flatten());
    }
    // A wrong name is refused before the run's folder is made.
    let named = problem::by_name(&args.problem, Setup::default())?;
    let encoder = args.encoder.as_deref().map(Encoder::read).transpose()?;
    crate::options::note_level(&*named, &corpora);
    let folder = RunFolder(args.run.clone());
    let claim = folder.claim()?;
    let workers = args.compiler.workers(claim.work())?;
    workers.plugin()?;

    let checkpoint = folder.checkpoint();
    let stored = checkpoint.exists().then(|| archive::read::<State>(&checkpoint)).transpose()?;
    let earlier = stored.as_ref().map(|(state, _)| &state.identity);
    let identity = identity(&args, &*named, encoder.as_ref(), &corpora, &workers, earlier)?;
    let problem = &*problem::by_name(&args.problem, identity.config.setup())?;
    let pack = workers.folder().join("tuned.pack");
    if let Some(library) = &args.library {
        files::write(&pack, &library::pack(library)?.1)?;
    }
    let tuned = args.library.is_some().then_some(&*pack);
    let setting = Setting { problem, corpora: &corpora, workers: &workers, folder: &folder, tuned };
    if rlopt_learn::uses_cuda() {
        note("Learning on the GPU.");
    }
    let learner = match stored {
        Some((state, arrays)) => {
            let difference = state.identity.difference(&identity);
            ensure!(
                difference.is_none(),
                "the run {} was started with {}; to start anew, pass another --run",
                args.run.display(),
                difference.unwrap_or_default()
            );
            note(format!("Resuming {} after iteration {}.", args.run.display(), state.iteration()));
            Some(Learner::resume(setting, State { identity, ..state }, &arrays)?)
        }
        // A third of the budget is the most that looking may take from learning.
        None => start(&args, setting, identity, &traces, encoder, started + args.budget / 3)?,
    };
    let Some(mut learner) = learner else { return Ok(()) };
    train(&mut learner, problem, started, args.budget)?;
    report(&learner, problem)
}

/// What is not given is as it was when the run began.
fn identity(
    args: &Args,
    problem: &dyn Problem,
    encoder: Option<&Encoder>,
    corpora: &[Corpus],
    workers: &Workers,
    earlier: Option<&Identity>,
) -> Result<Identity> {
    let default = match (corpora, &args.library) {
        ([], _) => Algorithm::Bc,
        (_, Some(_)) => Algorithm::BcMax,
        _ => clap::ValueEnum::from_str(problem.algorithm(), false).map_err(anyhow::Error::msg)?,
    };
    let algorithm = args.algo.or(earlier.map(|earlier| earlier.algorithm)).unwrap_or(default);
    ensure!(
        algorithm == Algorithm::Bc || !corpora.is_empty(),
        "--algo {algorithm} needs a corpus, not just traces"
    );
    ensure!(
        args.library.is_none() || algorithm == Algorithm::BcMax,
        "only --algo bc-max learns from --library"
    );
    let (name, action) = (problem.name(), problem.action());
    let is_inlining = matches!(action, Action::Choice(_));
    ensure!(is_inlining || args.library.is_none(), "a library holds no decisions of {name}");
    ensure!(!is_inlining || encoder.is_none(), "{name} has no live ranges for --encoder");
    ensure!(
        action != Action::Number || ![Algorithm::Dqn, Algorithm::BcMax].contains(&algorithm),
        "--algo {algorithm} tries one action after another, but those of {name} are numbers; use ppo or es"
    );
    let settings: Vec<String> = problem.settings().iter().map(|&setting| setting.into()).collect();
    let mut usual = algorithm.defaults().with(None, &settings)?;
    usual.tokens = encoder.map_or(0, |encoder| encoder.shape.tokens);
    if is_rust(corpora) {
        usual = Config { features: Features::Llvm, guard: Guard::Simple, ..usual };
    }
    let changed = |config: Config| config.with(args.config.as_deref(), &args.set);
    let mut config = changed(earlier.map_or(&usual, |earlier| &earlier.config).clone())?;
    // A run that only its budget ends cannot be repeated anyway, so it may as well fill the machine.
    if earlier.is_none() && config.iterations == 0 {
        config = changed(Config { modules: usual.modules.max(workers.count()), ..usual })?;
    }
    ensure!(is_inlining == (config.probes == 0), "{name} cannot have probes={}", config.probes);
    ensure!(encoder.is_none() || config.tokens > 0, "--encoder needs tokens");
    let seed = args.seed.or(earlier.map(|earlier| earlier.seed)).unwrap_or(0);
    Identity::new(&args.problem, algorithm, corpora, workers.toolchain(), seed, config)
}

/// Surveys the corpora, and clones the starting point. With traces alone, that is the whole run.
fn start<'a>(
    args: &Args,
    setting: Setting<'a>,
    identity: Identity,
    traces: &[PathBuf],
    encoder: Option<Encoder>,
    deadline: Instant,
) -> Result<Option<Learner<'a>>> {
    let Setting { problem, workers, .. } = setting;
    ensure!(
        traces.is_empty() || args.from.is_none(),
        "a run starts from traces or from --from, not from both"
    );
    // The shipped policies have never seen the sites that their guards take.
    let shipped_fits =
        identity.config.guard != Guard::None && crate::shipped(problem.name(), false).is_ok();
    let default = if shipped_fits && traces.is_empty() && identity.algorithm != Algorithm::Bc {
        "shipped"
    } else {
        "heuristic"
    };
    let teacher = Teacher::find(
        args.from.as_deref().unwrap_or(Path::new(default)),
        is_rust(setting.corpora),
        problem,
        workers,
    )?;
    let vocabulary = args.vocab.as_deref().map(vocabulary::read).transpose()?.unwrap_or_default();
    let random = &mut identity.random(Purpose::WarmStart, 0);
    let given = (!traces.is_empty()).then(|| Traces::read(traces, problem, random)).transpose()?;
    let cloned = match (&teacher, &given) {
        (Some(teacher), _) => &teacher.name[..],
        (_, Some(_)) => "the traces",
        _ => "the heuristic",
    };

    let surveyed = (!setting.corpora.is_empty())
        .then(|| Survey::take(setting, &identity, teacher.as_ref(), deadline));
    let (survey, found) = surveyed.transpose()?.unzip();
    let available = &workers.empty_episode(problem)?;
    let encoder = encoder.map(|encoder| encoder.shortened(identity.config.tokens));
    let sources = Sources {
        problem,
        config: &identity.config,
        available,
        vocabulary: &vocabulary,
        teacher: teacher.as_ref(),
        encoder: encoder.as_ref(),
    };
    let start = sources.clone_traces(given.or(found).unwrap_or_default(), random)?;
    let summary = format!(
        "On {} features, the warm start repeats {:.1}% of the decisions of {cloned}.",
        start.inputs.features.len(),
        100.0 * start.accuracy
    );
    let state = State::new(identity, teacher.map(|teacher| teacher.name), start.accuracy);
    let Some(survey) = survey else {
        policy(
            setting,
            &state,
            &start.inputs,
            start.network.layers(),
            start.calibration,
            start.held_out,
        )
        .write(&setting.folder.best())?;
        writeln!(std::io::stdout(), "{summary}")?;
        return Ok(None);
    };
    let training = survey.subjects.len() - survey.held_out;
    let learner = Learner::start(setting, state, survey, start)?;
    note(format!(
        "Training on {training} modules, validating on {}. {summary}",
        learner.validation_subjects().len()
    ));
    Ok(Some(learner))
}

fn policy(
    setting: Setting,
    state: &State,
    inputs: &Inputs,
    layers: Layers,
    calibration: Vec<Row>,
    held_out: Vec<Row>,
) -> Policy {
    let identity = &state.identity;
    let level = setting.corpora.first().and_then(|corpus| corpus.build.level.clone());
    let guard = inputs.scorer.is_none().then(|| (Guard::KEY, identity.config.guard.name().into()));
    let metadata = [
        ("problem", identity.problem.clone()),
        ("llvm", identity.clang.clone()),
        ("pipeline", level.unwrap_or("-Oz".into())),
        ("algorithm", identity.algorithm.to_string()),
        ("seed", identity.seed.to_string()),
        ("iteration", state.iteration().to_string()),
    ];
    Policy {
        decision: setting.problem.decision().into(),
        inputs: inputs.clone(),
        metadata: metadata
            .into_iter()
            .chain(guard)
            .map(|(key, value)| (key.into(), value))
            .collect(),
        validation: None,
        starting_point: state.starting_point.clone(),
        layers,
        calibration,
        held_out,
    }
}

/// Iterates for as long as another iteration and a last validation fit the budget.
fn train(
    learner: &mut Learner,
    problem: &dyn Problem,
    started: Instant,
    budget: Duration,
) -> Result<()> {
    let (before, budget) = (learner.state.seconds, budget.as_secs_f64());
    let spent = || before + started.elapsed().as_secs_f64();
    let Config { iterations, validation_interval, .. } = learner.state.identity.config;
    let progress = Progress::new("Training", 1000);
    let (mut iteration_time, mut validation_time) = (0.0f64, 0.0f64);
    loop {
        let iteration = learner.state.iteration();
        let ends_after = |more: u64| {
            (iterations > 0 && iteration + more >= iterations)
                || spent() + (1 + more) as f64 * iteration_time + validation_time >= budget
        };
        let (done, is_last, start) =
            (ends_after(0) || !learner.can_iterate(), ends_after(1), spent());
        if (done || iteration.is_multiple_of(validation_interval)) && !learner.state.is_validated()
        {
            learner.validate(&progress)?;
            validation_time = validation_time.max(spent() - start);
        } else if done {
            return Ok(());
        } else {
            let by_count = if iterations > 0 { iteration as f64 / iterations as f64 } else { 0.0 };
            progress.set(
                (1000.0 * by_count.max(start / budget)) as usize,
                learner.state.status(problem),
            );
            learner.iterate(is_last, &progress, spent)?;
            // Follows the slow iterations at once, and the quick ones slowly.
            iteration_time = (0.9 * iteration_time).max(spent() - start);
        }
        learner.save(spent())?;
    }
}

fn report(learner: &Learner, problem: &dyn Problem) -> Result<()> {
    let state = &learner.state;
    let mut out = std::io::stdout().lock();
    let time = humantime::format_duration(Duration::from_secs(state.seconds as u64));
    writeln!(
        out,
        "{} iterations, {} rollouts, {time}; {} modules skipped",
        state.iteration(),
        state.rollouts(),
        learner.skipped()
    )?;
    if let Some((iteration, change)) = state.best() {
        let start = &state.starting_point;
        let before =
            start.name.as_ref().map(|name| format!(" ({name}: {:+.2}%)", 100.0 * start.validation));
        writeln!(
            out,
            "best: iteration {iteration}, estimated {} on the validation modules{}",
            problem.describe(100.0 * change),
            before.unwrap_or_default()
        )?;
        if let Some(better) = start.unbeaten(change) {
            let advice =
                if learner.can_iterate() { " A larger --budget continues the run." } else { "" };
            writeln!(out, "This policy does not beat {better}.{advice}")?;
        }
    }
    Ok(())
}
