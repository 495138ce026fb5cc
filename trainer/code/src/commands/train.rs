//! `trainer code finetune` and `trainer code ppo`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_code::data::{self, Example, Pair};
use rlopt_code::model::Model;
use rlopt_code::ppo::{Ppo, PpoConfig};
use rlopt_code::run::{Algorithm, Checkpoints, Run, Schedule};
use rlopt_code::supervised::Supervised;
use rlopt_code::{Language, number_in};
use rlopt_support::fingerprint;
use rlopt_support::progress::note;
use serde_json::{Value, json};

use super::{DataOptions, RewardOptions, read_model};

const FINETUNE_LEARNING_RATE: f64 = 3e-4;
const PPO_LEARNING_RATE: f64 = 1e-5;

#[derive(clap::Args)]
struct TrainingOptions {
    #[command(flatten)]
    data: DataOptions,
    /// Where to start: a name on the Hugging Face Hub, a model's folder, or a run
    #[arg(long, value_name = "MODEL")]
    model: PathBuf,
    /// The run's folder; a run that is already there is resumed
    #[arg(long, value_name = "DIR")]
    run: PathBuf,
    /// Passes over the pairs, with those that are done
    #[arg(long, value_name = "N", default_value_t = 1)]
    epochs: u32,
    /// Pairs in a step
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=4096))]
    batch: u16,
    /// Adam's step size [default: 3e-4 for finetune, 1e-5 for ppo]
    #[arg(long, value_name = "X", value_parser = number_in(0.0, 1.0))]
    learning_rate: Option<f64>,
    /// The seed of all randomness
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  trainer code finetune train.java train.cpp --model Salesforce/codet5-small --run supervised")]
pub struct FinetuneArgs {
    #[command(flatten)]
    training: TrainingOptions,
    /// The language of the targets; only XLCoST's PHP needs it
    #[arg(long, value_enum, ignore_case = true)]
    language: Option<Language>,
}

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  trainer code ppo train.java train.cpp --language cpp --model supervised --run tuned")]
pub struct PpoArgs {
    #[command(flatten)]
    training: TrainingOptions,
    #[command(flatten)]
    reward: RewardOptions,
    #[command(flatten)]
    config: PpoConfig,
}

pub fn finetune(FinetuneArgs { training, language }: FinetuneArgs) -> Result<()> {
    let pairs = training.data.pairs(language)?;
    let (model, examples) = training.model_and_examples(&pairs)?;
    let run = training.open_run("finetune", &examples, json!({}))?;
    training.train(run, &mut Supervised::new(model), &examples, FINETUNE_LEARNING_RATE)
}

pub fn ppo(PpoArgs { training, reward, config }: PpoArgs) -> Result<()> {
    let pairs = training.data.pairs(Some(reward.language))?;
    let reward_function = reward.reward_function();
    let (policy, examples) = training.model_and_examples(&pairs)?;

    let mut settings = json!(config);
    settings["language"] = json!(reward.language);
    settings["checker"] = json!(reward_function.checker());
    let run = training.open_run("ppo", &examples, settings)?;

    let reference = match run.resumed_from {
        Some(_) => Model::read(&run.checkpoints.path(0))?,
        None => policy.duplicate(),
    };
    let max_length = training.data.lengths.max_target.into();
    let mut ppo = Ppo::new(config, policy, reference, reward_function, max_length);
    training.train(run, &mut ppo, &examples, PPO_LEARNING_RATE)
}

impl TrainingOptions {
    /// Reads the model that training goes on from, and tokenizes the pairs for it. This finds bad
    /// input before a new run's folder is made.
    fn model_and_examples(&self, pairs: &[Pair]) -> Result<(Model, Vec<Example>)> {
        let model = if let Some(checkpoint) = Checkpoints::new(&self.run).latest() {
            let model = Model::read(&checkpoint)?;
            note(format!("Resuming from {}.", checkpoint.display()));
            model
        } else {
            let mut model = read_model(&self.model)?;
            let added = model.add_missing_tokens(data::programs(pairs))?;
            if !added.is_empty() {
                note(format!("Added tokens for {:?}.", String::from_iter(added)));
            }
            model
        };
        let examples = self.data.examples(pairs, &model)?;
        Ok((model, examples))
    }

    /// A resumed run must have the same settings, except for its learning rate and its epochs.
    fn open_run(&self, command: &str, examples: &[Example], more_settings: Value) -> Result<Run> {
        let pairs: Vec<&Pair> = examples.iter().map(|example| &example.pair).collect();
        let hash = fingerprint(&serde_json::to_vec(&pairs)?);
        let mut settings = json!({
            "command": command,
            "model": self.model.file_name().map(|name| name.to_string_lossy()),
            "max_source": self.data.lengths.max_source,
            "max_target": self.data.lengths.max_target,
            "pairs": format!("{} (hash {hash:x})", pairs.len()),
            "batch": self.batch,
            "seed": self.seed,
        });
        for (key, value) in more_settings.as_object().into_iter().flatten() {
            settings[key] = value.clone();
        }
        Run::open(&self.run, settings)
    }

    fn train(
        &self,
        mut run: Run,
        algorithm: &mut dyn Algorithm,
        examples: &[Example],
        default_learning_rate: f64,
    ) -> Result<()> {
        let schedule = Schedule {
            epochs: self.epochs,
            batch_size: self.batch.into(),
            learning_rate: self.learning_rate.unwrap_or(default_learning_rate),
            seed: self.seed,
        };
        let checkpoint = run.train(algorithm, examples, &schedule)?;
        Ok(writeln!(std::io::stdout(), "{}", checkpoint.display())?)
    }
}
