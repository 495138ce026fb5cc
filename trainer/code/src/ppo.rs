//! PPO on translations, after PPOCoder (Shojaee et al., 2023). Each token is an action.
//!
//! The policy that acts is the model with top-k sampling, so every log-probability in the objective
//! is normalised over the tokens that sampling could have drawn.

use std::path::Path;

use anyhow::{Context, Result};
use rlopt_learn::Random;
use rlopt_learn::Trainable;
use rlopt_learn::ppo::{clipped_gain, estimate_advantages};
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use crate::data::Example;
use crate::model::{Decoding, Model, weights};
use crate::number_in;
use crate::optimizer::Optimizer;
use crate::reward::{Reward, RewardFunction};
use crate::run::{Algorithm, Metrics};

const VALUE_HEAD_FILE: &str = "value_head.safetensors";
/// The value head starts from zero, so it has a learning rate of its own.
const VALUE_LEARNING_RATE: f64 = 1e-3;
/// The largest share by which the weight of the KL penalty changes in one step.
const KL_WEIGHT_STEP: f64 = 0.02;
/// Advantages are divided by at least this. If all outputs of a batch have the same reward, their
/// advantages are noise, which must not be scaled up.
const MIN_ADVANTAGE_DEVIATION: f64 = 0.1;

/// The settings of PPO. A run stores them under the names of these fields.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "PPO")]
pub struct PpoConfig {
    /// Outputs that are drawn for each input
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub samples: u16,
    /// Draw each token from this many of the likeliest
    #[arg(long, value_name = "K", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub top_k: u32,
    /// The weight of the penalty for leaving the reference model, at the start
    #[arg(long, value_name = "X", default_value_t = 0.05, value_parser = number_in(0.0, 1e3))]
    pub kl_weight: f64,
    /// The divergence of a whole output that the weight adapts to; 0 keeps the weight fixed
    #[arg(long, value_name = "NATS", default_value_t = 1.5, value_parser = number_in(0.0, 1e6))]
    pub kl_target: f64,
    /// Steps of the optimizer on each batch
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=100))]
    pub passes: u16,
    /// How far a token's probability may move on a batch, as a share of it
    #[arg(long, value_name = "X", default_value_t = 0.2, value_parser = number_in(0.0, 1.0))]
    pub clip: f64,
    /// How far a value may move on a batch
    #[arg(long, value_name = "X", default_value_t = 0.2, value_parser = number_in(0.0, 1e3))]
    pub value_clip: f64,
    /// The discount
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = number_in(0.0, 1.0))]
    pub gamma: f64,
    /// How far advantages look ahead
    #[arg(long, value_name = "X", default_value_t = 0.99, value_parser = number_in(0.0, 1.0))]
    pub lambda: f64,
}

/// A linear layer that estimates the return from the decoder's hidden state.
struct ValueHead {
    /// The weight and the bias.
    parameters: [Tensor; 2],
}

impl Trainable for ValueHead {
    fn parameters(&self) -> &[Tensor] {
        &self.parameters
    }
}

impl ValueHead {
    fn new(model: &Model) -> Self {
        let zeros =
            |size| Tensor::zeros([size], (Kind::Float, model.device())).set_requires_grad(true);
        Self { parameters: [zeros(model.width()), zeros(1)] }
    }

    /// The states are detached, so the value loss does not change the decoder.
    fn values(&self, states: &Tensor) -> Tensor {
        let [weight, bias] = &self.parameters;
        let width = weight.size()[0];
        let states = states.detach().layer_norm::<Tensor>([width], None, None, 1e-5, false);
        states.mv(weight) / (width as f64).sqrt() + bias
    }
}

/// The outputs that the policy drew for a batch of sources.
struct Rollout<'a> {
    sources: &'a [&'a [i64]],
    /// Each source has the same number of outputs, which lie next to each other.
    outputs: Vec<Vec<i64>>,
    /// The tokens of all outputs, end to end: `[tokens, 1]`.
    actions: Tensor,
}

/// What a model computes before each token of a rollout.
struct ForwardPass {
    /// The decoder's hidden states: `[tokens, width]`.
    states: Tensor,
    /// The logits of the whole vocabulary: `[tokens, vocabulary]`.
    logits: Tensor,
}

