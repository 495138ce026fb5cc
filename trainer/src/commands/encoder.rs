//! `trainer encoder`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use rlopt_cli::args::{WorkerArgs, duration};
use rlopt_export::encoder::Shape;
use rlopt_trainer::encoder::{Report, Request, Table, pretrain};

/// The most that the runtime's outputs may differ from libtorch's.
const TOLERANCE: f32 = 1e-4;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  rlopt corpus extract build -o corpus --level O2
  trainer encoder corpus -o encoder.onnx

`trainer train --encoder encoder.safetensors` then gives it to an allocation policy.")]
pub struct Args {
    /// The corpora to learn from
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// The ONNX file to write; a .rlopt and a .safetensors file go beside it
    #[arg(long, short, value_name = "FILE", default_value = "encoder.onnx")]
    output: PathBuf,
    /// Corpora to measure it on [default: a tenth of the modules]
    #[arg(long, value_name = "CORPUS", num_args = 1..)]
    validate: Vec<PathBuf>,
    /// The whole time, of which compiling takes half at most
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    budget: Duration,
    /// Train for this many steps instead, on all modules, so that a seed gives one model
    #[arg(long, value_name = "N", conflicts_with = "budget")]
    steps: Option<NonZeroUsize>,
    /// The seed of all randomness
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    workers: WorkerArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sizes")]
struct Sizes {
    /// The most instructions of a live range
    #[arg(long, value_name = "N", default_value_t = 64)]
    tokens: usize,
    /// Blocks of attention and feed-forward
    #[arg(long, value_name = "N", default_value_t = 2)]
    layers: usize,
    /// Heads of attention
    #[arg(long, value_name = "N", default_value_t = 2)]
    heads: usize,
    /// The width of a token's state
    #[arg(long, value_name = "N", default_value_t = 32)]
    width: usize,
    /// The width of the feed-forward
    #[arg(long, value_name = "N", default_value_t = 128)]
    feed_forward: usize,
    /// The width of the encoding
    #[arg(long, value_name = "N", default_value_t = 16)]
    encoding: usize,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let Sizes { tokens, layers, heads, width, feed_forward, encoding } = args.sizes;
    let request = Request {
        corpora: args.corpus,
        validation_corpora: args.validate,
        output: args.output,
        shape: Shape { opcodes: Vec::new(), tokens, layers, heads, width, feed_forward, encoding },
        budget: args.budget,
        steps: args.steps,
        seed: args.seed,
        workers: args.workers.config()?,
    };
    let report = pretrain(&request)?;

    // The check decides the status even if nobody reads the output.
    let (printed, difference) = (print(&report, out), report.difference_from_libtorch);
    ensure!(
        difference <= TOLERANCE,
        "{} is {difference:.1e} from libtorch, which is more than {TOLERANCE:e}",
        report.model.display()
    );
    printed
}

fn print(report: &Report, out: &mut impl Write) -> Result<()> {
    for Table { examples, kind, rows } in &report.tables {
        writeln!(
            out,
            "{:>8} {:>8}  on {examples} {kind} of unseen functions",
            "encoder", "constant"
        )?;
        for (task, score) in rows {
            writeln!(out, "{:8.4} {:8.4}  {task}", score.encoder, score.constant)?;
        }
    }
    let difference = report.difference_from_libtorch;
    writeln!(out, "{}: at most {difference:.1e} from libtorch", report.model.display())?;
    Ok(())
}
