//! Proximal policy optimization (Schulman et al., 2017), followed by [self-imitation](self_imitation).
//!
//! Rewards already have a baseline taken off: the module's other rollouts where the environment
//! gives each decision its credit, and else the module's moving average. So a critic is optional.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use crate::adam::{Adam, Regression};
use crate::curiosity::Curiosity;
use crate::environment::{Environment, Group, Samples};
use crate::replay_buffer::ReplayBuffer;
use crate::{
    Algorithm, Arrays, Metrics, Network, Random, array, metrics, scalar, self_imitation, tensors,
};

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
    self_imitation: self_imitation::Config,
    adam: Adam,
    kl_weight: f32,
    /// The moving average of each module's cost, by its number. It is zero before the first visit.
    baselines: Vec<f32>,
    /// The decisions that self-imitation learns from.
    buffer: ReplayBuffer,
    critic: Option<Regression>,
    curiosity: Option<Curiosity>,
}

/// An iteration's decisions, rollout after rollout.
#[derive(Default)]
struct Batch {
    observations: Vec<f32>,
    actions: Vec<f32>,
    rewards: Vec<f32>,
    /// Whether each decision is its rollout's last.
    dones: Vec<bool>,
}

impl Ppo {
    /// The state before any iteration.
    pub fn new(
        network: &Network,
        config: Config,
        self_imitation: self_imitation::Config,
        random: &mut Random,
    ) -> Self {
        Self {
            adam: Adam::new(network),
            kl_weight: 1.0,
            baselines: Vec::new(),
            buffer: self_imitation::buffer(network),
            critic: config.critic.then(|| Regression::new(network.with_outputs(1, random))),
            curiosity: (config.curiosity > 0.0).then(|| Curiosity::new(network, random)),
            config,
            self_imitation,
        }
    }

    /// Learns from one iteration's rollouts.
    fn learn(
        &mut self,
        network: &Network,
        samples: Samples,
        iteration: u64,
        random: &mut Random,
    ) -> Metrics {
        let mut batch = self.batch(samples.groups);
        let mut report = Metrics::new();
        if batch.actions.is_empty() {
            return report;
        }
        let annealing = 1.0 / (1.0 + iteration as f64 / self.config.half_life);
        let rate = self.config.learning_rate * annealing;
        self.remember_gains(&batch);

        scale_rewards(&mut batch.rewards);
        self.add_curiosity(network, &mut batch, iteration, random);
        let advantages = self.advantages(network, &batch, rate, &mut report, random);
        let (entropy, divergence) =
            self.update_policy(network, &samples, &batch, &advantages, annealing, random);
        if self.config.kl_target > 0.0 {
            self.adapt_kl_weight(divergence);
            report.insert("kl_weight".into(), self.kl_weight.into());
        }
        self_imitation::learn(
            &self.buffer,
            network,
            &mut self.adam,
            &self.self_imitation,
            rate,
            random,
        );
        report.extend(metrics([("entropy", entropy), ("divergence", divergence)]));
        report
    }

    /// Lays the rollouts end to end, and gives each decision its reward.
    fn batch(&mut self, groups: &[Group]) -> Batch {
        let mut batch = Batch::default();
        for group in groups {
            let baseline = self.update_baseline(group);
            for rollout in &group.trajectories {
                let gain = ((baseline - rollout.cost) / baseline.max(1.0)) as f32;
                for step in 0..rollout.actions.len() {
                    let is_last = step + 1 == rollout.actions.len();
                    batch.rewards.push(match &rollout.credit {
                        Some(credit) => credit[step],
                        // Without a critic nothing carries the last reward back, so each step gets it.
                        None if is_last || self.critic.is_none() => gain,
                        None => 0.0,
                    });
                    batch.dones.push(is_last);
                }
                batch.observations.extend(&rollout.observations);
                batch.actions.extend(&rollout.actions);
            }
        }
        batch
    }

