//! The `trainer` command: from a build to a policy.

mod config;
mod evaluate;
mod export;
mod extract;
mod fidelity;
mod options;
mod progress;
mod quantize;
mod run;
mod train;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Learns a compiler's heuristics from your code
#[derive(Parser)]
#[command(
    name = "trainer",
    version,
    after_help = "\
Example:
  trainer corpus extract build -o corpus
  trainer train corpus --budget 10m
  trainer export model.onnx
  trainer evaluate corpus --model model.rlopt"
)]
enum Command {
    /// Make corpora to train and evaluate on
    #[command(subcommand)]
    Corpus(CorpusCommand),
    /// Train a policy, or resume its training
    Train(train::Args),
    /// Write a run's best policy as ONNX, and as a .rlopt file for the compiler
    Export(export::Args),
    /// Convert another tool's ONNX file to a .rlopt file
    Quantize(quantize::Args),
    /// Compare a policy's linked size with that of plain -Oz
    Evaluate(evaluate::Args),
}

#[derive(Subcommand)]
enum CorpusCommand {
    /// Make a corpus from a build's compile_commands.json
    Extract(extract::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Corpus(CorpusCommand::Extract(args)) => extract::run(args),
        Command::Train(args) => train::run(args),
        Command::Export(args) => export::run(args),
        Command::Quantize(args) => quantize::run(args),
        Command::Evaluate(args) => evaluate::run(args),
    };
    result.map_or_else(
        |error| {
            progress::note(format!("error: {error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
