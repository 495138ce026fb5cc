//! `cargo rlopt`: runs a command of cargo with rlopt as its wrapper, or a trial of the package.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{PathBuf, absolute};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use rlopt_support::exit;

/// Cargo passes the name of its subcommand as the first argument.
#[derive(Parser)]
#[command(name = "cargo", bin_name = "cargo")]
enum Cargo {
    /// Run a command of cargo with rlopt's policies
    #[command(
        version,
        after_help = "\
Examples:
  cargo rlopt trial
  cargo rlopt build --release
  cargo rlopt --tuned app.pack build --release"
    )]
    Rlopt(Args),
}

#[derive(clap::Args)]
struct Args {
    /// A pack from `cargo rlopt trial`
    #[arg(long, value_name = "FILE")]
    tuned: Option<PathBuf>,
    /// Fail if the code has changed since the pack was tuned
    #[arg(long)]
    strict: bool,
    /// A policy of your own
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// A command of cargo and its arguments, or `trial` and those of `rlopt trial`
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

fn run(args: Args) -> Result<()> {
    let rlopt = std::env::current_exe()?.with_file_name("rlopt");
    let mut command;
    if args.command[0] == "trial" {
        let here = std::env::current_dir()?;
        let package = here.ancestors().find(|folder| folder.join("Cargo.toml").exists());
        command = Command::new(rlopt);
        command.arg("trial").arg(package.context("there is no Cargo.toml here or above")?);
        command.args(args.tuned.iter().flat_map(|pack| ["--pack".as_ref(), pack.as_os_str()]));
        command.args(&args.command[1..]);
    } else {
        command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        command.args(&args.command).env("RUSTC_WRAPPER", &rlopt);
        // Another wrapper, such as sccache, goes between rlopt and rustc.
        let is_other = |it: &PathBuf| it.file_name().is_some_and(|name| name != "rlopt");
        if let Some(other) = std::env::var_os("RUSTC_WRAPPER").map(PathBuf::from).filter(is_other) {
            command.env(rlopt_cli::wrap::INNER_WRAPPER, other);
        }
        // Each crate is compiled in a folder of its own.
        for (variable, file) in [("RLOPT_TUNED", args.tuned), ("RLOPT_MODEL", args.model)] {
            command.envs(file.map(absolute).transpose()?.map(|file| (variable, file)));
        }
        command.envs(args.strict.then_some(("RLOPT_STRICT", "1")));
    }
    let error = command.exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}

fn main() -> ExitCode {
    let Cargo::Rlopt(args) = Cargo::parse();
    exit::finish(run(args))
}