impl<'a> Rollout<'a> {
    fn sample(
        policy: &Model,
        sources: &'a [&'a [i64]],
        samples: usize,
        max_length: usize,
        decoding: Decoding,
    ) -> Self {
        let outputs = policy.generate(sources, samples, max_length, decoding);
        let actions = Tensor::from_slice(&outputs.concat()).unsqueeze(1).to(policy.device());
        Self { sources, outputs, actions }
    }

    /// Runs a model over the outputs. Dropout is off, as it was when they were drawn.
    fn forward(&self, model: &Model) -> ForwardPass {
        let samples = self.outputs.len() / self.sources.len();
        let outputs: Vec<&[i64]> = self.outputs.iter().map(Vec::as_slice).collect();
        let encoded = model.encode(self.sources, false).repeat_each(samples);
        let states = model.states(encoded, &outputs, false);
        ForwardPass { logits: model.logits(&states), states }
    }

    /// Marks the tokens that top-k sampling could not have drawn, given the logits that it drew from.
    fn excluded_tokens(&self, logits: &Tensor, top_k: usize) -> Tensor {
        let top_k = (top_k as i64).min(logits.size()[1]);
        let (_, likeliest) = logits.detach().topk(top_k, 1, true, true);
        let all = Tensor::ones(logits.size(), (Kind::Bool, logits.device()));
        // Decoding step by step rounds differently, so at a near tie it may have drawn another token.
        all.scatter_value(1, &likeliest, 0).scatter_value(1, &self.actions, 0)
    }

    /// The log-probability of each action, when the excluded tokens cannot be drawn.
    fn sampling_log_probs(&self, logits: &Tensor, excluded: &Tensor) -> Tensor {
        self.log_probs(&logits.masked_fill(excluded, f64::NEG_INFINITY))
    }

    /// The log-probability of each action, when any token can be drawn.
    fn log_probs(&self, logits: &Tensor) -> Tensor {
        logits.log_softmax(1, Kind::Float).gather(1, &self.actions, false).squeeze_dim(1)
    }

    /// For each token, whether it is the last of its output.
    fn dones(&self) -> Vec<bool> {
        let mut dones = Vec::new();
        for output in &self.outputs {
            dones.extend((1..=output.len()).map(|position| position == output.len()));
        }
        dones
    }
}

/// A policy that is being trained by PPO.
pub struct Ppo {
    config: PpoConfig,
    policy: Model,
    /// The model that the run began with, which never changes.
    reference: Model,
    value_head: ValueHead,
    policy_optimizer: Optimizer,
    value_optimizer: Optimizer,
    kl_weight: f32,
    reward_function: RewardFunction,
    max_length: usize,
}

impl Ppo {
    /// The state before any step. An output ends after `max_length` tokens at the latest.
    pub fn new(
        config: PpoConfig,
        policy: Model,
        reference: Model,
        reward_function: RewardFunction,
        max_length: usize,
    ) -> Self {
        let value_head = ValueHead::new(&policy);
        Self {
            policy_optimizer: Optimizer::new("model", &policy),
            value_optimizer: Optimizer::new("value_head", &value_head),
            kl_weight: config.kl_weight as f32,
            config,
            policy,
            reference,
            value_head,
            reward_function,
            max_length,
        }
    }

    /// Compares each output with its example's target.
    fn output_rewards(&self, rollout: &Rollout, batch: &[&Example]) -> Result<Vec<Reward>> {
        let samples = usize::from(self.config.samples);
        let candidates = self.policy.tokenizer.decode_all(&rollout.outputs)?;
        let mut pairs = Vec::new();
        for (index, candidate) in candidates.iter().enumerate() {
            pairs.push((candidate.as_str(), batch[index / samples].pair.target.as_str()));
        }
        self.reward_function.rewards(&pairs)
    }

    /// Draws one output from the reference for each source, and measures their syntax trees.
    fn reference_metrics(&self, sources: &[&[i64]], decoding: Decoding) -> Result<Metrics> {
        let outputs = self.reference.generate(sources, 1, self.max_length, decoding);
        let (mut errors, mut nodes) = (0, 0);
        for code in self.policy.tokenizer.decode_all(&outputs)? {
            let size = self.reward_function.tree_size(&code);
            errors += size.errors;
            nodes += size.nodes;
        }
        Ok(vec![
            ("reference_errors", errors as f64 / outputs.len() as f64),
            ("reference_nodes", nodes as f64 / outputs.len() as f64),
        ])
    }

