//! The `rlopt` command: for machines that use policies but do not train them.

mod bench;
mod embed;
mod flags;
mod inspect;
mod model_file;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Uses a learned policy in a build
#[derive(Parser)]
#[command(
    name = "rlopt",
    version,
    after_help = "\
Example:
  clang++-22 -Oz $(rlopt flags) -c main.cpp"
)]
enum Command {
    /// Print the compiler flags that switch a policy on
    Flags(flags::Args),
    /// Run a model on JSON lines from standard input
    Run(run::Args),
    /// Time a model, from features in to outputs out
    Bench(bench::Args),
    /// Describe a model
    Inspect(inspect::Args),
    /// Write a model as a C header, to compile it into a program
    Embed(embed::Args),
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let result = match Command::parse() {
        Command::Flags(args) => flags::run(args, out),
        Command::Run(args) => run::run(args, out),
        Command::Bench(args) => bench::run(args, out),
        Command::Inspect(args) => inspect::run(args, out),
        Command::Embed(args) => embed::run(args, out),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // The reader has all that it wants, as with `head`.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
