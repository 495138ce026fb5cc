//! The `rlopt` command: for machines that use policies but do not train them.

mod bench;
mod cluster;
mod doctor;
mod embed;
mod flags;
mod inspect;
mod model_file;
mod plugin;
mod policy;
mod run;
mod wrap;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Uses a learned policy in a build
#[derive(Parser)]
#[command(
    name = "rlopt",
    version,
    after_help = "\
Examples:
  rlopt doctor
  clang++-22 -Oz $(rlopt flags) -c main.cpp
  RUSTC_WRAPPER=rlopt cargo build --release"
)]
enum Command {
    /// Print the compiler flags that switch a policy on
    Flags(flags::Args),
    /// Run clang or rustc with a policy, or capture a build
    Wrap(wrap::Args),
    /// Find the compilers, and prove that a policy runs in them
    Doctor(doctor::Args),
    /// Print the path of the plugin that fits a compiler
    Plugin(plugin::Args),
    /// Run a model on JSON lines from standard input
    Run(run::Args),
    /// Time a model, from features in to outputs out
    Bench(bench::Args),
    /// Describe a model
    Inspect(inspect::Args),
    /// Write a model as a C header, to compile it into a program
    Embed(embed::Args),
    /// Start a Dask cluster on this machine, for the trainer's --cluster
    Cluster(cluster::Args),
    /// Compile for a Dask worker
    Worker(cluster::WorkerArgs),
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(rlopt completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// `RUSTC_WRAPPER` can only name a program, so `rlopt RUSTC ...` stands for `rlopt wrap RUSTC ...`.
fn parse() -> Command {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    let name = args.get(1).and_then(|first| Path::new(first).file_name()?.to_str());
    let by_cargo = name.is_some_and(|name| name.starts_with("rustc") || name == "clippy-driver");
    if by_cargo {
        args.insert(1, "wrap".into());
    }
    let mut command = Command::parse_from(args);
    if let Command::Wrap(args) = &mut command {
        args.by_cargo = by_cargo;
    }
    command
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let result = match parse() {
        Command::Flags(args) => flags::run(args, out),
        Command::Wrap(args) => wrap::run(args),
        Command::Doctor(args) => doctor::run(args, out),
        Command::Plugin(args) => plugin::run(args, out),
        Command::Run(args) => run::run(args, out),
        Command::Bench(args) => bench::run(args, out),
        Command::Inspect(args) => inspect::run(args, out),
        Command::Embed(args) => embed::run(args, out),
        Command::Cluster(args) => cluster::run(args),
        Command::Worker(args) => cluster::serve(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "rlopt", &mut script);
            out.write_all(&script).map_err(Into::into)
        }
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if rlopt_support::files::is_broken_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
