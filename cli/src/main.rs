//! The `rlopt` command: all that needs no learning, and so no libtorch.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use rlopt_cli::{
    bench, check, cluster, cmake_dir, convert, corpus, doctor, embed, evaluate, explain, flags,
    inspect, library, plugin, run, trial, tune, wrap,
};
use rlopt_support::{exit, interrupt};
use rlopt_toolchain::launcher::{CompilerKind, Invocation};

/// Uses a learned policy in a build
#[derive(Parser)]
#[command(
    name = "rlopt",
    version,
    after_help = "\
Examples:
  rlopt trial build
  clang++-22 -Oz $(rlopt flags) -c main.cpp
  cargo rlopt build --release"
)]
enum Command {
    /// Measure what rlopt does for a build, tune it, and tell how to switch it on
    Trial(trial::Args),
    /// Show where the bytes went between two programs
    Explain(explain::Args),
    /// Fail if a program is over its budget, or larger than an older one
    Check(check::Args),
    /// Print the compiler flags that switch a policy on
    Flags(flags::Args),
    /// Run clang or rustc with a policy, or capture a build
    Wrap(wrap::Args),
    /// Find the compilers, and prove that a policy runs in them
    Doctor(doctor::Args),
    /// Print the path of the plugin that fits a compiler
    Plugin(plugin::Args),
    /// Print the folder in which CMake's find_package(rlopt) finds this rlopt
    CmakeDir,
    /// Make corpora to evaluate, tune and train on
    #[command(subcommand)]
    Corpus(corpus::Command),
    /// Compare a build with a policy against the same build without
    Evaluate(evaluate::Args),
    /// Search each module's inlining decisions for the smallest linked program
    Tune(tune::Args),
    /// Keep, list, exchange and pack the results of tuning
    #[command(subcommand)]
    Library(library::Command),
    /// Convert an ONNX file, a TFLite file or an MLGO policy to a .rlopt file
    Convert(convert::Args),
    /// Run a model on JSON lines from standard input
    Run(run::Args),
    /// Time a model, from features in to outputs out
    Bench(bench::Args),
    /// Describe a model
    Inspect(inspect::Args),
    /// Write a model as a C header, to compile it into a program
    Embed(embed::Args),
    /// Start a Dask cluster on this machine, for --cluster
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
    let first = args.get(1).and_then(|first| first.to_str()).unwrap_or("-").to_owned();
    let is_run_by_cargo = !first.starts_with('-')
        && Command::command().find_subcommand(&first).is_none()
        && Invocation::new(args[1..].into()).kind() != CompilerKind::C;
    if is_run_by_cargo {
        args.splice(1..1, ["wrap".into()].into_iter().chain(std::env::var_os(wrap::INNER_WRAPPER)));
    }
    let mut command = Command::try_parse_from(args).unwrap_or_else(|error| {
        if first == "flags" && error.use_stderr() {
            flags::print_failing_flag();
        }
        error.exit()
    });
    if let Command::Wrap(args) = &mut command {
        args.is_run_by_cargo = is_run_by_cargo;
    }
    command
}

fn main() -> ExitCode {
    let out = &mut std::io::stdout();
    let command = parse();
    // The launcher leaves signals to its compiler, and `run` has nothing to clean up.
    let is_guarded = !matches!(command, Command::Wrap(_) | Command::Run(_));
    let run = || match command {
        Command::Trial(args) => trial::run(args, out),
        Command::Explain(args) => explain::run(args, out),
        Command::Check(args) => check::run(args, out),
        Command::CmakeDir => cmake_dir::run(out),
        Command::Flags(args) => flags::run(args, out),
        Command::Wrap(args) => wrap::run(args),
        Command::Doctor(args) => doctor::run(args, out),
        Command::Plugin(args) => plugin::run(args, out),
        Command::Corpus(command) => corpus::run(command, out),
        Command::Evaluate(args) => evaluate::run(args, out),
        Command::Tune(args) => tune::run(args, out),
        Command::Library(command) => library::run(command, out),
        Command::Convert(args) => convert::run(args, out),
        Command::Run(args) => run::run(args, out),
        Command::Bench(args) => bench::run(args, out),
        Command::Inspect(args) => inspect::run(args, out),
        Command::Embed(args) => embed::run(args, out),
        Command::Cluster(args) => cluster::run(args),
        Command::Worker(args) => cluster::serve(args),
        Command::Completions { shell } => {
            rlopt_cli::print_completions(shell, Command::command(), out)
        }
    };
    exit::finish(if is_guarded { interrupt::guard(run) } else { run() })
}