    /// Every token is penalised for its divergence from the reference. An output's last token also
    /// gets the output's reward, less the mean reward of the other outputs for the same source, so
    /// that an easy source earns nothing by itself.
    fn token_rewards(&self, rollout: &Rollout, rewards: &[Reward], kl: &[f32]) -> Vec<f32> {
        let samples = usize::from(self.config.samples);
        let mut token_rewards: Vec<f32> = kl.iter().map(|kl| -self.kl_weight * kl).collect();
        let mut end = 0;
        for (outputs, rewards) in rollout.outputs.chunks(samples).zip(rewards.chunks(samples)) {
            let total: f64 = rewards.iter().map(|reward| reward.reward).sum();
            for (output, Reward { reward, .. }) in outputs.iter().zip(rewards) {
                let baseline = (total - reward) / (samples - 1).max(1) as f64;
                end += output.len();
                token_rewards[end - 1] += (reward - baseline) as f32;
            }
        }
        token_rewards
    }

    /// Learns from a rollout and the reward of each of its outputs.
    fn update(
        &mut self,
        rollout: &Rollout,
        rewards: &[Reward],
        learning_rate: f64,
    ) -> Result<Metrics> {
        let PpoConfig { top_k, passes, clip, value_clip, gamma, lambda, .. } = self.config;

        // The policy has not changed since it sampled. All passes keep the tokens that it could draw
        // then, so that the old and the new log-probabilities are over the same tokens.
        let reference_log_probs =
            tch::no_grad(|| rollout.log_probs(&rollout.forward(&self.reference).logits));
        let mut forward = rollout.forward(&self.policy);
        let old_logits = forward.logits.detach();
        let excluded = rollout.excluded_tokens(&old_logits, top_k as usize);
        let old_log_probs = rollout.sampling_log_probs(&old_logits, &excluded);
        let old_values = self.value_head.values(&forward.states).detach();

        // The penalty compares the two models themselves, over their whole vocabulary.
        let kl = to_vec(&(rollout.log_probs(&old_logits) - reference_log_probs));
        let entropy = total_entropy(old_logits) / kl.len() as f64;
        let advantages = estimate_advantages(
            &self.token_rewards(rollout, rewards, &kl),
            &to_vec(&old_values),
            &rollout.dones(),
            gamma as f32,
            lambda as f32,
        );
        let advantages = Tensor::from_slice(&advantages).to(self.policy.device());
        let returns = &advantages + &old_values;
        let normalized_advantages = (&advantages - advantages.mean(Kind::Float))
            / advantages.std(false).clamp_min(MIN_ADVANTAGE_DEVIATION);

        let (mut last_policy_loss, mut last_value_loss) = (0.0, 0.0);
        for pass in 0..passes {
            if pass > 0 {
                forward = rollout.forward(&self.policy);
            }
            let log_ratio = rollout.sampling_log_probs(&forward.logits, &excluded) - &old_log_probs;
            let policy_loss = -clipped_gain(&log_ratio, &normalized_advantages, clip);
            let values = self.value_head.values(&forward.states);
            let value_loss = clipped_value_loss(&values, &old_values, &returns, value_clip);
            self.policy_optimizer.step(&self.policy, &policy_loss, learning_rate)?;
            self.value_optimizer.step(&self.value_head, &value_loss, VALUE_LEARNING_RATE)?;
            last_policy_loss = policy_loss.double_value(&[]);
            last_value_loss = value_loss.double_value(&[]);
        }

        let outputs = rollout.outputs.len() as f64;
        let mean_kl = f64::from(kl.iter().sum::<f32>()) / outputs;
        let metrics = vec![
            ("kl", mean_kl),
            ("kl_weight", self.kl_weight.into()),
            ("entropy", entropy),
            ("policy_loss", last_policy_loss),
            ("value_loss", last_value_loss),
            ("advantage", advantages.mean(Kind::Float).double_value(&[])),
            ("advantage_deviation", advantages.std(false).double_value(&[])),
            ("return", returns.mean(Kind::Float).double_value(&[])),
            ("tokens", kl.len() as f64 / outputs),
        ];
        self.adapt_kl_weight(mean_kl);
        Ok(metrics)
    }

    /// Raises the penalty if an output's mean divergence is above the target, and else lowers it.
    fn adapt_kl_weight(&mut self, mean_kl: f64) {
        let target = self.config.kl_target;
        if target > 0.0 && self.kl_weight > 0.0 {
            let factor = 1.0 + KL_WEIGHT_STEP * (mean_kl / target - 1.0).clamp(-1.0, 1.0);
            self.kl_weight = (self.kl_weight * factor as f32).clamp(1e-4, 1e3);
        }
    }
}

