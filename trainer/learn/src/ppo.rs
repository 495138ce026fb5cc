//! Proximal policy optimization (Schulman et al., 2017), followed by [self-imitation](replay).
//!
//! Rewards already have a baseline taken off: the module's other rollouts where the environment
//! gives each decision its credit, and else the module's moving average. So a critic is optional.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use crate::adam::{Adam, Regression};
use crate::curiosity::Curiosity;
use crate::environment::{Environment, Group};
use crate::memory::Memory;
use crate::{Algorithm, Arrays, Metrics, Network, Random, array, metrics, replay, scalar, tensors};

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
    /// The divergence of an update that an adaptive penalty aims at. Zero means no penalty.
    pub kl_target: f64,
    /// The share of a module's moving baseline that survives a visit.
    pub baseline_decay: f64,
    /// Whether a critic turns rewards into advantages, by generalized advantage estimation.
    pub critic: bool,
    /// The critic's discount.
    pub gamma: f64,
    /// How far its estimates look ahead.
    pub lambda: f64,
    /// The weight of the bonus for unfamiliar states. Zero means none.
    pub curiosity: f64,
    /// What that weight is multiplied by in each iteration.
    pub curiosity_decay: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            learning_rate: 1e-3,
            half_life: 100.0,
            epochs: 2,
            minibatches: 8,
            clip: 0.3,
            entropy: 0.02,
            kl_target: 0.0,
            baseline_decay: 0.5,
            critic: false,
            gamma: 1.0,
            lambda: 0.95,
            curiosity: 0.0,
            curiosity_decay: 0.95,
        }
    }
}

/// PPO's state.
pub struct Ppo {
    config: Config,
    replay: replay::Config,
    adam: Adam,
    kl_weight: f32,
    /// The moving average of each module's cost, by its number; zero before its first visit.
    baselines: Vec<f32>,
    memory: Memory,
    critic: Option<Regression>,
    curiosity: Option<Curiosity>,
}

/// An iteration's decisions, rollout after rollout.
#[derive(Default)]
struct Batch {
    inputs: Vec<f32>,
    actions: Vec<f32>,
    rewards: Vec<f32>,
    /// Whether each decision is its rollout's last.
    ends: Vec<bool>,
}

impl Ppo {
    /// The state before any iteration.
    pub fn new(
        network: &Network,
        config: Config,
        replay: replay::Config,
        random: &mut Random,
    ) -> Self {
        Self {
            adam: Adam::new(network),
            kl_weight: 1.0,
            baselines: Vec::new(),
            memory: replay::memory(network),
            critic: config.critic.then(|| Regression::new(network.sibling(1, random))),
            curiosity: (config.curiosity > 0.0).then(|| Curiosity::new(network, random)),
            config,
            replay,
        }
    }

    /// Also moves each module's baseline.
    fn batch(&mut self, groups: &[Group]) -> Batch {
        let mut batch = Batch::default();
        for group @ Group { subject, trajectories, .. } in groups {
            let mean = group.mean_cost();
            self.baselines.resize(self.baselines.len().max(subject + 1), 0.0);
            let baseline = Some(f64::from(self.baselines[*subject]))
                .filter(|&known| known > 0.0)
                .unwrap_or(mean);
            self.baselines[*subject] =
                (mean + self.config.baseline_decay * (baseline - mean)) as f32;

            for rollout in trajectories {
                let gain = ((baseline - rollout.cost) / baseline.max(1.0)) as f32;
                for step in 0..rollout.actions.len() {
                    let is_last = step + 1 == rollout.actions.len();
                    // Without a critic nothing carries the last reward back, so each step gets it.
                    let whole = if is_last || self.critic.is_none() { gain } else { 0.0 };
                    batch
                        .rewards
                        .push(rollout.credit.as_ref().map_or(whole, |credit| credit[step]));
                    batch.ends.push(is_last);
                }
                batch.inputs.extend(&rollout.inputs);
                batch.actions.extend(&rollout.actions);
            }
        }
        batch
    }

