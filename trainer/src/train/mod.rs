//! `trainer train`

mod learner;
mod reservoir;
mod state;
mod survey;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rlopt_compile::corpus::Corpus;
use rlopt_compile::problem::{self, Advisor};

use crate::config::Config;
use crate::options::{CompilerOptions, DEFAULT_RUN, duration};
use crate::progress::{Progress, note};
use crate::run::{RunFolder, archive};
use learner::Learner;
use state::{Identity, State};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Algorithm {
    Ppo,
}

#[derive(clap::Args)]
pub struct Args {
    /// One corpus for each program: only modules of one corpus share inline functions
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// The heuristic to learn
    #[arg(long, default_value = "inline-size")]
    problem: String,
    /// The algorithm
    #[arg(long, value_enum, default_value = "ppo")]
    algo: Algorithm,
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
    compiler: CompilerOptions,
}

pub fn run(args: Args) -> Result<()> {
    let started = Instant::now();
    let Algorithm::Ppo = args.algo;
    let problem = problem::by_name(&args.problem)?;
    let corpora = args.corpus.iter().map(|path| Corpus::open(path)).collect::<Result<Vec<_>>>()?;
    let folder = RunFolder(args.run.clone());
    let claim = folder.claim()?;
    let workers = args.compiler.workers(claim.work())?;
    workers.toolchain().check_plugin(&problem.llvm_options(Advisor::Heuristic, None))?;

    let checkpoint = folder.checkpoint();
    let stored = checkpoint.exists().then(|| archive::read::<State>(&checkpoint)).transpose()?;
    let earlier = stored.as_ref().map(|(state, _)| &state.identity);
    let config = earlier.map_or_else(Config::default, |earlier| earlier.config.clone());
    let config = config.with(args.config.as_deref(), &args.set)?;
    let seed = args.seed.or(earlier.map(|earlier| earlier.seed)).unwrap_or(0);
    let identity = Identity::new(problem.name(), &corpora, workers.toolchain(), seed, config)?;

    let mut learner = match stored {
        Some((state, arrays)) => {
            let difference = state.identity.difference(&identity);
            ensure!(
                difference.is_none(),
                "the run {} was started with {}; to start anew, pass another --run",
                args.run.display(),
                difference.unwrap_or_default()
            );
            note(format!("Resuming {} after iteration {}.", args.run.display(), state.iteration()));
            Learner::resume(
                problem,
                &corpora,
                &workers,
                &folder,
                State { identity, ..state },
                &arrays,
            )?
        }
        // A third of the budget is the most that looking may take from learning.
        None => Learner::start(
            problem,
            &corpora,
            &workers,
            &folder,
            identity,
            started + args.budget / 3,
        )?,
    };
    train(&mut learner, started, args.budget)?;
    report(&learner)
}

/// Iterates for as long as another iteration and a last validation fit the budget.
fn train(learner: &mut Learner, started: Instant, budget: Duration) -> Result<()> {
    let before = learner.state.seconds;
    let spent = || before + started.elapsed().as_secs_f64();
    let Config { iterations, validation_interval, .. } = learner.state.identity.config;
    let progress = Progress::new("Training", 1000);
    let (mut iteration_time, mut validation_time) = (0.0f64, 0.0f64);
    loop {
        let iteration = learner.state.iteration();
        let done = (iterations > 0 && iteration >= iterations)
            || spent() + iteration_time + validation_time >= budget.as_secs_f64();
        if (done || iteration.is_multiple_of(validation_interval)) && !learner.state.is_validated()
        {
            let start = spent();
            learner.validate(&progress)?;
            validation_time = validation_time.max(spent() - start);
            learner.save(spent())?;
            continue;
        }
        if done {
            return Ok(());
        }
        let by_count = if iterations > 0 { iteration as f64 / iterations as f64 } else { 0.0 };
        progress.set(
            (1000.0 * by_count.max(spent() / budget.as_secs_f64())) as usize,
            learner.status(),
        );

        let start = spent();
        learner.iterate(&progress)?;
        iteration_time = iteration_time.max(spent() - start);
        learner.save(spent())?;
    }
}

fn report(learner: &Learner) -> Result<()> {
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
        writeln!(
            out,
            "best: iteration {iteration}, estimated size {:+.2}% against -Oz on the validation modules",
            100.0 * change
        )?;
        if change >= 0.0 {
            writeln!(
                out,
                "This policy does not beat the compiler's heuristic. A larger --budget continues the run."
            )?;
        }
    }
    Ok(())
}
