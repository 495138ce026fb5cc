//! `trainer quantize`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt::Model;
use rlopt_export::compare::answers;
use rlopt_export::{Precision, Row, compile, onnx, rows};
use rlopt_support::files;

use crate::fidelity::Check;
use rlopt_support::progress::note;

/// Random rows to check on, when there are no real ones, and the most values in all of them.
const RANDOM_ROWS: usize = 2000;
const RANDOM_VALUES: usize = 1 << 22;
/// One in this many of the user's rows is kept out of calibration, to check on.
const HOLD_OUT_EVERY: usize = 4;
/// With fewer rows than this, ranges that they show cannot be trusted, so they only serve to check.
const FEWEST_ROWS: usize = 32;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trainer quantize model.onnx --calibration rows.jsonl")]
pub struct Args {
    /// A network from PyTorch, scikit-learn, Keras or `trainer export`
    #[arg(value_name = "model.onnx")]
    pub onnx: PathBuf,
    /// The file to write [default: the ONNX file's name, ending in .rlopt]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The weights: int8, f16 or f32
    #[arg(long, default_value = "int8")]
    pub precision: Precision,
    /// Typical inputs, as for `rlopt run`. They make int8 faster and more exact
    #[arg(long, value_name = "ROWS.jsonl")]
    pub calibration: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let target = args.output.unwrap_or_else(|| args.onnx.with_extension("rlopt"));
    for input in [Some(&args.onnx), args.calibration.as_ref()].into_iter().flatten() {
        let is_target = target
            .canonicalize()
            .is_ok_and(|target| input.canonicalize().is_ok_and(|input| input == target));
        ensure!(!is_target, "will not overwrite the input {}", input.display());
    }
    let graph = onnx::read_file(&args.onnx)?;
    let compiled = |precision, rows| {
        compile(&graph, precision, rows)
            .with_context(|| format!("cannot compile {}", args.onnx.display()))
    };
    let exact = compiled(Precision::F32, &[])?;
    let exact = Model::load(&exact)?;

    let (calibration, rows, source) = match &args.calibration {
        Some(path) => {
            let (calibration, rows) = split(read_rows(exact, path)?);
            (calibration, rows, format!("held-out rows of {}", path.display()))
        }
        None => {
            let count = (RANDOM_VALUES / graph.row_size().max(1)).clamp(1, RANDOM_ROWS);
            (
                Vec::new(),
                rows::random(exact, count).into_iter().map(narrow).collect(),
                "random rows".into(),
            )
        }
    };
    let file = compiled(args.precision, &calibration)?;
    files::write(&target, &file)?;

    let out = &mut std::io::stdout().lock();
    writeln!(out, "{}: {} bytes, {}", target.display(), file.len(), args.precision)?;
    if args.precision == Precision::F32 {
        return Ok(());
    }
    let reference = format!("f32 on {} {source}", rows.len());
    let check = Check {
        graph: &graph,
        calibration: &calibration,
        expected: answers(exact, &rows)?,
        rows: &rows,
        reference,
    };
    check.report(&file, args.precision, out)?;
    if args.precision == Precision::Int8 && calibration.is_empty() {
        note(format!(
            "note: --calibration with at least {FEWEST_ROWS} real rows makes int8 faster and more exact"
        ));
    }
    Ok(())
}

fn narrow(row: Vec<f64>) -> Row {
    row.into_iter().map(|value| value as f32).collect()
}

fn read_rows(model: Model, path: &Path) -> Result<Vec<Row>> {
    let text = files::read_text(path)?;
    let rows: Result<Vec<Row>> =
        rows::read(model, text.as_bytes()).map(|row| row.map(narrow)).collect();
    let rows = rows.with_context(|| path.display().to_string())?;
    ensure!(!rows.is_empty(), "{} has no rows", path.display());
    Ok(rows)
}

/// Rows to calibrate with, and rows to check on.
fn split(rows: Vec<Row>) -> (Vec<Row>, Vec<Row>) {
    let every = if rows.len() < FEWEST_ROWS { 1 } else { HOLD_OUT_EVERY };
    let (mut calibration, mut held_out) = (Vec::new(), Vec::new());
    for (index, row) in rows.into_iter().enumerate() {
        if index % every == 0 { &mut held_out } else { &mut calibration }.push(row);
    }
    (calibration, held_out)
}
