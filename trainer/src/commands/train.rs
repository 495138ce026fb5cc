//! `trainer train`

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use rlopt_cli::args::{WorkerArgs, duration};
use rlopt_rollout::registry;
use rlopt_trainer::config::{Algorithm, Overrides};
use rlopt_trainer::train::{Request, train};

use super::DEFAULT_RUN;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  trainer train corpus --budget 10m
  trainer train corpus other-corpus --algo bc-max --from heuristic --set bc_max.explorations=8
  trainer train traces.tfrecord --algo bc --vocab vocab
  trainer train --problem problem.toml
  trainer train decisions.csv --problem problem.toml")]
pub struct Args {
    /// A corpus for each program; and any TFRecord traces or LLVM training logs to start from.
    /// With a problem.toml: logs to learn from, or nothing to run its host
    #[arg(required_unless_present = "problem")]
    corpus: Vec<PathBuf>,
    #[arg(long, help = format!(
        "The heuristic to learn: {}, or a problem.toml [default: {}]",
        registry::names().join(", "),
        registry::DEFAULT.problem.name()
    ))]
    problem: Option<String>,
    /// The algorithm [default: the problem's own; bc without a corpus; bc-max with a library]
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
    workers: WorkerArgs,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let (traces, corpora) = args.corpus.into_iter().partition(|path| path.is_file());
    let request = Request {
        corpora,
        traces,
        problem: args.problem.unwrap_or(registry::DEFAULT.problem.name().into()),
        algorithm: args.algo,
        from: args.from,
        library: args.library,
        encoder: args.encoder,
        vocabulary: args.vocab,
        run: args.run,
        budget: args.budget,
        seed: args.seed,
        overrides: Overrides { file: args.config, settings: args.set },
        workers: args.workers.config()?,
    };
    Ok(writeln!(out, "{}", train(&request)?)?)
}
