//! `trainer export`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use rlopt_cli::arithmetic::ArithmeticArgs;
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
    #[command(flatten)]
    arithmetic: ArithmeticArgs,
}

pub fn run(Args { onnx, run, arithmetic }: Args, out: &mut impl Write) -> Result<()> {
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
            convert::Args {
                model: onnx,
                output: None,
                arithmetic,
                calibration: None,
                outputs: Vec::new(),
                dimensions: Vec::new(),
            },
            out,
        );
    }

    let arithmetic = arithmetic.checked(Precision::Int8)?;
    let exported = export(&run.unwrap_or(DEFAULT_RUN.into()), &onnx, &model, arithmetic)?;
    writeln!(out, "{}: {} bytes", onnx.display(), exported.onnx_bytes)?;
    writeln!(out, "{}: {} bytes, {arithmetic}", model.display(), exported.model_bytes)?;
    print_fidelity(&exported.fidelity, out)?;
    if let Some(better) = exported.baseline_not_beaten {
        note(format!("warning: in validation, this policy did not beat {better}"));
    }
    Ok(())
}
