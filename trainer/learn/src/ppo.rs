//! Proximal policy optimization (Schulman et al., 2017), with the clipped objective.
//!
//! There is no critic: the batch's advantages already have a baseline taken off.

use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use crate::{Adam, Batch, Network, Random};

/// The settings of PPO.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Adam's step size at the start.
    pub learning_rate: f64,
    /// After this many iterations the step size and the entropy bonus have halved; they go on
    /// falling in inverse proportion.
    pub half_life: f64,
    /// Passes over each batch.
    pub epochs: usize,
    /// Steps of the optimizer in each pass.
    pub minibatches: usize,
    /// How far the probability of a batch's action may move, as a share of its old value.
    pub clip: f64,
    /// The weight of the bonus for staying undecided.
    pub entropy: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            learning_rate: 1e-3,
            half_life: 100.0,
            epochs: 3,
            minibatches: 8,
            clip: 0.3,
            entropy: 0.02,
        }
    }
}

impl Config {
    /// What the step size and the entropy bonus are multiplied by at an iteration.
    pub fn decay(&self, iteration: u64) -> f64 {
        1.0 / (1.0 + iteration as f64 / self.half_life)
    }
}

/// What an update did.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Update {
    /// The mean entropy of the policy before it, in nats.
    pub entropy: f64,
    /// The mean Kullback-Leibler divergence from the policy before it to the one after.
    pub divergence: f64,
}

/// Improves the network on a batch that it has just drawn.
pub fn update(
    network: &Network,
    adam: &mut Adam,
    batch: &Batch,
    config: &Config,
    iteration: u64,
    random: &mut Random,
) -> Update {
    if batch.decisions() == 0 {
        return Update::default();
    }
    let data = batch.tensors();
    let log_policy = |inputs: &Tensor| network.forward(inputs).log_softmax(1, Kind::Float);
    let old = tch::no_grad(|| log_policy(&data.inputs));
    let old_taken = old.gather(1, &data.actions, false);
    // Scaled but not centred: zero means that a decision changed nothing, and must stay so.
    let credited = data.advantages.count_nonzero(None).clamp_min(1);
    let advantages =
        &data.advantages / (data.advantages.abs().sum(Kind::Float) / credited).clamp_min(1e-12);
    let decay = config.decay(iteration);

    for _ in 0..config.epochs {
        for rows in batch.deal(config.minibatches, random) {
            let part = |tensor: &Tensor| tensor.index_select(0, &rows);
            let log_p = log_policy(&part(&data.inputs));
            let ratio = (log_p.gather(1, &part(&data.actions), false) - part(&old_taken)).exp();
            let advantages = part(&advantages);
            let clipped = ratio.clamp(1.0 - config.clip, 1.0 + config.clip);
            let gain = (ratio * &advantages).minimum(&(clipped * &advantages)).mean(Kind::Float);
            let entropy = -expectation(&log_p, &log_p);
            adam.step(
                network,
                &-(gain + entropy * config.entropy * decay),
                config.learning_rate * decay,
            );
        }
    }

    let new = tch::no_grad(|| log_policy(&data.inputs));
    Update {
        entropy: -expectation(&old, &old).double_value(&[]),
        divergence: expectation(&old, &(&old - new)).double_value(&[]),
    }
}

/// The mean over decisions of the expected value under a policy's log-probabilities.
fn expectation(log_p: &Tensor, values: &Tensor) -> Tensor {
    (log_p.exp() * values).sum_dim_intlist(1, false, Kind::Float).mean(Kind::Float)
}
