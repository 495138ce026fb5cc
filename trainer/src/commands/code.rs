//! `trainer code`, which starts a program of its own.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

/// The program, which is installed beside this one.
const PROGRAM: &str = "trainer-code";

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// A command for code models; `trainer code --help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let program = std::env::current_exe()?.with_file_name(PROGRAM);
    let error = Command::new(&program).args(args.command).exec();
    Err(error)
        .with_context(|| format!("cannot run {}; `make install` brings it", program.display()))
}
