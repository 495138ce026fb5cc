//! `rlopt inspect`

use std::io::Write;

use anyhow::Result;
use rlopt::Tensor;
use rlopt::format::{self, Binary, Kind, Op, RowFunction, Unary};
use serde_json::{Map, Value, json};

use crate::model_file::ModelFile;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  rlopt inspect model.rlopt --json")]
pub struct Args {
    #[command(flatten)]
    model: ModelFile,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    args.model.with(|model, file| {
        let metadata = || model.metadata().map(|(key, value)| (key.to_string_lossy(), value.to_string_lossy()));
        if args.json {
            let tensor = |tensor: Tensor| json!({"name": tensor.name(), "type": tensor.element_type().name(), "shape": tensor.shape()});
            let description = json!({
                "format_version": format::VERSION,
                "file_size": file.len(),
                "scratch_size": model.scratch_size(),
                "isa": model.isa().to_string(),
                "metadata": metadata().map(|(key, value)| (key.into(), value.into())).collect::<Map<_, _>>(),
                "inputs": model.inputs().map(tensor).collect::<Value>(),
                "outputs": model.outputs().map(tensor).collect::<Value>(),
            });
            return Ok(writeln!(out, "{description:#}")?);
        }

        writeln!(out, "format version {}, {} bytes", format::VERSION, file.len())?;
        writeln!(out, "{} bytes of scratch memory, {} kernels", model.scratch_size(), model.isa())?;
        // Escaped, so that a file cannot steer the terminal.
        let tensor = |tensor: Tensor| format!("{}: {}{:?}", tensor.name().escape_debug(), tensor.element_type().name(), tensor.shape());
        let sections: [(&str, Vec<String>); 4] = [
            ("metadata", metadata().map(|(key, value)| format!("{}: {}", key.escape_debug(), value.escape_debug())).collect()),
            ("inputs", model.inputs().map(tensor).collect()),
            ("outputs", model.outputs().map(tensor).collect()),
            ("operations", model.ops().iter().filter_map(describe).collect()),
        ];
        for (title, lines) in sections {
            writeln!(out, "{title}:")?;
            lines.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        }
        Ok(())
    })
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
