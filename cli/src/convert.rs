//! `rlopt convert`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt::format::MAGIC;
use rlopt_export::Precision;
use rlopt_export::convert::{Conversion, MIN_CALIBRATION_ROWS};
use rlopt_export::fidelity::Fidelity;
use rlopt_export::import::{self, Imported, Options};
use rlopt_support::files;
use rlopt_support::progress::note;

use crate::arithmetic::ArithmeticArgs;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rlopt convert model.onnx --calibration rows.jsonl\n  \
                        rlopt convert policy.onnx --outputs action,value --dim batch=33\n  \
                        rlopt convert mlgo/saved_policy -o inline.rlopt")]
pub struct Args {
    /// An ONNX file, a TFLite file, or the folder of an MLGO policy
    #[arg(value_name = "MODEL")]
    pub model: PathBuf,
    /// The file to write [default: the model's name, ending in .rlopt]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub arithmetic: ArithmeticArgs,
    /// Typical inputs, as for `rlopt run`. w8a8 needs them, and they make int8 faster and more exact
    #[arg(long, value_name = "ROWS.jsonl")]
    pub calibration: Option<PathBuf>,
    /// Keep only these outputs, and what they need. Any tensor of the model can be one
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub outputs: Vec<String>,
    /// Fix a size that the model leaves open. NAME is its own name, `batch`, or INPUT:AXIS
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = dimension)]
    pub dimensions: Vec<(String, usize)>,
}

fn dimension(text: &str) -> Result<(String, usize)> {
    let (name, size) = text.rsplit_once('=').context("expected NAME=SIZE, as in batch=33")?;
    let size: NonZeroUsize = size.parse().ok().context("the size must be a positive integer")?;
    Ok((name.into(), size.get()))
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let Args { model, output, arithmetic, calibration, outputs, dimensions } = args;
    // A folder may be given as `.`, which has no name to change.
    let named = if model.file_name().is_some() {
        model.clone()
    } else {
        files::normalize(&std::path::absolute(&model)?)
    };
    let output = output.unwrap_or_else(|| named.with_extension("rlopt"));
    files::ensure_not_input(&output, calibration.iter().chain([&model]))?;
    ensure_model_is_ours(&output)?;

    let Imported { graph, precision, notes } =
        import::read_path(&model, &Options { outputs, dimensions })?;
    let has_layers = graph.has_dense_layers();
    let mut arithmetic = arithmetic.checked(if has_layers { precision } else { Precision::F32 })?;
    if !has_layers {
        // The file would be the same, but for its claim to that precision.
        arithmetic = Precision::F32.into();
    }
    let precision = arithmetic.precision;
    let cannot_compile = || format!("cannot compile {}", model.display());
    let mut conversion = Conversion::new(&graph).with_context(cannot_compile)?;
    if let Some(path) = &calibration {
        let name = path.display().to_string();
        conversion.read_rows(files::read_text(path)?.as_bytes(), &name).context(name)?;
    }
    ensure!(
        precision != Precision::W8A8 || conversion.is_calibrated(),
        "w8a8 needs --calibration with at least {MIN_CALIBRATION_ROWS} typical rows of inputs for {}",
        model.display()
    );
    let file = conversion.compile(arithmetic).with_context(cannot_compile)?;
    files::write(&output, &file)?;

    let kind = if graph.is_quantized() && !has_layers {
        "quantized as it came".into()
    } else {
        arithmetic.to_string()
    };
    writeln!(out, "{}: {} bytes, {kind}", output.display(), file.len())?;
    notes.into_iter().for_each(note);
    if precision != Precision::F32 {
        if graph.work() > 0 {
            note(format!(
                "note: {precision} is for dense layers; convolutions, recurrent layers and trees stay as they are"
            ));
        }
        print_fidelity(&conversion.check(&file, precision)?, out)?;
    }
    if precision == Precision::Int8 && !conversion.is_calibrated() {
        note(format!(
            "note: --calibration with at least {MIN_CALIBRATION_ROWS} real rows makes int8 faster and more exact"
        ));
    }
    Ok(())
}

/// Prints how well a model agrees with its reference, and warns if that is not well enough.
pub fn print_fidelity(fidelity: &Fidelity, out: &mut impl Write) -> Result<()> {
    writeln!(out, "{fidelity}")?;
    if let Some(warning) = fidelity.warning() {
        note(warning);
    }
    Ok(())
}

/// Refuses to overwrite anything but a `.rlopt` file, of any version.
pub fn ensure_model_is_ours(path: &Path) -> Result<()> {
    files::ensure_replaceable(path, |bytes| bytes.starts_with(&MAGIC), "is not a .rlopt model")
}
