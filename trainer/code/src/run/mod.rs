//! What both kinds of training share: epochs of batches, checkpoints, and resuming.

mod folder;
mod optimizer;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
pub use folder::Folder;
use folder::State;
pub(crate) use optimizer::Optimizer;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rlopt_learn::Random;
use serde_json::Value;

use crate::data::Example;

/// The steps over which the learning rate rises to its full value.
const WARM_UP: u64 = 20;
/// Pairs of like length go together within this many batches, which saves padding.
const SORTED_BATCHES: usize = 16;

/// What a step reports, by column.
pub type Row = Vec<(&'static str, f64)>;

/// A way to train a model.
pub trait Method {
    /// Learns from a batch.
    fn step(&mut self, batch: &[&Example], rate: f64, random: &mut Random) -> Result<Row>;

    /// Writes the model, and what else it needs to go on.
    fn save(&self, folder: &Path) -> Result<()>;

    /// Reads all of that but the model.
    fn load(&mut self, folder: &Path) -> Result<()>;
}

/// A parser of a number from `least` to `most`, for a command line.
pub fn number_in(least: f64, most: f64) -> impl Fn(&str) -> Result<f64> + Clone {
    move |text| {
        let number: f64 = text.parse()?;
        ensure!((least..=most).contains(&number), "it must be from {least} to {most}");
        Ok(number)
    }
}

/// How a run goes through its data.
pub struct Schedule {
    /// Passes over it, with those that are done.
    pub epochs: u32,
    /// Pairs in a step.
    pub batch: usize,
    /// Adam's step size.
    pub rate: f64,
    /// The seed of all randomness.
    pub seed: u64,
}

impl Schedule {
    fn random(&self, stream: u64) -> Random {
        let mut random = Random::seed_from_u64(self.seed);
        random.set_stream(stream);
        random
    }

    fn batches<'a>(&self, examples: &'a [Example], random: &mut Random) -> Vec<Vec<&'a Example>> {
        let mut order: Vec<&Example> = examples.iter().collect();
        order.shuffle(random);
        for part in order.chunks_mut(SORTED_BATCHES * self.batch) {
            part.sort_by_key(|example| example.target.len());
        }
        let mut batches: Vec<_> = order.chunks(self.batch).map(<[_]>::to_vec).collect();
        batches.shuffle(random);
        batches
    }
}

/// A run that this process has to itself.
pub struct Run {
    /// Where it is.
    pub folder: Folder,
    /// The checkpoint that it goes on from, if it has begun before.
    pub resumed: Option<PathBuf>,
    state: State,
    _lock: File,
}

impl Run {
    /// `identity` is an object of all that must not change when the run is resumed.
    pub fn open(folder: Folder, identity: Value) -> Result<Self> {
        let (lock, resumed) = (folder.claim()?, folder.latest());
        let state = resumed.as_deref().map(State::read).transpose()?;
        let state = state.unwrap_or_else(|| State::new(identity.clone()));
        for (key, value) in identity.as_object().into_iter().flatten() {
            let earlier = &state.identity[key];
            // A run of an earlier release lacks the settings that came later.
            if !earlier.is_null() && earlier != value {
                bail!(
                    "the run {} was started with {key} {earlier}, not {value}; to start anew, pass another --run",
                    folder.0.display()
                );
            }
        }
        Ok(Self { folder, resumed, state, _lock: lock })
    }

    /// Trains to the last epoch. `report` gets each step's number, the last one's, and its row.
    pub fn train(
        &mut self,
        method: &mut dyn Method,
        examples: &[Example],
        schedule: &Schedule,
        report: impl Fn(u64, u64, &Row),
    ) -> Result<PathBuf> {
        let Self { folder, state, .. } = self;
        match &self.resumed {
            Some(checkpoint) => method.load(checkpoint)?,
            None => folder.commit(state, |partial| method.save(partial))?,
        }
        let mut table = folder.table(state.steps)?;
        let total = u64::from(schedule.epochs) * examples.len().div_ceil(schedule.batch) as u64;
        while state.epoch < schedule.epochs {
            state.epoch += 1;
            let random = &mut schedule.random(state.epoch.into());
            // Dropout draws from libtorch's own generator.
            tch::manual_seed(random.random());
            for batch in schedule.batches(examples, random) {
                state.steps += 1;
                let rate = schedule.rate * state.steps.min(WARM_UP) as f64 / WARM_UP as f64;
                let row = method.step(&batch, rate, random)?;
                append(&mut table, state, &row)
                    .with_context(|| format!("cannot write the table in {}", folder.0.display()))?;
                report(state.steps, total, &row);
            }
            table.sync_all()?;
            folder.commit(state, |partial| method.save(partial))?;
        }
        Ok(folder.checkpoint(state.epoch))
    }
}

fn append(table: &mut File, state: &State, row: &Row) -> Result<()> {
    let mut text = String::new();
    if table.metadata()?.len() == 0 {
        text = row.iter().fold("step,epoch".to_owned(), |line, (name, _)| line + "," + name) + "\n";
    }
    text += &format!("{},{}", state.steps, state.epoch);
    text.extend(row.iter().map(|(_, value)| format!(",{}", *value as f32)));
    Ok(table.write_all((text + "\n").as_bytes())?)
}
