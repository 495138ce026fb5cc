//! `rlopt evaluate`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rlopt_rollout::host::{Host, Setup};
use rlopt_rollout::problem::hosted::HostProblem;
use rlopt_rollout::workers::Workers;
use rlopt_support::progress::note;
use rlopt_tuning::evaluate::{self, Evaluation, HostReport};
use rlopt_tuning::history::{self, Iteration};

use crate::args::{LinkArgs, PluginArgs, ReportArgs, WorkerArgs};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  rlopt evaluate corpus --model model.rlopt --html report.html --run rlopt-run
  rlopt evaluate corpus --link "$(ninja -C build -t commands -s my_program)"
  rlopt evaluate --problem problem.toml --model model.rlopt unseen/*.json"#)]
pub struct Args {
    /// The corpus to compile and link, with the policy and without; or modules for your own host
    #[arg(required_unless_present = "problem")]
    corpus: Vec<PathBuf>,
    /// The policy [default: the shipped ones for size]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Its problem, or a problem.toml [default: the model's own]
    #[arg(long, value_name = "NAME")]
    problem: Option<String>,
    #[command(flatten)]
    plugin: PluginArgs,
    #[command(flatten)]
    link: LinkArgs,
    #[command(flatten)]
    report: ReportArgs,
    /// Draw this run's learning curves on that page
    #[arg(long, value_name = "DIR", requires = "html")]
    run: Option<PathBuf>,
    #[command(flatten)]
    workers: WorkerArgs,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    args.report.check()?;
    let history = args.run.as_deref().map(history::read).transpose()?.unwrap_or_default();
    let is_problem_file =
        |path: &PathBuf| path.extension().is_some_and(|it| it == "toml") && path.is_file();
    match (&args.problem, &args.corpus[..]) {
        (Some(file), modules) if HostProblem::is_file(file) => {
            run_host(&args, file.as_ref(), modules, &history, out)
        }
        (None, [file, modules @ ..]) if is_problem_file(file) => {
            run_host(&args, file, modules, &history, out)
        }
        (_, [folder]) => run_clang(&args, folder, &history, out),
        _ => bail!("name one corpus"),
    }
}

fn run_host(
    args: &Args,
    problem: &Path,
    modules: &[PathBuf],
    history: &[Iteration],
    out: &mut impl Write,
) -> Result<()> {
    let model = args.model.as_deref().context("a problem of your own needs a --model")?;
    ensure!(
        !args.plugin.has_typed_option() && args.link.link.is_none(),
        "--link, --tuned and --growth have no effect on a host of your own"
    );
    let setup = Setup::new(HostProblem::read(problem)?, modules)?;
    let host = Host::start(setup, &args.workers.config()?, &std::env::temp_dir())?;
    if modules.is_empty() {
        note(format!(
            "note: these are the modules of {}, most of which a policy trains on; name others to judge it",
            problem.display()
        ));
    }
    let report = HostReport::measure(&host, model)?;
    args.report.write(&report, || report.page(&host, model, history), |out| report.print(out), out)
}

fn run_clang(
    args: &Args,
    folder: &Path,
    history: &[Iteration],
    out: &mut impl Write,
) -> Result<()> {
    let corpus = evaluate::open_corpus(folder)?;
    let config = args.workers.config()?;
    let workers = Workers::start(&config, &std::env::temp_dir())?;
    args.link.with(&corpus, workers.runner(), config.jobs, |corpus, link| {
        let evaluation =
            Evaluation::new(corpus, args.model.as_deref(), args.problem.as_deref(), &workers)?;
        let report = evaluation.measure(link, args.plugin.options()?)?;
        let page = || {
            let folder = folder.canonicalize()?;
            let title = folder.file_name().unwrap_or_default().to_string_lossy();
            evaluation.page(&title, &report, history)
        };
        args.report.write(&report, page, |out| report.print(out), out)
    })
}
