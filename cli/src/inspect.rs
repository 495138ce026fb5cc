//! `rlopt inspect`

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use rlopt::format::{self, Binary, Kind, Op, RowFunction, Unary};
use rlopt::{Model, Tensor};
use serde_json::{Value, json};

use crate::args::ModelArg;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  rlopt inspect model.rlopt --json")]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    args.model.with(|model, file| {
        if args.json {
            Ok(writeln!(out, "{:#}", to_json(model, file.len()))?)
        } else {
            print(model, file.len(), out)
        }
    })
}

fn to_json(model: Model, file_size: usize) -> Value {
    let tensor = |tensor: Tensor| json!({"name": tensor.name(), "type": tensor.element_type().name(), "shape": tensor.shape()});
    json!({
        "format_version": format::VERSION,
        "file_size": file_size,
        "scratch_size": model.scratch_size(),
        "isa": model.isa().to_string(),
        "metadata": metadata(model).collect::<Value>(),
        "inputs": model.inputs().map(tensor).collect::<Value>(),
        "outputs": model.outputs().map(tensor).collect::<Value>(),
    })
}

/// Text from the file is escaped, so that it cannot steer the terminal.
fn print(model: Model, file_size: usize, out: &mut impl Write) -> Result<()> {
    writeln!(out, "format version {}, {file_size} bytes", format::VERSION)?;
    writeln!(out, "{} bytes of scratch memory, {} kernels", model.scratch_size(), model.isa())?;
    writeln!(out, "metadata:")?;
    for (key, value) in metadata(model) {
        writeln!(out, "  {}: {}", key.escape_debug(), value.escape_debug())?;
    }
    let (inputs, outputs) = (Vec::from_iter(model.inputs()), Vec::from_iter(model.outputs()));
    for (title, tensors) in [("inputs", inputs), ("outputs", outputs)] {
        writeln!(out, "{title}:")?;
        for tensor in tensors {
            let (name, element_type) = (tensor.name().escape_debug(), tensor.element_type().name());
            writeln!(out, "  {name}: {element_type}{:?}", tensor.shape())?;
        }
    }
    writeln!(out, "operations:")?;
    for operation in model.ops().iter().filter_map(describe) {
        writeln!(out, "  {operation}")?;
    }
    Ok(())
}

fn metadata(model: Model<'_>) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    model.metadata().map(|(key, value)| (key.to_string_lossy(), value.to_string_lossy()))
}

fn describe(op: &Op) -> Option<String> {
    let Op { rows, cols, depth, variant, .. } = *op;
    Some(match Kind::from_code(op.kind)? {
        kind @ (Kind::DenseF32 | Kind::DenseF16 | Kind::DenseI8) => {
            format!(
                "{kind:?} {rows}x{depth} -> {rows}x{cols}{}",
                if op.params[0] == 0.0 { ", ReLU" } else { "" }
            )
        }
        Kind::Unary => format!("{:?} {rows}x{cols}", Unary::from_code(variant)?),
        Kind::Binary => format!("{:?} {rows}x{cols}", Binary::from_code(variant)?),
        Kind::Row => format!("{:?} {rows}x{cols}", RowFunction::from_code(variant)?),
        kind => format!("{kind:?} {rows}x{cols}"),
    })
}
