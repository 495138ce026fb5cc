//! The training loop that both algorithms share: epochs of batches, checkpoints, and resuming.

mod checkpoints;
mod metrics;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
pub use checkpoints::Checkpoints;
use checkpoints::State;
pub use metrics::Metrics;
use metrics::MetricsFile;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rlopt_learn::Random;
use rlopt_support::progress::Progress;
use serde_json::Value;

use crate::data::Example;

/// The learning rate rises to its full value over this many steps.
const WARMUP_STEPS: u64 = 20;
/// Examples are sorted by length within groups of this many batches, which saves padding.
const SORTED_BATCHES: usize = 16;

/// A way to train a model.
pub trait Algorithm {
    /// Learns from a batch. The progress bar shows the first of the metrics.
    fn step(
        &mut self,
        batch: &[&Example],
        learning_rate: f64,
        random: &mut Random,
    ) -> Result<Metrics>;

    /// Writes the model, and everything else that training needs to go on.
    fn save(&self, checkpoint: &Path) -> Result<()>;

    /// Reads what [`Self::save`] wrote, except for the model, which the caller has read.
    fn load(&mut self, checkpoint: &Path) -> Result<()>;
}

/// How a run goes through its data.
pub struct Schedule {
    /// The number of passes over the data, including those that are done.
    pub epochs: u32,
    /// The number of examples in a step.
    pub batch_size: usize,
    /// Adam's step size after the warm-up.
    pub learning_rate: f64,
    /// The seed of all randomness.
    pub seed: u64,
}

impl Schedule {
    /// Each epoch has its own stream of random numbers, so a resumed run draws the same ones.
    fn random_for(&self, epoch: u32) -> Random {
        let mut random = Random::seed_from_u64(self.seed);
        random.set_stream(epoch.into());
        random
    }

    fn learning_rate_at(&self, step: u64) -> f64 {
        self.learning_rate * step.min(WARMUP_STEPS) as f64 / WARMUP_STEPS as f64
    }

    fn batches<'a>(&self, examples: &'a [Example], random: &mut Random) -> Vec<Vec<&'a Example>> {
        let mut order: Vec<&Example> = examples.iter().collect();
        order.shuffle(random);
        for group in order.chunks_mut(SORTED_BATCHES * self.batch_size) {
            group.sort_by_key(|example| example.target.len());
        }
        let mut batches: Vec<_> = order.chunks(self.batch_size).map(<[_]>::to_vec).collect();
        batches.shuffle(random);
        batches
    }
}

/// A run that this process has to itself.
pub struct Run {
    /// The run's checkpoints.
    pub checkpoints: Checkpoints,
    /// The checkpoint that the run goes on from, if it has begun before.
    pub resumed_from: Option<PathBuf>,
    state: State,
    _lock: File,
}

impl Run {
    /// Creates a run, or opens one that was started with the same `settings`, a JSON object.
    pub fn open(folder: &Path, settings: Value) -> Result<Self> {
        let checkpoints = Checkpoints::new(folder);
        let lock = checkpoints.lock()?;
        let resumed_from = checkpoints.latest();
        let state = match &resumed_from {
            Some(checkpoint) => State::read(checkpoint)?,
            None => State::new(settings.clone()),
        };
        for (key, value) in settings.as_object().into_iter().flatten() {
            let earlier = &state.settings[key];
            // A run of an earlier release lacks the settings that came later.
            if !earlier.is_null() && earlier != value {
                bail!(
                    "the run {} was started with {key} {earlier}, not {value}; to start anew, pass another --run",
                    folder.display()
                );
            }
        }
        Ok(Self { checkpoints, resumed_from, state, _lock: lock })
    }

    /// Trains to the schedule's last epoch, and returns the last checkpoint.
    pub fn train(
        &mut self,
        algorithm: &mut dyn Algorithm,
        examples: &[Example],
        schedule: &Schedule,
    ) -> Result<PathBuf> {
        let Self { checkpoints, state, .. } = self;
        let steps_per_epoch = examples.len().div_ceil(schedule.batch_size);
        let total_steps = schedule.epochs as usize * steps_per_epoch;
        let progress = Progress::new("Training", total_steps);
        match &self.resumed_from {
            Some(checkpoint) => algorithm.load(checkpoint)?,
            None => checkpoints.save(state, |folder| algorithm.save(folder))?,
        }
        let mut metrics_file = MetricsFile::open(&checkpoints.folder, state.steps)?;

        while state.epoch < schedule.epochs {
            state.epoch += 1;
            let random = &mut schedule.random_for(state.epoch);
            // Dropout draws from libtorch's own generator.
            tch::manual_seed(random.random());
            for batch in schedule.batches(examples, random) {
                state.steps += 1;
                let step = state.steps;
                let metrics = algorithm.step(&batch, schedule.learning_rate_at(step), random)?;
                metrics_file.append(step, state.epoch, &metrics)?;
                let (name, value) = metrics[0];
                let message = format!("step {step} of {total_steps}, {name} {value:.3}");
                progress.set(step as usize, message);
            }
            metrics_file.sync()?;
            checkpoints.save(state, |folder| algorithm.save(folder))?;
        }
        Ok(checkpoints.path(state.epoch))
    }
}
