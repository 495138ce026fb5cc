//! `trainer evaluate`

mod importance;
mod measure;
mod page;
mod scores;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use measure::{Extras, Pair, Report, Tuning};
use page::Page;
use rlopt::{AlignedBytes, Model};
use rlopt_export::encoder;
use rlopt_rollout::corpus::Corpus;
use rlopt_rollout::problem::{self, Advisor, Guard, Setup};
use rlopt_support::files;
use scores::Scores;

use crate::options::{self, LinkOptions, RolloutOptions};
use crate::run::state::State;
use crate::run::{RunFolder, archive};
use crate::shipped;

/// How many of the best and of the worst modules are listed.
const LISTED: usize = 5;
const INLINING: &str = "inline-size";

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  trainer evaluate corpus --model model.rlopt --html report.html --run rlopt-run
  trainer evaluate corpus --link "$(ninja -C build -t commands -s my_program)""#)]
pub struct Args {
    /// The corpus to compile and link, with the policy and without
    corpus: PathBuf,
    /// The policy [default: the shipped one]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Its problem [default: the model's own, or inline-size]
    #[arg(long, value_name = "NAME")]
    problem: Option<String>,
    /// How far the policy may grow a module by overruling LLVM
    #[arg(long, value_name = "PERCENT")]
    growth: Option<u32>,
    /// A pack from `trainer library pack`; the policy takes the modules that it lacks
    #[arg(long, value_name = "FILE")]
    tuned: Option<PathBuf>,
    #[command(flatten)]
    link: LinkOptions,
    /// Print every module, as JSON
    #[arg(long)]
    json: bool,
    /// Also write a report as one page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Draw this run's learning curves on that page
    #[arg(long, value_name = "DIR", requires = "html")]
    run: Option<PathBuf>,
    #[command(flatten)]
    compiler: RolloutOptions,
}

pub fn run(args: Args) -> Result<()> {
    let corpus = Corpus::open(&args.corpus)?;
    // The inliner runs before the link and in it, and only both together give the build's size.
    let corpus = corpus.prelink()?.unwrap_or(corpus);
    let link = args.link.link(&corpus)?;
    let state =
        args.run.map(|run| archive::read::<State>(&RunFolder(run).checkpoint())).transpose()?;

    let workers = args.compiler.workers(&std::env::temp_dir())?;
    let named = args.problem.as_deref();
    let model = match &args.model {
        Some(model) => std::path::absolute(model)?,
        None => {
            let path = workers.folder().join("shipped.rlopt");
            let name = problem::by_name(named.unwrap_or(INLINING), Setup::default())?.name();
            files::write(&path, shipped(name, corpus.build.rustc)?).map(|()| path)?
        }
    };
    let advisor = Advisor::Greedy(Some(&model));
    let bytes = AlignedBytes::from(&files::read(&model)?[..]);
    // The plugin says what is wrong with a model that does not load.
    let metadata = |key| Model::load(&bytes).ok()?.metadata_value(key);
    let setup = Setup {
        guard: corpus.build.rustc.then(|| Guard::in_rustc(metadata(Guard::KEY))),
        tokens: if metadata(encoder::VOCABULARY).is_some() { 64 } else { 0 },
        ..Setup::default()
    };
    let problem = &*problem::by_name(named.or(metadata("problem")).unwrap_or(INLINING), setup)?;
    let has_score = problem.name() != INLINING;
    ensure!(
        !has_score || (args.tuned.is_none() && args.growth.is_none()),
        "--tuned and --growth are for inlining"
    );
    options::note_level(problem, std::slice::from_ref(&corpus));
    let options = problem
        .deployment(&model)
        .with("tuned", args.tuned.as_ref().map(std::path::absolute).transpose()?)
        .with("growth", args.growth.map(|percent| percent.to_string()));
    workers.check(&options)?;
    let report = measure::measure(
        &corpus,
        &workers,
        &options,
        &link,
        Extras { has_pack: args.tuned.is_some(), has_score },
    )?;

    let mut out = std::io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        print(&report, corpus.build.level.as_deref().unwrap_or("-Oz"), &mut out)?;
    }
    let Some(path) = args.html else { return Ok(()) };
    let page = Page {
        corpus: args.corpus.canonicalize()?.file_name().unwrap_or_default().display().to_string(),
        model: args.model.map_or("The shipped policy".into(), |model| model.display().to_string()),
        compiler: &workers.toolchain().version,
        report: &report,
        features: &importance::measure(problem, &corpus, &workers, advisor, &bytes)?,
        history: state.as_ref().map_or(&[], |(state, _)| &state.history),
    };
    files::write(&path, page.render().as_bytes())
}

fn print(report: &Report, level: &str, out: &mut impl Write) -> Result<()> {
    let line = |sizes: Pair<u64>, name: &str| {
        format!("{:>10} {:>10} {:>+8.2}%  {name}", sizes.baseline, sizes.policy, sizes.percent())
    };
    writeln!(out, "{:>10} {:>10} {:>9}", level, "policy", "change")?;
    if let Some(Scores { total, functions, changed, typical }) = &report.score {
        let Pair { baseline, policy } = total;
        writeln!(
            out,
            "{baseline:>10.4e} {policy:>10.4e} {:>+8.2}%  allocation score",
            total.percent()
        )?;
        writeln!(
            out,
            "{:>30.2}%  its geometric mean over {functions} functions, of which {changed} changed",
            100.0 * (typical - 1.0)
        )?;
    }
    writeln!(out, "{}", line(report.linked, "linked"))?;
    writeln!(out, "{}", line(report.objects, &format!("sum of {} objects", report.modules.len())))?;
    if let Some(Tuning { replayed, fallback }) = &report.tuned {
        writeln!(
            out,
            "\n{replayed} modules replay the pack, and {fallback} fall back to the policy."
        )?;
        let others = report.modules.iter().filter(|module| module.tuned == Some(false));
        others
            .take(LISTED)
            .try_for_each(|module| writeln!(out, "{}", line(module.sizes, &module.name)))?;
    }
    for (title, modules) in ["Best modules", "Worst modules"]
        .into_iter()
        .zip(measure::extremes(&report.modules, LISTED))
    {
        if !modules.is_empty() {
            writeln!(out, "\n{title}, by bytes of object:")?;
        }
        modules
            .iter()
            .try_for_each(|module| writeln!(out, "{}", line(module.sizes, &module.name)))?;
    }
    if !report.skipped.is_empty() {
        writeln!(
            out,
            "\n{} modules failed to compile, and are left out on both sides.",
            report.skipped.len()
        )?;
    }
    Ok(())
}
