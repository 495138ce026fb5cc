//! `trainer export`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rlopt::Model;
use rlopt_export::tract::Tract;
use rlopt_export::{Precision, compile, onnx};
use rlopt_support::files;

use crate::fidelity::Check;
use crate::inputs::Binding;
use crate::options::DEFAULT_RUN;
use crate::quantize;
use crate::run::{Policy, RunFolder};
use rlopt_support::progress::note;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trainer export model.onnx --run rlopt-run")]
pub struct Args {
    /// The ONNX file to write; the .rlopt file goes beside it
    #[arg(value_name = "model.onnx")]
    onnx: PathBuf,
    /// The run to export [default: rlopt-run]
    #[arg(long, value_name = "DIR")]
    run: Option<PathBuf>,
    /// The weights of the .rlopt file: int8, f16 or f32
    #[arg(long, default_value = "int8")]
    precision: Precision,
}

pub fn run(args: Args) -> Result<()> {
    let run = RunFolder(args.run.clone().unwrap_or(DEFAULT_RUN.into()));
    let target = args.onnx.with_extension("rlopt");
    ensure!(
        target != args.onnx,
        "{}: name the ONNX file; the .rlopt file goes beside it",
        args.onnx.display()
    );
    if args.run.is_none() && !run.best().exists() && args.onnx.exists() {
        note(format!(
            "note: {DEFAULT_RUN} holds no policy, so {} is converted as it is",
            args.onnx.display()
        ));
        return quantize::run(quantize::Args {
            onnx: args.onnx,
            output: None,
            precision: args.precision,
            calibration: None,
        });
    }
    ensure!(
        run.best().exists(),
        "{} holds no trained policy; `trainer train` makes one",
        run.0.display()
    );
    let is_free = !args.onnx.exists() || onnx::is_ours(&files::read(&args.onnx)?);
    ensure!(is_free, "will not overwrite {}, which rlopt did not write", args.onnx.display());

    let policy = Policy::read(&run.best())?;
    let graph = policy.graph()?;
    let onnx = onnx::write(&graph)?;
    let binding = Binding::new(
        Model::load(&compile(&graph, Precision::F32, &[])?)?,
        &policy.inputs.recorded(),
    )?;
    let [calibration, rows] = &[&policy.calibration, &policy.held_out]
        .map(|decisions| Vec::from_iter(decisions.iter().flat_map(|one| binding.runs(one))));
    let model = compile(&graph, args.precision, calibration)?;
    let expected = Tract::load(&onnx)
        .and_then(|tract| tract.answers(rows))
        .context("tract cannot run the ONNX file")?;
    files::write(&args.onnx, &onnx)?;
    files::write(&target, &model)?;

    let mut out = std::io::stdout().lock();
    writeln!(out, "{}: {} bytes", args.onnx.display(), onnx.len())?;
    writeln!(out, "{}: {} bytes, {}", target.display(), model.len(), args.precision)?;
    let reference = "the ONNX file in tract, on held-out features".into();
    Check { graph: &graph, calibration, rows, expected, reference }.report(
        &model,
        args.precision,
        &mut out,
    )?;
    if let Some(better) =
        policy.validation.and_then(|change| policy.starting_point.unbeaten(change))
    {
        note(format!("warning: in validation, this policy did not beat {better}"));
    }
    Ok(())
}
