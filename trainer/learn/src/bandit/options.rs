//! The options of a logged decision: its actions, its candidates, or some numbers near the usual one.

use std::borrow::Cow;
use std::f64::consts::TAU;

use tch::{Kind, Reduction, Tensor};

use super::Logged;
use super::costs::OptionCosts;
use super::fitting::{Scores, in_batches, outputs_of, padded};
use crate::{Action, Network, Shape, tensors};

/// The options for a number lie this many of the log's standard deviations to each side of its usual
/// number, at this many steps.
const REACH: f32 = 3.0;
const STEPS: usize = 36;
/// The kernel's standard deviation, in the log's.
const BANDWIDTH: f32 = 0.1;
/// An action counts as tried if the logging policy takes it at least this share as often as the
/// rarest one in the log.
const SHARE_OF_RAREST: f64 = 0.1;

/// What is known of the policy that made a log.
pub(super) struct LoggingPolicy {
    /// A clone of it.
    behaviour: Network,
    /// The probability under the clone below which an action counts as never tried.
    least_probability: f32,
    /// How far logged numbers lie from the clone's, and the least and the largest of them.
    deviation: f32,
    range: [f32; 2],
}

/// The options of one decision.
pub(super) struct Options {
    /// The logging policy's likeliest option.
    pub usual: usize,
    /// Whether the logging policy ever takes each.
    pub is_tried: Vec<bool>,
    /// For each, how far the logged action stands for it, divided by that action's probability.
    pub weights: Vec<f32>,
    /// For a number, the value of each.
    pub numbers: Vec<f32>,
}

impl LoggingPolicy {
    pub fn new(behaviour: Network, log: &[Logged]) -> Self {
        let rarest = log.iter().map(|row| row.probability).fold(1.0, f64::min);
        let least_probability = (SHARE_OF_RAREST * rarest).max(1.0 / log.len() as f64) as f32;
        let actions = || log.iter().map(|row| row.action);
        let range = [actions().fold(f32::MAX, f32::min), actions().fold(f32::MIN, f32::max)];
        let usual = in_batches(log, |rows| outputs_of(&behaviour, &inputs_of(rows)));
        let square = |(action, usual): (f32, Vec<f32>)| f64::from(action - usual[0]).powi(2);
        let variance = actions().zip(usual).map(square).sum::<f64>() / log.len() as f64;
        Self { behaviour, least_probability, deviation: (variance.sqrt() as f32).max(1e-4), range }
    }

    pub fn takes_numbers(&self) -> bool {
        self.behaviour.shape().action == Action::Number
    }

    /// Whether the logging policy has left anything to chance.
    pub fn explores(&self, log: &[Logged]) -> bool {
        if !self.takes_numbers() {
            return log.iter().any(|row| row.probability < 1.0);
        }
        // A number that is not drawn is logged with a probability of 1, but so is one that is drawn
        // evenly from a range of 1. Only the second is as far from the usual as its density says.
        let is_constant = log.iter().all(|row| row.probability == log[0].probability);
        let width = f64::from(self.deviation) * 12f64.sqrt();
        !is_constant || (0.5..2.0).contains(&(width * log[0].probability))
    }

    pub fn options(&self, rows: &[&Logged]) -> Vec<Options> {
        let outputs = outputs_of(&self.behaviour, &inputs_of(rows));
        let options = |(row, outputs): (&&Logged, Vec<f32>)| match self.takes_numbers() {
            true => self.numbers_around(outputs[0], row),
            false => self.choices(&outputs, row),
        };
        rows.iter().zip(outputs).map(options).collect()
    }

    fn choices(&self, logits: &[f32], row: &Logged) -> Options {
        let usual = rlopt::argmax(logits).unwrap_or(0);
        let odds = || logits.iter().map(|logit| (logit - logits[usual]).exp());
        let least = (self.least_probability * odds().sum::<f32>()).min(1.0);
        let mut weights = vec![0.0; logits.len()];
        weights[row.action as usize] = row.probability.recip() as f32;
        Options {
            usual,
            is_tried: odds().map(|odds| odds >= least).collect(),
            weights,
            numbers: Vec::new(),
        }
    }

