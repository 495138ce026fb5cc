//! `trainer code finetune` and `trainer code ppo`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_code::data::{self, Example, Pair};
use rlopt_code::model::Model;
use rlopt_code::ppo::{self, Ppo};
use rlopt_code::reward::Language;
use rlopt_code::run::{Folder, Method, Row, Run, Schedule, number_in};
use rlopt_code::supervised::Supervised;
use rlopt_rollout::episode::symbol_id;
use serde_json::{Value, json};

use super::{DataOptions, JudgeOptions, read_model};
use rlopt_support::progress::{Progress, note};

#[derive(clap::Args)]
struct Common {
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
    common: Common,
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
    common: Common,
    #[command(flatten)]
    judge: JudgeOptions,
    #[command(flatten)]
    settings: ppo::Settings,
}

pub fn finetune(FinetuneArgs { common, language }: FinetuneArgs) -> Result<()> {
    let pairs = data::read(&common.data.files, language)?;
    let (run, model, examples) = common.open(&pairs, "finetune", json!({}))?;
    common.train(run, &mut Supervised::new(model), &examples, 3e-4)
}

pub fn ppo(PpoArgs { common, judge, settings }: PpoArgs) -> Result<()> {
    let pairs = data::read(&common.data.files, Some(judge.language))?;
    let mut identity = json!(settings);
    identity["language"] = json!(judge.language);
    let judge = judge.judge();
    identity["checker"] = judge.checker().into();
    let (run, policy, examples) = common.open(&pairs, "ppo", identity)?;
    let reference = match run.resumed {
        Some(_) => Model::read(&run.folder.checkpoint(0))?,
        None => policy.duplicate(),
    };
    let length = common.data.lengths.max_target.into();
    common.train(run, &mut Ppo::new(settings, policy, reference, judge, length), &examples, 1e-5)
}

impl Common {
    /// Everything is checked before a new run's folder is made. The learning rate and the number of
    /// epochs may change when a run is resumed.
    fn open(
        &self,
        pairs: &[Pair],
        command: &str,
        own: Value,
    ) -> Result<(Run, Model, Vec<Example>)> {
        let folder = Folder(self.run.clone());
        let latest = folder.latest();
        let mut model = read_model(latest.as_ref().unwrap_or(&self.model))?;
        if let Some(checkpoint) = latest {
            note(format!("Resuming from {}.", checkpoint.display()));
        } else if let added @ [_, ..] = &model.cover(pairs)?[..] {
            note(format!("Added tokens for {:?}.", String::from_iter(added)));
        }
        let examples = self.data.examples(pairs, &model)?;
        let used: Vec<_> = examples.iter().map(|example| &example.pair).collect();
        let mut identity = json!({
            "command": command,
            "model": self.model.file_name().map(|name| name.to_string_lossy()),
            "max_source": self.data.lengths.max_source,
            "max_target": self.data.lengths.max_target,
            "pairs": format!("{} (hash {:x})", used.len(), symbol_id(&serde_json::to_vec(&used)?)),
            "batch": self.batch,
            "seed": self.seed,
        });
        own.as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| identity[key] = value.clone());
        Ok((Run::open(folder, identity)?, model, examples))
    }

    fn train(
        &self,
        mut run: Run,
        method: &mut dyn Method,
        examples: &[Example],
        rate: f64,
    ) -> Result<()> {
        let Self { epochs, batch, learning_rate, seed, .. } = *self;
        let schedule =
            Schedule { epochs, batch: batch.into(), rate: learning_rate.unwrap_or(rate), seed };
        let progress = Progress::new("Training", 1000);
        let report = |step: u64, last: u64, row: &Row| {
            let (name, value) = row[0];
            progress.set(
                (1000 * step / last) as usize,
                format!("step {step} of {last}, {name} {value:.3}"),
            );
        };
        let checkpoint = run.train(method, examples, &schedule, report)?;
        drop(progress);
        Ok(writeln!(std::io::stdout(), "{}", checkpoint.display())?)
    }
}
