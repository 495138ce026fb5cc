//! `rlopt bench`

use std::hint::black_box;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rlopt::Model;
use rlopt_export::{Feed, rows};
use rlopt_support::files;

use crate::args::ModelArg;

/// The calls rotate through this many rows, so that branch predictors cannot learn them. A model
/// with many inputs gets fewer, so that all values stay in the cache.
const ROWS: usize = 1024;
const MAX_VALUES: usize = 1 << 16;
const BATCH: Duration = Duration::from_millis(2);
const TOTAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  rlopt bench model.rlopt --rows rows.jsonl")]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    /// Inputs to rotate through, as for `rlopt run` [default: random ones]
    #[arg(long, value_name = "ROWS.jsonl")]
    rows: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    args.model.with(|model, _| {
        let size: usize = model.inputs().map(|input| input.elements()).sum();
        let count = (MAX_VALUES / size.max(1)).clamp(1, ROWS);
        let rows = match &args.rows {
            Some(path) => {
                let text = files::read_text(path)?;
                let rows: Result<Vec<_>> = rows::read(model, text.as_bytes()).take(count).collect();
                let rows = rows.with_context(|| path.display().to_string())?;
                ensure!(!rows.is_empty(), "{} has no rows", path.display());
                rows
            }
            None => rows::random(model, count),
        };
        let nanoseconds = time(model, Feed::new(model, &rows)?)?;
        let isa = model.isa().to_string();
        if args.json {
            Ok(writeln!(
                out,
                "{}",
                serde_json::json!({"ns_per_inference": nanoseconds, "isa": isa})
            )?)
        } else {
            Ok(writeln!(out, "{nanoseconds:.0} ns ({isa} kernels)")?)
        }
    })
}

/// The time of one call in nanoseconds: the median, over batches of calls, of each batch's mean.
fn time(model: Model, mut feed: Feed) -> Result<f64> {
    let (mut calls, mut batches, started) = (1, Vec::new(), Instant::now());
    while started.elapsed() < TOTAL || batches.is_empty() {
        let batch = Instant::now();
        for _ in 0..calls {
            model.run(black_box(feed.advance()))?;
        }
        match batch.elapsed() {
            elapsed if elapsed < BATCH => calls *= 2,
            elapsed => batches.push(elapsed.as_nanos() as f64 / f64::from(calls)),
        }
    }
    batches.sort_by(f64::total_cmp);
    Ok(batches[batches.len() / 2])
}
