//! Self-imitation (Oh et al., 2018): a network learns again from past decisions that paid off.
//!
//! A compilation costs far more than a gradient step, and PPO uses each one once. Here the loss is
//! cross-entropy weighted by what each decision saved. At its minimum, the odds of an action
//! follow its share of the savings in like cases: the likeliest action is the best one on average,
//! and the policy goes on exploring just where that is in doubt.
//!
//! Noise credits every action alike, so the plain shares would explore more, which makes more
//! noise, until the policy is a coin. Raising the odds to a power breaks that circle.

use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::Kind;

use crate::adam::Adam;
use crate::replay_buffer::ReplayBuffer;
use crate::{Network, Random};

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

/// An empty buffer for decisions that paid off. A row is the action, the advantage, and then the
/// observation.
pub(crate) fn buffer(network: &Network) -> ReplayBuffer {
    ReplayBuffer::new("replay", network.shape(), 1 + network.shape().features)
}

/// Trains on the decisions in the buffer.
pub(crate) fn learn(
    buffer: &ReplayBuffer,
    network: &Network,
    adam: &mut Adam,
    config: &Config,
    rate: f64,
    random: &mut Random,
) {
    // Drawing in proportion to the advantage is the same loss as weighting by it, less noisily.
    let (mut total, mut cumulative) = (0.0, Vec::new());
    for row in buffer.rows() {
        total += f64::from(row[1]);
        cumulative.push(total);
    }
    // It makes no more than a few passes, or the first few decisions would be learned by heart.
    for _ in 0..config.steps.min(4 * cumulative.len().div_ceil(MINIBATCH)) {
        let minibatch = buffer.select((0..MINIBATCH).map(|_| {
            let point = random.random::<f64>() * total;
            cumulative.partition_point(|&end| end < point).min(cumulative.len() - 1)
        }));
        let (actions, observations) = (minibatch.narrow(1, 0, 1), minibatch.slice(1, 2, None, 1));
        let kind = network.shape().action;
        let policy = kind.distribution(network.forward(&observations), config.sharpness);
        adam.step(network, &-kind.log_prob(&policy, &actions).mean(Kind::Float), rate);
    }
}