    /// Moves a module's baseline towards the mean cost of its rollouts, and returns what it was.
    fn update_baseline(&mut self, group: &Group) -> f64 {
        self.baselines.resize(self.baselines.len().max(group.module + 1), 0.0);
        let (stored, mean) = (&mut self.baselines[group.module], group.mean_cost());
        let baseline = if *stored > 0.0 { f64::from(*stored) } else { mean };
        *stored = (mean + self.config.baseline_decay * (baseline - mean)) as f32;
        baseline
    }

    /// Keeps the decisions that paid off, for self-imitation.
    fn remember_gains(&mut self, batch: &Batch) {
        let observations =
            batch.observations.chunks(batch.observations.len() / batch.actions.len());
        for (step, observation) in observations.enumerate() {
            let reward = batch.rewards[step];
            if reward > 0.0 && self.self_imitation.steps > 0 {
                self.buffer.push(batch.actions[step], &[&[reward], observation]);
            }
        }
        self.buffer.truncate(self.self_imitation.capacity);
    }

    /// Rewards each action for the novelty of the state that it leads to.
    fn add_curiosity(
        &mut self,
        network: &Network,
        batch: &mut Batch,
        iteration: u64,
        random: &mut Random,
    ) {
        let Some(curiosity) = &mut self.curiosity else { return };
        let weight = self.config.curiosity * self.config.curiosity_decay.powf(iteration as f64);
        let novelty = curiosity.novelty(&network.inputs(&batch.observations), random);
        for step in (0..batch.actions.len()).filter(|&step| !batch.dones[step]) {
            batch.rewards[step] += weight as f32 * novelty[step + 1];
        }
    }

    /// Without a critic, the rewards are the advantages. With one, this also trains it.
    fn advantages(
        &mut self,
        network: &Network,
        batch: &Batch,
        rate: f64,
        report: &mut Metrics,
        random: &mut Random,
    ) -> Vec<f32> {
        let Some(critic) = &mut self.critic else { return batch.rewards.clone() };
        let Config { gamma, lambda, epochs, minibatches, .. } = self.config;
        let values = critic.network.outputs(&batch.observations);
        let mut advantages =
            estimate_advantages(&batch.rewards, &values, &batch.dones, gamma as f32, lambda as f32);
        let returns = tensors::rows(&advantages, 1) + tensors::rows(&values, 1);
        let observations = network.inputs(&batch.observations);
        for _ in 0..epochs {
            for rows in tensors::minibatches(values.len(), minibatches, random) {
                let [observations, returns] =
                    [&observations, &returns].map(|all| all.index_select(0, &rows));
                report.insert("critic_loss".into(), critic.step(&observations, &returns, rate));
            }
        }
        scale_rewards(&mut advantages);
        advantages
    }

    /// Raises the clipped surrogate objective. Returns the policy's entropy before the update, and
    /// how far the update has moved it.
    ///
    /// The actions were drawn from a policy that is one update behind the network if compiling
    /// overlaps with learning. The probability ratios are taken against that policy.
    fn update_policy(
        &mut self,
        network: &Network,
        samples: &Samples,
        batch: &Batch,
        advantages: &[f32],
        annealing: f64,
        random: &mut Random,
    ) -> (f64, f64) {
        let Config { learning_rate, epochs, minibatches, clip, kl_target, .. } = self.config;
        let kl_weight = if kl_target > 0.0 { f64::from(self.kl_weight) } else { 0.0 };
        let entropy_weight = self.config.entropy * annealing;
        let kind = network.shape().action;
        let behaviour = &network.with_layers(samples.behaviour_policy);
        // In units of the noise, a number has the variance of 1 that `kind` assumes.
        let policy = |network: &Network, rows: &Tensor| {
            kind.distribution(network.forward(rows) / samples.noise, 1.0)
        };

        let observations = network.inputs(&batch.observations);
        let (actions, advantages) =
            (tensors::rows(&batch.actions, 1) / samples.noise, tensors::rows(advantages, 1));
        let old_log_probs =
            tch::no_grad(|| kind.log_prob(&policy(behaviour, &observations), &actions));
        let before = tch::no_grad(|| policy(network, &observations));
        for _ in 0..epochs {
            for rows in tensors::minibatches(batch.actions.len(), minibatches, random) {
                let [observations, actions, advantages, old_log_probs, before] =
                    [&observations, &actions, &advantages, &old_log_probs, &before]
                        .map(|all| all.index_select(0, &rows));
                let now = policy(network, &observations);
                let log_ratio = kind.log_prob(&now, &actions) - old_log_probs;
                let loss = kind.kl_divergence(&before, &now) * kl_weight
                    - clipped_gain(&log_ratio, &advantages, clip)
                    - kind.entropy(&now) * entropy_weight;
                self.adam.step(network, &loss, learning_rate * annealing);
            }
        }
        let after = tch::no_grad(|| policy(network, &observations));
        (
            kind.entropy(&before).double_value(&[]),
            kind.kl_divergence(&before, &after).double_value(&[]),
        )
    }

