//! The `trainer` command: from a build to a policy.

mod commands;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use commands::{code, encoder, export, train};
use rlopt_cli::{convert, corpus, evaluate, library, tune};
use rlopt_support::{exit, interrupt};

/// Learns a compiler's heuristics from your code
#[derive(Parser)]
#[command(
    name = "trainer",
    version,
    after_help = "\
Example:
  rlopt corpus extract build -o corpus
  trainer train corpus --budget 10m
  trainer export model.onnx
  rlopt evaluate corpus --model model.rlopt"
)]
enum Command {
    /// Train a policy, or resume its training
    Train(train::Args),
    /// Write a run's best policy as ONNX, and as a .rlopt file for the compiler
    Export(export::Args),
    /// Train the encoder of live ranges, whose encoding an allocation policy can take
    Encoder(encoder::Args),
    /// Fine-tune a model that translates code, with a compiler's feedback
    Code(code::Args),
    /// Make corpora to train and evaluate on, as `rlopt corpus` does
    #[command(subcommand)]
    Corpus(corpus::Command),
    /// Compare a build with a policy against the same build without, as `rlopt evaluate` does
    Evaluate(evaluate::Args),
    /// Search for the smallest linked program, as `rlopt tune` does
    Tune(tune::Args),
    /// Keep, list, exchange and pack the results of tuning, as `rlopt library` does
    #[command(subcommand)]
    Library(library::Command),
    /// Convert another tool's ONNX file to a .rlopt file, as `rlopt convert` does
    Quantize(convert::Args),
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(trainer completions bash)")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let out = &mut std::io::stdout();
    let command = Command::parse();
    exit::finish(interrupt::guard(|| match command {
        Command::Train(args) => train::run(args, out),
        Command::Export(args) => export::run(args, out),
        Command::Encoder(args) => encoder::run(args, out),
        Command::Code(args) => code::run(args),
        Command::Corpus(command) => corpus::run(command, out),
        Command::Evaluate(args) => evaluate::run(args, out),
        Command::Tune(args) => tune::run(args, out),
        Command::Library(command) => library::run(command, out),
        Command::Quantize(args) => convert::run(args, out),
        Command::Completions { shell } => {
            rlopt_cli::print_completions(shell, Command::command(), out)
        }
    }))
}
