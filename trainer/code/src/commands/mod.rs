//! The subcommands, and the options that several of them share.

pub mod evaluate;
pub mod new;
pub mod reward;
pub mod train;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_code::Language;
use rlopt_code::data::{self, Example, MaxLengths, Pair};
use rlopt_code::model::{Model, hub};
use rlopt_code::reward::RewardFunction;
use rlopt_code::run::Checkpoints;
use rlopt_code::xlcost::Format;
use rlopt_support::progress::note;

#[derive(clap::Args)]
struct RewardOptions {
    /// The language of the translations
    #[arg(long, value_enum, ignore_case = true)]
    language: Language,
    /// Ask only the parser whether a program compiles, even if a compiler is installed
    #[arg(long)]
    parse_only: bool,
}

impl RewardOptions {
    fn reward_function(&self) -> RewardFunction {
        if self.parse_only {
            note("Checking with the parser.");
            return RewardFunction::with_parser(self.language);
        }
        let function = RewardFunction::with_compiler(self.language);
        match function.checker() {
            "parser" => note("Checking with the parser: no working compiler is installed."),
            compiler => note(format!("Checking with {compiler}.")),
        }
        function
    }
}

#[derive(clap::Args)]
struct FormatOption {
    /// How the programs are written: as they are, or tokenised as in XLCoST [default: guessed for
    /// each program, but plain in a file of {"source", "target"} lines]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
}

#[derive(clap::Args)]
struct DataOptions {
    /// A file of {"source", "target"} lines; or a file of sources and one of targets, a program a line
    #[arg(required = true, num_args = 1..=2, value_name = "PAIRS")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    text: FormatOption,
    #[command(flatten)]
    lengths: MaxLengths,
    /// Use only this many of the pairs that fit
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

impl DataOptions {
    fn pairs(&self, target_language: Option<Language>) -> Result<Vec<Pair>> {
        data::read(&self.files, self.text.format, target_language)
    }

    fn examples(&self, pairs: &[Pair], model: &Model) -> Result<Vec<Example>> {
        let mut examples = data::tokenize(pairs, &model.tokenizer, self.lengths)?;
        if examples.len() < pairs.len() {
            let (too_long, all) = (pairs.len() - examples.len(), pairs.len());
            note(format!(
                "note: {too_long} of {all} pairs are past --max-source or --max-target, and left out"
            ));
        }
        if let Some(limit) = self.limit {
            examples.truncate(limit.get());
        }
        Ok(examples)
    }
}

/// Reads what `--model` names: a run's last checkpoint, a model's folder, or a model of the Hub.
fn read_model(name: &Path) -> Result<Model> {
    let folder = match Checkpoints::new(name).latest() {
        Some(checkpoint) => checkpoint,
        None if name.exists() => name.to_owned(),
        None => hub::fetch(name)?,
    };
    Model::read(&folder)
}
