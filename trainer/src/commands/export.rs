//! `trainer export`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use rlopt_cli::convert::{self, print_fidelity};
use rlopt_export::Precision;
use rlopt_support::progress::note;
use rlopt_trainer::export::{export, has_policy};

use super::DEFAULT_RUN;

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

pub fn run(Args { onnx, run, precision }: Args, out: &mut impl Write) -> Result<()> {
    let model = onnx.with_extension("rlopt");
    ensure!(
        model != onnx,
        "{}: name the ONNX file; the .rlopt file goes beside it",
        onnx.display()
    );
    if run.is_none() && !has_policy(DEFAULT_RUN.as_ref()) && onnx.exists() {
        let onnx_name = onnx.display();
        note(format!("note: {DEFAULT_RUN} holds no policy, so {onnx_name} is converted as it is"));
        return convert::run(
            convert::Args { onnx, output: None, precision, calibration: None },
            out,
        );
    }

    let exported = export(&run.unwrap_or(DEFAULT_RUN.into()), &onnx, &model, precision)?;
    writeln!(out, "{}: {} bytes", onnx.display(), exported.onnx_bytes)?;
    writeln!(out, "{}: {} bytes, {precision}", model.display(), exported.model_bytes)?;
    print_fidelity(&exported.fidelity, out)?;
    if let Some(better) = exported.baseline_not_beaten {
        note(format!("warning: in validation, this policy did not beat {better}"));
    }
    Ok(())
}
