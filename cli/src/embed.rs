//! `rlopt embed`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use rlopt_support::files;

use crate::args::ModelArg;

/// Every header begins with this, by which a later call knows that it may replace the file.
const BANNER: &str = "// A .rlopt model, written by `rlopt embed`.";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  rlopt embed model.rlopt --name policy -o policy.h")]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
    /// The array's name
    #[arg(long, default_value = "model")]
    name: String,
    /// The header to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let name = &args.name;
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(
        is_word && name.starts_with(|c: char| !c.is_ascii_digit()),
        "--name {name:?} is not a C identifier"
    );
    let header = args.model.with(|model, file| {
        let line =
            |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte},")).collect::<String>() + "\n";
        Ok(format!(
            "{BANNER} Load it with rlopt_model_load.\n\
             #pragma once\n\
             #include <stdalign.h>\n\n\
             enum {{ {name}_scratch_size = {} }};\n\
             alignas(64) static const unsigned char {name}[{}] = {{\n{}}};\n",
            model.scratch_size(),
            file.len(),
            file.chunks(24).map(line).collect::<String>()
        ))
    })?;
    match args.output {
        Some(path) => {
            let is_header = |bytes: &[u8]| bytes.starts_with(BANNER.as_bytes());
            files::ensure_replaceable(&path, is_header, "`rlopt embed` did not write")?;
            files::write(&path, header.as_bytes())
        }
        None => Ok(out.write_all(header.as_bytes())?),
    }
}
