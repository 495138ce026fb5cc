//! PPO on translations, after PPOCoder (Shojaee et al., 2023). Each token is an action.

use std::path::Path;

use anyhow::{Context, Result};
use rlopt_learn::Random;
use rlopt_learn::adam::Trainable;
use rlopt_learn::ppo::{clipped_gain, estimate_advantages};
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use crate::data::Example;
use crate::model::{Choice, Model, repeats, weights};
use crate::reward::{Judge, Reward};
use crate::run::{Method, Optimizer, Row, number_in};

const CRITIC: &str = "value_head.safetensors";
/// The value head starts from nothing, so it learns at a rate of its own.
const CRITIC_RATE: f64 = 1e-3;
/// The most that the weight of the KL penalty changes in a step, as a share of it.
const KL_STEP: f64 = 0.02;

/// The settings of PPO.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "PPO")]
pub struct Settings {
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

/// Estimates the reward to come from the decoder's state, which it leaves as it is.
struct ValueHead([Tensor; 2]);

impl Trainable for ValueHead {
    fn parameters(&self) -> &[Tensor] {
        &self.0
    }
}

impl ValueHead {
    fn values(&self, states: &Tensor) -> Tensor {
        let width = self.0[0].size()[0];
        let states = states.detach().layer_norm::<Tensor>([width], None, None, 1e-5, false);
        states.mv(&self.0[0]) / (width as f64).sqrt() + &self.0[1]
    }
}

/// Its state.
pub struct Ppo {
    settings: Settings,
    policy: Model,
    /// Frozen.
    reference: Model,
    head: ValueHead,
    optimizers: [Optimizer; 2],
    kl_weight: f32,
    judge: Judge,
    length: usize,
}

/// A batch's outputs, with their tokens laid end to end.
struct Rollouts<'a> {
    sources: Vec<&'a [i64]>,
    outputs: Vec<&'a [i64]>,
    tokens: Tensor,
}

impl Rollouts<'_> {
    /// The states, the log-probabilities of all tokens, and those of the tokens that were drawn.
    fn under(&self, model: &Model) -> [Tensor; 3] {
        let rows = repeats(self.sources.len(), self.outputs.len() / self.sources.len());
        let states =
            model.states(model.encode(&self.sources, false).select(&rows), &self.outputs, false);
        let all = model.logits(&states).log_softmax(1, Kind::Float);
        let drawn = all.gather(1, &self.tokens, false).squeeze_dim(1);
        [states, all, drawn]
    }
}

fn list(tensor: &Tensor) -> Vec<f32> {
    Vec::try_from(tensor.detach()).expect("it is a vector of floats")
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1);
    values.sum::<f64>() / count as f64
}

impl Ppo {
    /// The state before any step. An output ends after `length` tokens.
    pub fn new(
        settings: Settings,
        policy: Model,
        reference: Model,
        judge: Judge,
        length: usize,
    ) -> Self {
        let zeros =
            |size| Tensor::zeros([size], (Kind::Float, policy.device())).set_requires_grad(true);
        let head = ValueHead([zeros(policy.width()), zeros(1)]);
        let optimizers = [Optimizer::new("model", &policy), Optimizer::new("value_head", &head)];
        let kl_weight = settings.kl_weight as f32;
        Self { settings, policy, reference, head, optimizers, kl_weight, judge, length }
    }

    /// Each token's reward: the penalty for leaving the reference; and at an output's end what it
    /// earned over the input's other outputs, so that an easy input is no merit.
    fn token_rewards(
        &self,
        outputs: &[Vec<i64>],
        earned: &[Reward],
        divergences: &[f32],
    ) -> (Vec<f32>, Vec<bool>) {
        let mut rewards: Vec<f32> = divergences.iter().map(|it| -self.kl_weight * it).collect();
        let (mut ends, mut end, samples) =
            (vec![false; rewards.len()], 0, usize::from(self.settings.samples));
        for (index, output) in outputs.iter().enumerate() {
            let group: f64 =
                earned[index - index % samples..][..samples].iter().map(|it| it.reward).sum();
            let others = (group - earned[index].reward) / (samples - 1).max(1) as f64;
            end += output.len();
            rewards[end - 1] += (earned[index].reward - others) as f32;
            ends[end - 1] = true;
        }
        (rewards, ends)
    }

