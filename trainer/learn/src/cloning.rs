//! Behaviour cloning: a network learns to repeat another policy's decisions.

use serde::{Deserialize, Serialize};

use crate::adam::Adam;
use crate::{Network, Random, tensors};

const MINIBATCH: usize = 256;
const LEARNING_RATE: f64 = 3e-3;
/// Cloning that is out of time still takes this many steps in all, because fewer give a poor clone.
const MIN_STEPS: usize = 600;
/// It also takes this many more, in which the learning rate falls to zero.
const LAST_STEPS: usize = 50;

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

/// Decisions to repeat.
#[derive(Default)]
pub struct Examples {
    /// Normalised features, row by row.
    pub inputs: Vec<f32>,
    /// For each row, the probability that each action should get; or the number to give.
    pub targets: Vec<f32>,
}

impl Config {
    /// The probabilities that a clone should give to each of `actions`, where its teacher took
    /// `action`.
    pub fn target(&self, action: u32, actions: usize) -> impl Iterator<Item = f32> + use<> {
        let (taken, other) = (1.0 - self.exploration, self.exploration / (actions - 1) as f64);
        (0..actions as u32).map(move |index| if index == action { taken } else { other } as f32)
    }
}

/// Trains on examples, of which there must be some. It ends early once `is_late` is true, and
/// returns the number of steps that it took.
pub fn train(
    network: &Network,
    examples: &Examples,
    mut steps: usize,
    is_late: impl Fn() -> bool,
    random: &mut Random,
) -> usize {
    let (inputs, targets) = (
        network.inputs(&examples.inputs),
        tensors::rows(&examples.targets, network.shape().outputs),
    );
    let (mut adam, count) = (Adam::new(network), inputs.size()[0] as usize);
    let per_epoch = count.div_ceil(MINIBATCH);
    let epochs = std::iter::repeat_with(|| tensors::minibatches(count, per_epoch, random));
    for (step, rows) in epochs.flatten().take(steps).enumerate() {
        if is_late() {
            steps = steps.min(MIN_STEPS.max(step + LAST_STEPS));
        }
        if step == steps {
            break;
        }
        let outputs = network.forward(&inputs.index_select(0, &rows));
        let loss = network.shape().action.cloning_loss(outputs, &targets.index_select(0, &rows));
        adam.step(network, &loss, LEARNING_RATE * (1.0 - step as f64 / steps as f64));
    }
    steps
}

/// The share of the examples in which the network's likeliest action is theirs.
pub fn accuracy(network: &Network, examples: &Examples) -> f64 {
    let [found, wanted] = [&network.outputs(&examples.inputs), &examples.targets]
        .map(|values| tensors::rows(values, network.shape().outputs));
    tensors::mean(&network.shape().action.agree(&found, &wanted))
}
