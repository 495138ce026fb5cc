//! The program that `trainer code` starts. It fine-tunes models that translate code.

mod commands;

use std::process::ExitCode;

use clap::Parser;
use commands::{evaluate, new, reward, train};
use rlopt_support::{exit, interrupt};

/// Fine-tune a model that translates code, with a compiler's feedback
#[derive(Parser)]
#[command(name = "trainer-code", bin_name = "trainer code")]
enum Command {
    /// Print the reward of each {"candidate", "reference"} line
    Reward(reward::Args),
    /// Make a small untrained model, with a vocabulary for some pairs
    New(new::Args),
    /// Train a model to write each pair's target
    Finetune(train::FinetuneArgs),
    /// Train a model further, on the compiler's feedback
    Ppo(train::PpoArgs),
    /// Compare a model's translations with its reference model's, and with the gold ones
    Evaluate(evaluate::Args),
}

fn main() -> ExitCode {
    let command = Command::parse();
    exit::finish(interrupt::guard(|| match command {
        Command::Reward(args) => reward::run(args),
        Command::New(args) => new::run(args),
        Command::Finetune(args) => train::finetune(args),
        Command::Ppo(args) => train::ppo(args),
        Command::Evaluate(args) => evaluate::run(args),
    }))
}