    /// Learns from outputs and what they earned.
    fn update(
        &mut self,
        sources: Vec<&[i64]>,
        outputs: &[Vec<i64>],
        earned: &[Reward],
        rate: f64,
    ) -> Result<Row> {
        let Settings { passes, clip, value_clip, gamma, lambda, kl_target, .. } = self.settings;
        let device = self.policy.device();
        let tensor = |values: &[f32]| Tensor::from_slice(values).to(device);
        let tokens = Tensor::from_slice(&outputs.concat()).unsqueeze(1).to(device);
        let rollouts =
            Rollouts { sources, outputs: outputs.iter().map(Vec::as_slice).collect(), tokens };

        let [_, _, reference] = tch::no_grad(|| rollouts.under(&self.reference));
        let [states, all, drawn] = rollouts.under(&self.policy);
        let (old, old_values) = (drawn.detach(), self.head.values(&states).detach());
        let entropy = tch::no_grad(|| -(all.exp() * &all).sum(Kind::Float).double_value(&[]));
        let divergences = list(&(&old - reference));
        let (rewards, ends) = self.token_rewards(outputs, earned, &divergences);
        let advantages = tensor(&estimate_advantages(
            &rewards,
            &list(&old_values),
            &ends,
            gamma as f32,
            lambda as f32,
        ));
        let returns = &advantages + &old_values;
        // The floor keeps a batch in which all outputs earned alike from having its noise blown up.
        let scaled =
            (&advantages - advantages.mean(Kind::Float)) / advantages.std(false).clamp_min(0.1);

        let (mut first, mut losses) = (Some([states, all, drawn]), [0.0; 2]);
        for _ in 0..passes {
            let [states, _, drawn] = first.take().unwrap_or_else(|| rollouts.under(&self.policy));
            let policy_loss = -clipped_gain(&(drawn - &old), &scaled, clip);
            let values = self.head.values(&states);
            let clipped = &old_values + (&values - &old_values).clamp(-value_clip, value_clip);
            let value_loss = (values - &returns)
                .square()
                .maximum(&(clipped - &returns).square())
                .mean(Kind::Float)
                * 0.5;
            self.optimizers[0].step(&self.policy, &policy_loss, rate)?;
            self.optimizers[1].step(&self.head, &value_loss, CRITIC_RATE)?;
            losses = [policy_loss, value_loss].map(|loss| loss.double_value(&[]));
        }

        let divergence = f64::from(divergences.iter().sum::<f32>()) / outputs.len() as f64;
        let row = vec![
            ("kl", divergence),
            ("kl_weight", self.kl_weight.into()),
            ("entropy", entropy / ends.len() as f64),
            ("policy_loss", losses[0]),
            ("value_loss", losses[1]),
            ("advantage", advantages.mean(Kind::Float).double_value(&[])),
            ("advantage_deviation", advantages.std(false).double_value(&[])),
            ("return", returns.mean(Kind::Float).double_value(&[])),
            ("tokens", ends.len() as f64 / outputs.len() as f64),
        ];
        if kl_target > 0.0 && self.kl_weight > 0.0 {
            let factor = 1.0 + KL_STEP * (divergence / kl_target - 1.0).clamp(-1.0, 1.0);
            self.kl_weight = (self.kl_weight * factor as f32).clamp(1e-4, 1e3);
        }
        Ok(row)
    }
}

impl Method for Ppo {
    fn step(&mut self, batch: &[&Example], rate: f64, random: &mut Random) -> Result<Row> {
        let (samples, top_k) = (usize::from(self.settings.samples), self.settings.top_k as usize);
        let sources: Vec<&[i64]> = batch.iter().map(|example| &example.source[..]).collect();
        let texts = |outputs: &[Vec<i64>]| {
            outputs
                .iter()
                .map(|output| self.policy.tokenizer.decode(output))
                .collect::<Result<Vec<_>>>()
        };
        let outputs =
            self.policy.generate(&sources, samples, self.length, Choice::TopK(top_k, random));
        let candidates = texts(&outputs)?;
        let gold =
            batch.iter().flat_map(|example| std::iter::repeat_n(&example.pair.target[..], samples));
        let earned = self
            .judge
            .rewards(&candidates.iter().map(String::as_str).zip(gold).collect::<Vec<_>>())?;
        let frozen =
            texts(&self.reference.generate(&sources, 1, self.length, Choice::TopK(top_k, random)))?;
        let frozen: Vec<_> = frozen.iter().map(|text| self.judge.parse(text)).collect();

        let part = |part: fn(&Reward) -> f64| mean(earned.iter().map(part));
        let mut row = vec![
            ("reward", part(|it| it.reward)),
            ("compile", part(|it| it.compile)),
            ("syntax", part(|it| it.syntax)),
            ("dataflow", part(|it| it.dataflow)),
            ("errors", part(|it| it.errors as f64)),
            ("nodes", part(|it| it.nodes as f64)),
            ("reference_errors", mean(frozen.iter().map(|it| it.0 as f64))),
            ("reference_nodes", mean(frozen.iter().map(|it| it.1 as f64))),
        ];
        row.extend(self.update(sources, &outputs, &earned, rate)?);
        Ok(row)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        let ([weight, bias], kl_weight) = (&self.head.0, Tensor::from_slice(&[self.kl_weight]));
        let named = [("weight", weight), ("bias", bias), ("kl_weight", &kl_weight)];
        weights::write(&folder.join(CRITIC), named.into_iter())?;
        self.optimizers.iter().try_for_each(|optimizer| optimizer.save(folder))?;
        self.policy.write(folder)
    }

    fn load(&mut self, folder: &Path) -> Result<()> {
        let (path, kl_weight) = (folder.join(CRITIC), Tensor::from_slice(&[0f32]));
        let own =
            ["weight", "bias", "kl_weight"].into_iter().zip(self.head.0.iter().chain([&kl_weight]));
        weights::restore(&path, own).context("the run is damaged")?;
        self.kl_weight = kl_weight.double_value(&[0]) as f32;
        self.optimizers.iter_mut().try_for_each(|optimizer| optimizer.load(folder))
    }
}
