//! `rlopt inspect`

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use rlopt::format::{
    self, Binary, Block, Cell, Kind, LevelFunction, Op, RowFunction, Unary, flags,
};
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
            print(model, file, out)
        }
    })
}

fn to_json(model: Model, file_size: usize) -> Value {
    let tensor = |tensor: Tensor| json!({"name": tensor.name(), "type": tensor.element_type().name(), "shape": tensor.shape()});
    json!({
        "format_version": format::version(model.ops()),
        "file_size": file_size,
        "scratch_size": model.scratch_size(),
        "isa": model.isa().to_string(),
        "metadata": metadata(model).collect::<Value>(),
        "inputs": model.inputs().map(tensor).collect::<Value>(),
        "outputs": model.outputs().map(tensor).collect::<Value>(),
    })
}

/// Text from the file is escaped, so that it cannot steer the terminal.
fn print(model: Model, file: &[u8], out: &mut impl Write) -> Result<()> {
    writeln!(out, "format version {}, {} bytes", format::version(model.ops()), file.len())?;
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
    for operation in model.ops().iter().filter_map(|op| describe(op, file)) {
        writeln!(out, "  {operation}")?;
    }
    Ok(())
}

fn metadata(model: Model<'_>) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    model.metadata().map(|(key, value)| (key.to_string_lossy(), value.to_string_lossy()))
}

fn describe(op: &Op, file: &[u8]) -> Option<String> {
    let Op { rows, cols, depth, variant, .. } = *op;
    let note = |is_so: bool, text: &'static str| if is_so { text } else { "" };
    let relu = note(op.params[0] == 0.0, ", ReLU");
    let masked = note(op.flags & flags::MASKED != 0, ", masked");
    Some(match Kind::from_code(op.kind)? {
        kind @ (Kind::DenseF32 | Kind::DenseF16 | Kind::DenseI8) => {
            let fused = note(kind != Kind::DenseI8 && op.flags & flags::FUSED != 0, ", fma");
            format!("{kind:?} {rows}x{depth} -> {rows}x{cols}{relu}{fused}")
        }
        Kind::Perceptron => {
            let layers = format::blocks(op, file).chunk_by(|a: &Block, b| a.from == b.from);
            let width =
                |layer: &[Block]| layer.iter().map(|block| u64::from(block.outputs)).sum::<u64>();
            let widths: String =
                layers.map(|layer| format!(" -> {rows}x{}", width(layer))).collect();
            let tables = note(op.flags & flags::TABLES != 0, " features");
            format!("Perceptron {rows}x{depth}{tables}{widths}{relu}{masked}")
        }
        kind @ (Kind::Lookup | Kind::LookupSum) => format!("{kind:?} {rows}x{cols}{masked}"),
        Kind::Unary => format!("{:?} {rows}x{cols}", Unary::from_code(variant)?),
        Kind::Binary => format!("{:?} {rows}x{cols}", Binary::from_code(variant)?),
        Kind::Row => format!("{:?} {rows}x{cols}", RowFunction::from_code(variant)?),
        Kind::Trees => format!("Trees {rows}x{depth} -> {rows}x{cols}"),
        kind @ (Kind::Conv | Kind::ConvI8) => {
            format!("{kind:?} {rows}x{variant}x{depth} -> {rows}x{cols}")
        }
        Kind::Levels => format!("{:?} levels {rows}x{cols}", LevelFunction::from_code(variant)?),
        Kind::Recurrent => format!("{:?} {rows}x{cols}", Cell::from_code(variant)?),
        kind => format!("{kind:?} {rows}x{cols}"),
    })
}
