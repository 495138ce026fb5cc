//! Self-imitation (Oh et al., 2018): a network learns again from past decisions that paid off.
//!
//! A compilation costs far more than a gradient step, and PPO uses each one once. Here the loss is
//! cross-entropy weighted by what each decision saved. At its minimum, the odds of an action
//! follow its share of the savings in like cases: the likeliest action is the best one on average,
//! and the policy goes on exploring just where that is in doubt.
//!
//! Noise credits every action alike, so the plain shares would explore more, which makes more
//! noise, until the policy is a coin. Raising the odds to a power breaks that circle.

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use crate::{Adam, Arrays, Batch, Network, Random};

const MINIBATCH: usize = 512;

/// The settings of self-imitation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The number of decisions that are remembered; the oldest go first.
    pub capacity: usize,
    /// Steps of the optimizer after each of PPO's updates.
    pub steps: usize,
    /// How many times more decided than the shares of savings the policy is made, in log-odds.
    pub sharpness: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { capacity: 60_000, steps: 64, sharpness: 3.0 }
    }
}

/// Past decisions with a positive advantage.
pub struct Replay {
    width: usize,
    /// For each decision, its inputs, its action and its advantage.
    rows: Vec<f32>,
}

impl Replay {
    /// An empty memory for a network with this many inputs.
    pub fn new(inputs: usize) -> Self {
        Self { width: inputs + 2, rows: Vec::new() }
    }

    /// Remembers the batch's good decisions, and trains on all that are remembered.
    pub fn learn(
        &mut self,
        network: &Network,
        adam: &mut Adam,
        batch: &Batch,
        config: &Config,
        rate: f64,
        random: &mut Random,
    ) {
        for (inputs, action, advantage) in batch.iter().filter(|decision| decision.2 > 0.0) {
            self.rows.extend(inputs.iter().chain(&[action as f32, advantage]));
        }
        self.rows.drain(..self.rows.len().saturating_sub(config.capacity * self.width));
        // Drawing in proportion to the advantage is the same loss as weighting by it, less noisily.
        let mut total = 0.0;
        let ends: Vec<f64> = self
            .rows
            .chunks(self.width)
            .map(|row| {
                total += f64::from(row[self.width - 1]);
                total
            })
            .collect();
        if ends.is_empty() {
            return;
        }

        let inputs = self.width as i64 - 2;
        // No more than a few passes, or the first few decisions would be learned by heart.
        for _ in 0..config.steps.min(4 * ends.len().div_ceil(MINIBATCH)) {
            let mut drawn: Vec<f32> = Vec::with_capacity(MINIBATCH * self.width);
            for _ in 0..MINIBATCH {
                let point = random.random::<f64>() * total;
                let index = ends.partition_point(|&end| end < point).min(ends.len() - 1);
                drawn.extend(&self.rows[index * self.width..][..self.width]);
            }
            let drawn = Tensor::from_slice(&drawn).reshape([-1, self.width as i64]);
            let log_p = (network.forward(&drawn.narrow(1, 0, inputs)) / config.sharpness)
                .log_softmax(1, Kind::Float);
            let taken = log_p.gather(1, &drawn.narrow(1, inputs, 1).to_kind(Kind::Int64), false);
            adam.step(network, &-taken.mean(Kind::Float), rate);
        }
    }

    /// Adds the memory to a checkpoint.
    pub fn save(&self, arrays: &mut Arrays) {
        arrays.insert("replay".into(), self.rows.clone());
    }

    /// Takes the memory from a checkpoint of a network with this many actions.
    pub fn load(&mut self, arrays: &Arrays, actions: usize) -> Result<()> {
        let rows = arrays.get("replay").context("the array replay is missing")?;
        let is_valid = |row: &[f32]| {
            row.len() == self.width && (0.0..actions as f32).contains(&row[self.width - 2])
        };
        ensure!(rows.chunks(self.width).all(is_valid), "the array replay is invalid");
        self.rows.clone_from(rows);
        Ok(())
    }
}
