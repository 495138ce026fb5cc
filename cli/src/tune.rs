//! `rlopt tune`

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use rlopt_rollout::registry;
use rlopt_rollout::selection::Selection;
use rlopt_rollout::workers::Workers;
use rlopt_support::progress::note;
use rlopt_toolchain::plugin::Options;
use rlopt_tuning::search::{self, Request};

use crate::args::{LinkArgs, WorkerArgs, duration};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  rlopt tune corpus --library tuning --budget 30m
  rlopt library pack --library tuning -o tuned.pack
  clang++-22 -Oz $(rlopt flags --tuned tuned.pack) -c main.cpp")]
pub struct Args {
    /// The modules of one program
    corpus: PathBuf,
    /// The library's folder; the search goes on from what it holds
    #[arg(long, value_name = "DIR")]
    library: PathBuf,
    /// The time to spend now
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration)]
    budget: Duration,
    /// A policy to start from; give one for each problem [default: the shipped ones]
    #[arg(long, value_name = "FILE")]
    model: Vec<PathBuf>,
    /// Search only this problem's decisions [default: all for size]
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(registry::names_with_size_policy()))]
    problem: Vec<String>,
    /// Keep the decisions of every improvement, and not just the best
    #[arg(long)]
    keep_trials: bool,
    #[command(flatten)]
    link: LinkArgs,
    #[command(flatten)]
    workers: WorkerArgs,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let started = Instant::now();
    let corpus = search::open_corpus(&args.corpus)?;
    let selection = if args.problem.is_empty() {
        Selection::for_size(&args.model, Options::default())?
    } else {
        Selection::new(&args.problem, &args.model, Options::default())?
    };
    let config = args.workers.config()?;
    let workers = Workers::start(&config, &std::env::temp_dir())?;
    let (summary, link) =
        args.link.with(&corpus, workers.runner(), config.jobs, |corpus, link| {
            let stored = corpus.build.link.as_ref().filter(|_| !link.is_assumed());
            let request = Request {
                corpus,
                link,
                link_command: args.link.link.as_deref().or(stored.map(|link| &*link.command)),
                library: &args.library,
                earlier: None,
                baseline: None,
                selection: &selection,
                keep_trials: args.keep_trials,
                started,
                budget: args.budget,
                set_up_may_overrun: false,
            };
            Ok((search::tune(&request, &workers)?, link.describe(corpus)))
        })?;

    if summary.has_ended_early {
        note("The search has ended early: no move that is left makes the program smaller.");
    }
    writeln!(out, "{:>10} {:>9}  {}, in {link}", summary.baseline, "", summary.level)?;
    for (size, name) in [(summary.start, "at the start"), (summary.tuned, "tuned")] {
        writeln!(out, "{size:>10} {:>+8.2}%  {name}", summary.percent(size))?;
    }
    Ok(())
}