    /// Doubles the penalty after an update that went too far, and halves it after one that fell short.
    fn adapt_kl_weight(&mut self, divergence: f64) {
        let ratio = divergence / self.config.kl_target;
        if ratio > 1.5 {
            self.kl_weight *= 2.0;
        } else if ratio < 1.0 / 1.5 {
            self.kl_weight *= 0.5;
        }
        self.kl_weight = self.kl_weight.clamp(1e-3, 1e4);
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
        environment.sample(network.layers(), &mut |samples| {
            report = self.learn(network, samples, iteration, random);
        })?;
        Ok(report)
    }

    fn save(&self, arrays: &mut Arrays) {
        self.adam.save("adam", arrays);
        self.buffer.save(arrays);
        arrays.insert("kl_weight".into(), vec![self.kl_weight]);
        arrays.insert("baselines".into(), self.baselines.clone());
        self.critic.iter().for_each(|critic| critic.save("critic", arrays));
        self.curiosity.iter().for_each(|curiosity| curiosity.save(arrays));
    }

    fn load(&mut self, arrays: &Arrays) -> Result<()> {
        self.adam.load("adam", arrays)?;
        self.buffer.load(arrays)?;
        self.kl_weight = scalar(arrays, "kl_weight")?;
        self.baselines = array(arrays, "baselines")?.into();
        self.critic.iter_mut().try_for_each(|critic| critic.load("critic", arrays))?;
        self.curiosity.iter_mut().try_for_each(|curiosity| curiosity.load(arrays))
    }
}

/// Scales rewards so that those that are not zero have a mean magnitude of 1. It does not centre
/// them: zero means that a decision changed nothing, and must stay zero.
pub(crate) fn scale_rewards(rewards: &mut [f32]) {
    let credited = rewards.iter().filter(|&&reward| reward != 0.0).count().max(1);
    let typical =
        rewards.iter().map(|reward| f64::from(reward.abs())).sum::<f64>() / credited as f64;
    rewards.iter_mut().for_each(|reward| *reward /= typical.max(1e-12) as f32);
}

/// The clipped surrogate objective. `log_ratio` is each action's log-probability now, less that
/// under the policy that drew it.
pub fn clipped_gain(log_ratio: &Tensor, advantages: &Tensor, clip: f64) -> Tensor {
    let ratio = log_ratio.exp();
    let clipped = ratio.clamp(1.0 - clip, 1.0 + clip);
    (ratio * advantages).minimum(&(clipped * advantages)).mean(Kind::Float)
}

/// Generalized advantage estimation (Schulman et al., 2016) over rollouts laid end to end.
pub fn estimate_advantages(
    rewards: &[f32],
    values: &[f32],
    dones: &[bool],
    gamma: f32,
    lambda: f32,
) -> Vec<f32> {
    let mut advantages = vec![0.0; rewards.len()];
    for step in (0..rewards.len()).rev() {
        let ahead =
            if dones[step] { 0.0 } else { values[step + 1] + lambda * advantages[step + 1] };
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
