//! `trainer code`

mod evaluate;
mod new;
mod reward;
mod train;

use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_code::data::{self, Example, Lengths, Pair};
use rlopt_code::model::{Model, hub};
use rlopt_code::reward::{Judge, Language};
use rlopt_code::run::Folder;

use rlopt_support::progress::note;

#[derive(clap::Subcommand)]
pub enum Command {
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

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Reward(args) => reward::run(args),
        Command::New(args) => new::run(args),
        Command::Finetune(args) => train::finetune(args),
        Command::Ppo(args) => train::ppo(args),
        Command::Evaluate(args) => evaluate::run(args),
    }
}

#[derive(clap::Args)]
struct JudgeOptions {
    /// The language of the translations
    #[arg(long, value_enum, ignore_case = true)]
    language: Language,
    /// Ask only the parser whether a program compiles, even if a compiler is installed
    #[arg(long)]
    parse_only: bool,
}

impl JudgeOptions {
    fn judge(&self) -> Judge {
        let judge = Judge::new(self.language, !self.parse_only);
        note(match judge.checker() {
            "parser" if self.parse_only => "Checking with the parser.".into(),
            "parser" => "Checking with the parser: no working compiler is installed.".into(),
            compiler => format!("Checking with {compiler}."),
        });
        judge
    }
}

#[derive(clap::Args)]
struct DataOptions {
    /// A file of {"source", "target"} lines; or a file of sources and one of targets, a program a line
    #[arg(required = true, num_args = 1..=2, value_name = "PAIRS")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    lengths: Lengths,
    /// Use only this many of the pairs that fit
    #[arg(long, value_name = "N")]
    limit: Option<std::num::NonZeroUsize>,
}

impl DataOptions {
    fn examples(&self, pairs: &[Pair], model: &Model) -> Result<Vec<Example>> {
        let mut examples = data::encode(pairs, &model.tokenizer, self.lengths)?;
        if examples.len() < pairs.len() {
            let (left, all) = (pairs.len() - examples.len(), pairs.len());
            note(format!(
                "note: {left} of {all} pairs are past --max-source or --max-target, and left out"
            ));
        }
        examples.truncate(self.limit.map_or(usize::MAX, usize::from));
        Ok(examples)
    }
}

/// A folder, a run's last checkpoint, or a model of the Hub.
fn read_model(name: &Path) -> Result<Model> {
    Model::read(&Folder(name.into()).latest().map_or_else(|| hub::find(name, note), Ok)?)
}