    fn numbers_around(&self, usual: f32, row: &Logged) -> Options {
        let step = self.deviation * REACH / STEPS as f32;
        let numbers =
            Vec::from_iter((0..=2 * STEPS).map(|it| usual + step * (it as f32 - STEPS as f32)));
        let mut is_tried =
            Vec::from_iter(numbers.iter().map(|it| (self.range[0]..=self.range[1]).contains(it)));
        is_tried[STEPS] = true;
        let bandwidth = f64::from(BANDWIDTH * self.deviation);
        let weight = |number: &f32| {
            let distance = f64::from(number - row.action) / bandwidth;
            ((-0.5 * distance * distance).exp() / (bandwidth * TAU.sqrt() * row.probability)) as f32
        };
        Options { usual: STEPS, is_tried, weights: numbers.iter().map(weight).collect(), numbers }
    }

    /// The shape of a network with an output for each option of a policy of this shape.
    pub fn cost_shape(&self, policy: &Shape) -> Shape {
        let features = policy.features + if self.takes_numbers() { 2 } else { 0 };
        Shape { features, ..policy.clone() }
    }

    /// What that network takes to give the cost of each option. For numbers, those are `numbers`.
    /// Each enters as its place in the log's range, and as its distance from the usual one.
    pub fn cost_inputs<'a>(
        &self,
        logged: &'a Logged,
        row: &Options,
        numbers: &[f32],
    ) -> Cow<'a, [f32]> {
        if !self.takes_numbers() {
            return Cow::Borrowed(&logged.inputs);
        }
        let [least, most] = self.range;
        let with_number = |number: &f32| {
            let distance = (number - row.numbers[row.usual]) / (2.0 * REACH * self.deviation);
            let place = (number - least) / (most - least).max(1e-4);
            logged
                .inputs
                .iter()
                .copied()
                .chain([place, 0.5 + distance].map(|it| it.clamp(0.0, 1.0)))
        };
        numbers.iter().flat_map(with_number).collect()
    }

    /// The logarithm of each option's probability under a policy. Its number is spread over the
    /// options near it.
    pub fn log_probs(&self, policy: &Network, rows: &[&OptionCosts]) -> Tensor {
        let mut scores =
            Scores::new(policy, &Vec::from_iter(rows.iter().map(|it| &it.logged.inputs[..])))
                .values;
        if self.takes_numbers() {
            let numbers = padded(rows.iter().map(|it| it.options.numbers.clone()), 0.0);
            scores = ((numbers - scores) / f64::from(BANDWIDTH * self.deviation)).square() * -0.5;
        }
        scores.log_softmax(1, Kind::Float)
    }

    /// The option that a policy takes in each decision when it does not sample.
    pub fn taken(&self, policy: &Network, rows: &[OptionCosts]) -> Vec<usize> {
        let likeliest = |rows: &[&OptionCosts]| self.log_probs(policy, rows).argmax(1, false);
        let indices =
            in_batches(rows, |rows| tensors::values(&likeliest(rows).to_kind(Kind::Float)));
        indices.into_iter().map(|index| index as usize).collect()
    }
}

pub(super) fn inputs_of<'a>(rows: &[&'a Logged]) -> Vec<&'a [f32]> {
    rows.iter().map(|row| &row.inputs[..]).collect()
}

/// How far a network is from repeating the logged actions, and from leaving `exploration` of its
/// probability to all actions alike.
pub(super) fn cloning_loss(network: &Network, rows: &[&Logged], exploration: f64) -> Tensor {
    let Scores { values, mask } = Scores::new(network, &inputs_of(rows));
    if network.shape().action == Action::Number {
        let actions = Vec::from_iter(rows.iter().map(|row| row.action));
        return values.mse_loss(&tensors::rows(&actions, 1), Reduction::Mean);
    }
    let log_probs = Scores { values: values.log_softmax(1, Kind::Float), mask };
    let logged = log_probs.at(rows.iter().map(|row| row.action as usize));
    -(logged * (1.0 - exploration) + log_probs.mean() * exploration).mean(Kind::Float)
}
