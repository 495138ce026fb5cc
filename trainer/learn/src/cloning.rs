//! Behaviour cloning: a network learns to repeat the actions in a batch.

use serde::{Deserialize, Serialize};
use tch::Kind;

use crate::{Adam, Batch, Network, Random};

const MINIBATCH: usize = 256;
const LEARNING_RATE: f64 = 2e-3;

/// The settings of behaviour cloning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Steps of the optimizer.
    pub steps: usize,
    /// The probability left for the other actions, so that the clone goes on to explore them.
    pub exploration: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { steps: 1000, exploration: 0.1 }
    }
}

/// Trains on a batch that is not empty, and returns the share of it that the network then repeats.
pub fn train(network: &Network, batch: &Batch, config: &Config, random: &mut Random) -> f64 {
    let data = batch.tensors();
    let mut adam = Adam::new(network);
    let epochs =
        std::iter::repeat_with(|| batch.deal(batch.decisions().div_ceil(MINIBATCH), random));
    for (step, rows) in epochs.flatten().take(config.steps).enumerate() {
        let log_p =
            network.forward(&data.inputs.index_select(0, &rows)).log_softmax(1, Kind::Float);
        let taken = log_p.gather(1, &data.actions.index_select(0, &rows), false);
        let others = (log_p.sum_dim_intlist(1, true, Kind::Float) - &taken) / (log_p.size()[1] - 1);
        let loss = -taken.lerp(&others, config.exploration).mean(Kind::Float);
        adam.step(network, &loss, LEARNING_RATE * (1.0 - step as f64 / config.steps as f64));
    }
    let chosen = tch::no_grad(|| network.forward(&data.inputs).argmax(1, true));
    chosen.eq_tensor(&data.actions).mean(Kind::Double).double_value(&[])
}
