//! The `trainer` command: from a build to a policy.

mod code;
mod config;
mod encoder;
mod evaluate;
mod export;
mod extract;
mod fidelity;
mod inputs;
mod library;
mod mlgo;
mod options;
mod quantize;
mod reservoir;
mod run;
mod train;
mod tune;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Compare a policy's linked size, or its allocation score, with the compiler's own
    Evaluate(evaluate::Args),
    /// Search each module's inlining decisions for the smallest linked program
    Tune(tune::Args),
    /// Keep, list, exchange and pack the results of tuning
    #[command(subcommand)]
    Library(library::Command),
    /// Train the encoder of live ranges, whose encoding an allocation policy can take
    Encoder(encoder::Args),
    /// Fine-tune a model that translates code, with a compiler's feedback
    #[command(subcommand)]
    Code(code::Command),
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(trainer completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum CorpusCommand {
    /// Make a corpus from a build's compile_commands.json, or from a capture
    Extract(extract::Args),
}

/// The policy that `rlopt` uses by default: for Rust, or for C and C++.
fn shipped(problem: &str, is_rust: bool) -> anyhow::Result<&'static [u8]> {
    Ok(match (problem, is_rust) {
        ("inline-size", true) => include_bytes!("../../models/inline-size-rust.rlopt"),
        ("inline-size", false) => include_bytes!("../../models/inline-size.rlopt"),
        ("regalloc-evict", _) => include_bytes!("../../models/regalloc-evict.rlopt"),
        _ => anyhow::bail!("no policy is shipped for {problem}"),
    })
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Corpus(CorpusCommand::Extract(args)) => extract::run(args),
        Command::Train(args) => train::run(args),
        Command::Export(args) => export::run(args),
        Command::Quantize(args) => quantize::run(args),
        Command::Evaluate(args) => evaluate::run(args),
        Command::Encoder(args) => encoder::run(args),
        Command::Code(command) => code::run(command),
        Command::Tune(args) => tune::run(args),
        Command::Library(command) => library::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "trainer", &mut script);
            std::io::stdout().write_all(&script).map_err(Into::into)
        }
    };
    match result {
        Err(error) if !rlopt_support::files::is_broken_pipe(&error) => {
            rlopt_support::progress::note(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
