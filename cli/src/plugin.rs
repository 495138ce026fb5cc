//! `rlopt plugin`

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::plugin;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  opt-22 -load-pass-plugin=$(rlopt plugin) -passes='default<Oz>' in.bc -o out.bc")]
pub struct Args {
    /// A clang of the LLVM that will load it [default: clang-22]
    #[arg(long, value_name = "PATH")]
    clang: Option<PathBuf>,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let plugin = plugin::find(&Toolchain::find(args.clang.as_deref())?)?;
    out.write_all(plugin.as_os_str().as_bytes())?;
    Ok(writeln!(out)?)
}
