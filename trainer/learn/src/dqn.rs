//! Deep Q-learning (Mnih et al., 2015), with double estimation (van Hasselt et al., 2016).
//!
//! The network's outputs are the actions' values, so the likeliest action of the exported model is
//! the best one. It explores by drawing from their softmax, which is what the plugin can do.

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use tch::{Kind, Reduction};

use crate::adam::Adam;
use crate::environment::{Environment, Group};
use crate::replay_buffer::ReplayBuffer;
use crate::{Algorithm, Arrays, Metrics, Network, Random, metrics, ppo};

const MINIBATCH: usize = 256;
/// Nearly all of a module's decisions have no reward, so only this share of those is remembered.
const UNREWARDED_SHARE: f64 = 0.1;

/// The settings of DQN.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Adam's step size.
    pub learning_rate: f64,
    /// The discount.
    pub gamma: f64,
    /// Values are divided by this before the softmax that explores. Rewards are about 1.
    pub temperature: f64,
    /// The number of transitions that are remembered.
    pub capacity: usize,
    /// Steps of the optimizer in each iteration. The target network is renewed after them.
    pub steps: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { learning_rate: 1e-3, gamma: 0.5, temperature: 0.2, capacity: 50_000, steps: 96 }
    }
}

/// DQN's state.
pub struct Dqn {
    config: Config,
    adam: Adam,
    /// A row is the action, the reward, 1 unless the rollout ends there, the observation, and the
    /// next observation.
    buffer: ReplayBuffer,
}

impl Dqn {
    /// The state before any iteration.
    pub fn new(network: &Network, config: Config) -> Self {
        let buffer =
            ReplayBuffer::new("transitions", network.shape(), 2 + 2 * network.shape().features);
        Self { config, adam: Adam::new(network), buffer }
    }

    fn remember(&mut self, groups: &[Group], random: &mut Random) {
        let (mut steps, mut rewards) = (Vec::new(), Vec::new());
        for group in groups {
            let mean = group.mean_cost();
            for rollout in &group.trajectories {
                for step in 0..rollout.actions.len() {
                    let is_last = step + 1 == rollout.actions.len();
                    rewards.push(match &rollout.credit {
                        Some(credit) => credit[step],
                        None if is_last => ((mean - rollout.cost) / mean.max(1.0)) as f32,
                        None => 0.0,
                    });
                    steps.push((rollout, step));
                }
            }
        }
        ppo::scale_rewards(&mut rewards);
        for ((rollout, step), reward) in steps.into_iter().zip(rewards) {
            if reward != 0.0 || rollout.credit.is_none() || random.random_bool(UNREWARDED_SHARE) {
                let next = (step + 1).min(rollout.actions.len() - 1);
                let parts = [
                    &[reward, (next - step) as f32],
                    rollout.observation(step),
                    rollout.observation(next),
                ];
                self.buffer.push(rollout.actions[step], &parts);
            }
        }
        self.buffer.truncate(self.config.capacity);
    }

    fn learn(&mut self, network: &Network, random: &mut Random) -> Metrics {
        let (target, width, count) =
            (network.duplicate(), network.shape().features as i64, self.buffer.rows().len());
        let mut total = 0.0;
        for _ in (0..self.config.steps).filter(|_| count > 0) {
            let minibatch =
                self.buffer.select((0..MINIBATCH).map(|_| random.random_range(0..count)));
            let parts = minibatch.split_with_sizes([1, 1, 1, width, width], 1);
            let [action, reward, not_done, observation, next] =
                [0, 1, 2, 3, 4].map(|index| &parts[index]);
            let td_target = tch::no_grad(|| {
                let best = network.forward(next).argmax(1, true);
                reward + not_done * self.config.gamma * target.forward(next).gather(1, &best, false)
            });
            let value = network.forward(observation).gather(1, &action.to_kind(Kind::Int64), false);
            // The quadratic part is wide, because the rare large losses are the ones that matter.
            let loss = value.huber_loss(&td_target, Reduction::Mean, 10.0);
            self.adam.step(network, &loss, self.config.learning_rate);
            total += loss.double_value(&[]);
        }
        metrics([("loss", total / self.config.steps.max(1) as f64)])
    }
}

impl Algorithm for Dqn {
    fn iterate(
        &mut self,
        network: &Network,
        environment: &mut dyn Environment,
        _: u64,
        random: &mut Random,
    ) -> Result<Metrics> {
        // Dividing the last layer by the temperature makes the plugin's softmax explore.
        let mut policy = network.layers();
        if let Some(last) = policy.last_mut() {
            last.weights
                .iter_mut()
                .chain(&mut last.bias)
                .for_each(|x| *x /= self.config.temperature as f32);
        }
        let mut report = Metrics::new();
        environment.sample(policy, &mut |samples| {
            self.remember(samples.groups, random);
            report = self.learn(network, random);
        })?;
        Ok(report)
    }

    fn save(&self, arrays: &mut Arrays) {
        self.adam.save("adam", arrays);
        self.buffer.save(arrays);
    }

    fn load(&mut self, arrays: &Arrays) -> Result<()> {
        self.adam.load("adam", arrays)?;
        self.buffer.load(arrays)
    }
}
