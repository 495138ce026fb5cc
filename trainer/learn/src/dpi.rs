//! Direct policy iteration (Lazaric, Ghavamzadeh and Munos, 2010).
//!
//! A rollout follows the policy, but now and then tries another action. Each such try tells which
//! of the two actions was better, and by how much. The network is a classifier of all those
//! examples, each weighted by what was at stake. At the minimum of that loss, the odds of an action
//! are what it has gained against what it has lost in like cases.

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use crate::adam::Adam;
use crate::environment::{Environment, Samples};
use crate::replay_buffer::ReplayBuffer;
use crate::{Algorithm, Arrays, Metrics, Network, Random, Trainable, metrics, tensors};

const MINIBATCH: usize = 512;
/// An iteration goes over the examples no more often than this, or the first few would be learned
/// by heart.
const MAX_PASSES: usize = 2;
/// No example weighs more than this many times the mean. The largest stakes are mostly luck.
const MAX_WEIGHT: f64 = 8.0;
/// The share of an example's inputs that it gets from another example. The policy then cannot
/// know a training program by some rare mix of features.
const SWAPPED_SHARE: f64 = 0.05;
/// How strongly all parameters are drawn to zero, and all the weights of one input together.
const WEIGHT_DECAY: f64 = 0.05;
const INPUT_DECAY: f64 = 0.15;

/// The settings of direct policy iteration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Adam's step size.
    pub learning_rate: f64,
    /// The number of examples that are remembered; the oldest go first.
    pub capacity: usize,
    /// Steps of the optimizer in each iteration.
    pub steps: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { learning_rate: 2e-3, capacity: 100_000, steps: 96 }
    }
}

/// The state of direct policy iteration.
pub struct Dpi {
    config: Config,
    adam: Adam,
    /// A row is the better action, what was at stake, and the observation.
    examples: ReplayBuffer,
}

impl Dpi {
    /// The state before any iteration.
    pub fn new(network: &Network, config: Config) -> Self {
        let examples = ReplayBuffer::new("examples", network.shape(), 1 + network.shape().features);
        Self { config, adam: Adam::new(network), examples }
    }

    /// Makes an example of each try.
    fn remember(&mut self, network: &Network, samples: Samples) {
        let behaviour = network.with_layers(samples.behaviour_policy);
        for group in samples.groups {
            for rollout in group.trajectories.iter().filter(|it| !it.actions.is_empty()) {
                let inputs = network.inputs(&rollout.observations);
                let best = tch::no_grad(|| behaviour.forward(&inputs).argmax(1, false));
                let best = tensors::values(&best.to_kind(Kind::Float));
                let module_gain = (group.mean_cost() - rollout.cost) as f32;
                for step in (0..best.len()).filter(|&step| rollout.actions[step] != best[step]) {
                    let gain = rollout.credit.as_ref().map_or(module_gain, |credit| credit[step]);
                    if gain != 0.0 {
                        let better = if gain > 0.0 { rollout.actions[step] } else { best[step] };
                        self.examples.push(better, &[&[gain.abs()], rollout.observation(step)]);
                    }
                }
            }
        }
        self.examples.truncate(self.config.capacity);
    }

    /// Trains on the examples, and returns the mean loss.
    fn learn(&mut self, network: &Network, random: &mut Random) -> f64 {
        let count = self.examples.rows().len();
        let stakes = || self.examples.rows().map(|row| f64::from(row[1]));
        let limit = MAX_WEIGHT * stakes().sum::<f64>() / count as f64;
        // Drawing in proportion to the stake is the same loss as weighting by it, less noisily.
        let (mut total, mut cumulative) = (0.0, Vec::new());
        for stake in stakes() {
            total += stake.min(limit);
            cumulative.push(total);
        }
        let steps = self.config.steps.min(MAX_PASSES * count.div_ceil(MINIBATCH));
        let (kind, rate, mut sum) = (network.shape().action, self.config.learning_rate, 0.0);
        for _ in 0..steps {
            let minibatch = self.examples.select((0..MINIBATCH).map(|_| {
                let point = random.random::<f64>() * total;
                cumulative.partition_point(|&end| end < point).min(count - 1)
            }));
            let observations = swap_some(&minibatch.slice(1, 2, None, 1), random);
            let policy = kind.distribution(network.forward(&observations), 1.0);
            let loss = -kind.log_prob(&policy, &minibatch.narrow(1, 0, 1)).mean(Kind::Float);
            self.adam.step(network, &loss, rate);
            shrink(network, rate);
            sum += loss.double_value(&[]);
        }
        sum / steps as f64
    }
}

/// Replaces some values of each row by those of the row before.
fn swap_some(rows: &Tensor, random: &mut Random) -> Tensor {
    let is_swapped = (0..rows.numel()).map(|_| f32::from(random.random_bool(SWAPPED_SHARE)));
    rows.lerp_tensor(&rows.roll(1, 0), &tensors::like(rows, &Vec::from_iter(is_swapped)))
}

/// Applies weight decay, and the group lasso (Yuan and Lin, 2006) that drops inputs of no use.
fn shrink(network: &Network, rate: f64) {
    tch::no_grad(|| {
        for mut parameter in network.parameters().iter().map(Tensor::shallow_clone) {
            parameter *= 1.0 - rate * WEIGHT_DECAY;
        }
        let mut first = network.parameters()[0].shallow_clone();
        let lengths = first.norm_scalaropt_dim(2, 1, true).clamp_min(1e-12);
        first *= (&lengths - rate * INPUT_DECAY).relu() / lengths;
    });
}

impl Algorithm for Dpi {
    fn iterate(
        &mut self,
        network: &Network,
        environment: &mut dyn Environment,
        _: u64,
        random: &mut Random,
    ) -> Result<Metrics> {
        let mut report = Metrics::new();
        environment.sample(network.layers(), &mut |samples| {
            self.remember(network, samples);
            report = metrics([
                ("loss", self.learn(network, random)),
                ("examples", self.examples.rows().len() as f64),
            ]);
        })?;
        Ok(report)
    }

    fn save(&self, arrays: &mut Arrays) {
        self.adam.save("adam", arrays);
        self.examples.save(arrays);
    }

    fn load(&mut self, arrays: &Arrays) -> Result<()> {
        self.adam.load("adam", arrays)?;
        self.examples.load(arrays)
    }
}
