//! `rlopt evaluate`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_rollout::workers::Workers;
use rlopt_support::{files, machine};
use rlopt_tuning::evaluate::{self, Evaluation, Report};
use rlopt_tuning::history;

use crate::args::{LinkArgs, PluginArgs, WorkerArgs};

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
    workers: WorkerArgs,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    if let Some(path) = &args.html {
        files::ensure_replaceable(path, evaluate::is_page, "is not a report of rlopt")?;
    }
    let corpus = evaluate::open_corpus(&args.corpus)?;
    let history = args.run.as_deref().map(history::read).transpose()?.unwrap_or_default();
    let config = args.workers.config()?;
    let workers = Workers::start(&config, &std::env::temp_dir())?;
    args.link.with(&corpus, workers.runner(), config.jobs, |corpus, link| {
        let evaluation =
            Evaluation::new(corpus, args.model.as_deref(), args.problem.as_deref(), &workers)?;
        let report = evaluation.measure(link, args.plugin.options()?)?;

        // The page comes first, because standard output may be closed or stalled. A page that cannot
        // be written does not cost the user the printed report either.
        let write_page = |path: &PathBuf| {
            let folder = args.corpus.canonicalize()?;
            let title = folder.file_name().unwrap_or_default().to_string_lossy();
            let page = evaluation.page(&title, &report, &history)?;
            machine::retry(|| files::write(path, page.as_bytes()))
        };
        let written = args.html.as_ref().map_or(Ok(()), write_page);
        written.and(print(&report, args.json, out))
    })
}

fn print(report: &Report, json: bool, out: &mut impl Write) -> Result<()> {
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(report)?)?;
    } else {
        report.print(out)?;
    }
    Ok(())
}