    fn learn(
        &mut self,
        network: &Network,
        groups: &[Group],
        iteration: u64,
        random: &mut Random,
    ) -> Metrics {
        let Batch { inputs: features, actions, mut rewards, ends } = self.batch(groups);
        if actions.is_empty() {
            return Metrics::new();
        }
        let (config, inputs) = (self.config.clone(), network.inputs(&features));
        let decay = 1.0 / (1.0 + iteration as f64 / config.half_life);
        let rate = config.learning_rate * decay;
        for ((row, &action), &reward) in
            features.chunks(network.shape().features).zip(&actions).zip(&rewards)
        {
            if reward > 0.0 && self.replay.steps > 0 {
                self.memory.push(action, &[&[reward], row]);
            }
        }
        self.memory.limit(self.replay.capacity);

        scale(&mut rewards);
        if let Some(curiosity) = &mut self.curiosity {
            let weight = (config.curiosity * config.curiosity_decay.powf(iteration as f64)) as f32;
            // An action earns the novelty of the state that it leads to.
            let novelty = curiosity.novelty(&inputs, random);
            (0..actions.len())
                .filter(|&step| !ends[step])
                .for_each(|step| rewards[step] += weight * novelty[step + 1]);
        }
        let mut report = Metrics::new();
        if let Some(critic) = &mut self.critic {
            let values = critic.network.outputs(&features);
            rewards = estimate_advantages(
                &rewards,
                &values,
                &ends,
                config.gamma as f32,
                config.lambda as f32,
            );
            let returns = tensors::rows(&rewards, 1) + tensors::rows(&values, 1);
            for rows in (0..config.epochs)
                .flat_map(|_| tensors::deal(actions.len(), config.minibatches, random))
            {
                let loss = critic.step(
                    &inputs.index_select(0, &rows),
                    &returns.index_select(0, &rows),
                    rate,
                );
                report.insert("critic_loss".into(), loss);
            }
            scale(&mut rewards);
        }

        let (actions, advantages) = (tensors::rows(&actions, 1), tensors::rows(&rewards, 1));
        let kind = network.shape().action;
        let policy = |inputs: &Tensor| kind.policy(network.forward(inputs), 1.0);
        let old = tch::no_grad(|| policy(&inputs));
        let kl_weight = if config.kl_target > 0.0 { f64::from(self.kl_weight) } else { 0.0 };
        for rows in
            (0..config.epochs).flat_map(|_| tensors::deal(ends.len(), config.minibatches, random))
        {
            let [inputs, actions, advantages, old] =
                [&inputs, &actions, &advantages, &old].map(|all| all.index_select(0, &rows));
            let new = policy(&inputs);
            let moved = kind.log_probability(&new, &actions) - kind.log_probability(&old, &actions);
            let gain = clipped_gain(&moved, &advantages, config.clip);
            let (entropy, divergence) = (kind.entropy(&new), kind.divergence(&old, &new));
            self.adam.step(
                network,
                &(divergence * kl_weight - gain - entropy * config.entropy * decay),
                rate,
            );
        }

        let divergence = kind.divergence(&old, &tch::no_grad(|| policy(&inputs))).double_value(&[]);
        if config.kl_target > 0.0 {
            let ratio = divergence / config.kl_target;
            let factor = if ratio > 1.5 {
                2.0
            } else if ratio < 1.0 / 1.5 {
                0.5
            } else {
                1.0
            };
            self.kl_weight = (self.kl_weight * factor).clamp(1e-3, 1e4);
            report.insert("kl_weight".into(), self.kl_weight.into());
        }
        replay::learn(&self.memory, network, &mut self.adam, &self.replay, rate, random);
        report.extend(metrics([
            ("entropy", kind.entropy(&old).double_value(&[])),
            ("divergence", divergence),
        ]));
        report
    }
}

impl Algorithm for Ppo {
    fn iterate(
        &mut self,
        network: &Network,
        environment: &mut dyn Environment,
        iteration: u64,
        random: &mut Random,
    ) -> Result<Metrics> {
        let mut report = Metrics::new();
        environment.sample(network.layers(), &mut |groups| {
            report = self.learn(network, groups, iteration, random)
        })?;
        Ok(report)
    }

    fn save(&self, arrays: &mut Arrays) {
        self.adam.save("adam", arrays);
        self.memory.save(arrays);
        arrays.insert("kl_weight".into(), vec![self.kl_weight]);
        arrays.insert("baselines".into(), self.baselines.clone());
        self.critic.iter().for_each(|critic| critic.save("critic", arrays));
        self.curiosity.iter().for_each(|curiosity| curiosity.save(arrays));
    }

    fn load(&mut self, arrays: &Arrays) -> Result<()> {
        self.adam.load("adam", arrays)?;
        self.memory.load(arrays)?;
        self.kl_weight = scalar(arrays, "kl_weight")?;
        self.baselines = array(arrays, "baselines")?.into();
        self.critic.iter_mut().try_for_each(|critic| critic.load("critic", arrays))?;
        self.curiosity.iter_mut().try_for_each(|curiosity| curiosity.load(arrays))
    }
}

/// Scales but does not centre: zero means that a decision changed nothing, and must stay so.
pub(crate) fn scale(rewards: &mut [f32]) {
    let credited = rewards.iter().filter(|&&reward| reward != 0.0).count().max(1);
    let typical =
        rewards.iter().map(|reward| f64::from(reward.abs())).sum::<f64>() / credited as f64;
    rewards.iter_mut().for_each(|reward| *reward /= typical.max(1e-12) as f32);
}

/// What PPO raises, given how far each action's log-probability has moved.
pub fn clipped_gain(moved: &Tensor, advantages: &Tensor, clip: f64) -> Tensor {
    let ratio = moved.exp();
    let clipped = ratio.clamp(1.0 - clip, 1.0 + clip);
    (ratio * advantages).minimum(&(clipped * advantages)).mean(Kind::Float)
}

/// Generalized advantage estimation (Schulman et al., 2016) over rollouts laid end to end.
pub fn estimate_advantages(
    rewards: &[f32],
    values: &[f32],
    ends: &[bool],
    gamma: f32,
    lambda: f32,
) -> Vec<f32> {
    let mut advantages = vec![0.0; rewards.len()];
    for step in (0..rewards.len()).rev() {
        let ahead = if ends[step] { 0.0 } else { values[step + 1] + lambda * advantages[step + 1] };
        advantages[step] = rewards[step] + gamma * ahead - values[step];
    }
    advantages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advantages_stop_at_the_end_of_a_rollout() {
        let estimate = |lambda| {
            estimate_advantages(
                &[1.0, 2.0, 8.0],
                &[1.0, 4.0, 3.0],
                &[false, true, true],
                0.5,
                lambda,
            )
        };
        assert_eq!(estimate(0.0), [2.0, -2.0, 5.0]);
        assert_eq!(estimate(1.0), [1.0, -2.0, 5.0]);
    }
}