impl Algorithm for Ppo {
    fn step(
        &mut self,
        batch: &[&Example],
        learning_rate: f64,
        random: &mut Random,
    ) -> Result<Metrics> {
        let (samples, top_k) = (usize::from(self.config.samples), self.config.top_k as usize);
        let sources: Vec<&[i64]> = batch.iter().map(|example| &example.source[..]).collect();
        let decoding = Decoding::TopK(top_k, random);
        let rollout = Rollout::sample(&self.policy, &sources, samples, self.max_length, decoding);
        let rewards = self.output_rewards(&rollout, batch)?;

        let mut metrics = vec![
            ("reward", Reward::mean(&rewards, |reward| reward.reward)),
            ("compile", Reward::mean(&rewards, |reward| reward.compile)),
            ("syntax", Reward::mean(&rewards, |reward| reward.syntax)),
            ("dataflow", Reward::mean(&rewards, |reward| reward.dataflow)),
            ("errors", Reward::mean(&rewards, |reward| reward.errors as f64)),
            ("nodes", Reward::mean(&rewards, |reward| reward.nodes as f64)),
        ];
        metrics.extend(self.reference_metrics(&sources, Decoding::TopK(top_k, random))?);
        metrics.extend(self.update(&rollout, &rewards, learning_rate)?);
        Ok(metrics)
    }

    fn save(&self, checkpoint: &Path) -> Result<()> {
        let [weight, bias] = &self.value_head.parameters;
        let kl_weight = Tensor::from_slice(&[self.kl_weight]);
        let tensors = [("weight", weight), ("bias", bias), ("kl_weight", &kl_weight)];
        weights::write(&checkpoint.join(VALUE_HEAD_FILE), tensors)?;
        self.policy_optimizer.save(checkpoint)?;
        self.value_optimizer.save(checkpoint)?;
        self.policy.write(checkpoint)
    }

    fn load(&mut self, checkpoint: &Path) -> Result<()> {
        let [weight, bias] = &self.value_head.parameters;
        let kl_weight = Tensor::from_slice(&[0f32]);
        let tensors = [("weight", weight), ("bias", bias), ("kl_weight", &kl_weight)];
        weights::restore(&checkpoint.join(VALUE_HEAD_FILE), tensors)
            .context("the run is damaged")?;
        self.kl_weight = kl_weight.double_value(&[0]) as f32;
        self.policy_optimizer.load(checkpoint)?;
        self.value_optimizer.load(checkpoint)
    }
}

/// Half the squared error of the values, or of the clipped values where that is larger.
fn clipped_value_loss(values: &Tensor, old_values: &Tensor, returns: &Tensor, clip: f64) -> Tensor {
    let clipped = old_values + (values - old_values).clamp(-clip, clip);
    (values - returns).square().maximum(&(clipped - returns).square()).mean(Kind::Float) * 0.5
}

/// The sum of the entropies of all rows of logits.
fn total_entropy(logits: Tensor) -> f64 {
    let log_probs = logits.log_softmax(1, Kind::Float);
    -(logits.softmax(1, Kind::Float) * &log_probs).sum(Kind::Float).double_value(&[])
}

fn to_vec(tensor: &Tensor) -> Vec<f32> {
    Vec::try_from(tensor).expect("it is a vector of floats")
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::model::Tokenizer;

    #[test]
    fn an_action_is_drawn_as_often_as_its_log_probability_says() -> Result<()> {
        let (samples, top_k) = (4000, 3);
        let policy = Model::new(Tokenizer::learn(["int a;"].into_iter(), 300)?, 32, 1, 0);
        let source = policy.tokenizer.encode("int a;")?;
        let sources = [&source[..]];
        let mut random = Random::seed_from_u64(0);
        let decoding = Decoding::TopK(top_k, &mut random);
        let rollout = Rollout::sample(&policy, &sources, samples, 1, decoding);

        let logits = rollout.forward(&policy).logits.detach();
        let excluded = rollout.excluded_tokens(&logits, top_k);
        let log_probs = to_vec(&rollout.sampling_log_probs(&logits, &excluded));
        for (output, log_prob) in rollout.outputs.iter().zip(log_probs).take(50) {
            let count = rollout.outputs.iter().filter(|&other| other == output).count();
            let (frequency, probability) = (count as f32 / samples as f32, log_prob.exp());
            assert!((frequency - probability).abs() < 0.03, "{frequency} against {probability}");
        }
        Ok(())
    }
}
