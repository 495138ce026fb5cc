//! `rlopt evaluate`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_rollout::workers::Workers;
use rlopt_tuning::evaluate::{self, Evaluation};
use rlopt_tuning::history;

use crate::args::{LinkArgs, PluginArgs, ReportArgs, WorkerArgs};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  rlopt evaluate corpus --model model.rlopt --html report.html --run rlopt-run
  rlopt evaluate corpus --link "$(ninja -C build -t commands -s my_program)""#)]
pub struct Args {
    /// The corpus to compile and link, with the policy and without
    corpus: PathBuf,
    /// The policy [default: the shipped ones for size]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Its problem [default: the model's own]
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
    let corpus = evaluate::open_corpus(&args.corpus)?;
    let history = args.run.as_deref().map(history::read).transpose()?.unwrap_or_default();
    let config = args.workers.config()?;
    let workers = Workers::start(&config, &std::env::temp_dir())?;
    args.link.with(&corpus, workers.runner(), config.jobs, |corpus, link| {
        let evaluation =
            Evaluation::new(corpus, args.model.as_deref(), args.problem.as_deref(), &workers)?;
        let report = evaluation.measure(link, args.plugin.options()?)?;
        let page = || {
            let folder = args.corpus.canonicalize()?;
            let title = folder.file_name().unwrap_or_default().to_string_lossy();
            evaluation.page(&title, &report, &history)
        };
        args.report.write(&report, page, |out| report.print(out), out)
    })
}
