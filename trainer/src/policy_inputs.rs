//! From recorded features to what a policy's network takes.

use anyhow::Result;
use rlopt_export::policy::{self, HostPolicy, NumberScale, Scorer};
use rlopt_export::{Graph, encoder};
use rlopt_learn::{Action, Layers, Quantiles, Shape};
use rlopt_rollout::episode::RECORDED_CANDIDATES;
use rlopt_rollout::problem::ActionKind;
use rlopt_rollout::problem::hosted::HostProblem;
use rlopt_rollout::tokens::{self, Vocabulary};
use serde::{Deserialize, Serialize};

use crate::config::Config;

/// After this many iterations the noise of a host's number has halved. It goes on falling in inverse
/// proportion, down to a least share.
const NOISE_HALF_LIFE: f64 = 50.0;
const MIN_NOISE: f64 = 0.03;

/// The features that a policy takes, and how each is normalised.
#[derive(Clone, Serialize, Deserialize)]
pub struct PolicyInputs {
    /// Their names. A category is listed once for each boundary between its values.
    pub features: Vec<String>,
    pub quantiles: Quantiles,
    /// How candidates or numbers are scored. A policy with a fixed set of actions has none.
    #[serde(default)]
    pub scorer: Option<Scorer>,
    /// A policy for a problem of the user's own has this instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosted: Option<HostPolicy>,
}

impl PolicyInputs {
    /// The inputs for a problem of the user's own, which are all of its features. Each of the
    /// `samples`, of which there must be one, is a decision's features and its action.
    pub fn of_host<'a>(
        problem: &HostProblem,
        samples: impl Iterator<Item = (&'a [f32], f32)> + Clone,
        config: &Config,
    ) -> Self {
        let width = problem.features.len();
        let boundaries = |column: usize| {
            let candidates = samples.clone().flat_map(|(row, _)| row.chunks(width));
            let values = Vec::from_iter(candidates.map(|candidate| candidate[column]));
            // Nothing can be learned of a feature that never varies, so it must not sway the policy.
            let varies = values.iter().any(|&value| value != values[0]);
            if varies { config.boundaries(values) } else { vec![f32::MAX] }
        };
        let actions = Vec::from_iter(samples.clone().map(|(_, action)| action));
        Self {
            features: problem.features.clone(),
            quantiles: Quantiles { boundaries: (0..width).map(boundaries).collect() },
            scorer: None,
            hosted: Some(problem.policy_form(&actions)),
        }
    }

    /// How a number follows from the network's output, unless it is that output itself.
    pub fn number_scale(&self) -> Option<NumberScale> {
        self.hosted.as_ref()?.number
    }

    /// The standard deviation with which an iteration samples the network's number.
    ///
    /// A policy learns the best number to sample around. Where a cost is steeper on one side of its
    /// optimum, that is further from it the wider the samples are. So for a host, whose model tells it
    /// how widely to sample, they narrow as the run goes on.
    pub fn noise(&self, iteration: u64) -> f64 {
        let narrowed = (1.0 + iteration as f64 / NOISE_HALF_LIFE).recip().max(MIN_NOISE);
        if self.number_scale().is_some() { narrowed } else { 1.0 }
    }

    /// A recorded action as the network would give it.
    pub fn network_action(&self, action: f32) -> f32 {
        self.number_scale().map_or(action, |scale| scale.output_for(action))
    }

    fn encoder(&self) -> Option<&encoder::Shape> {
        self.scorer.as_ref()?.encoder.as_ref()
    }

    /// The number of candidates that an episode records of a decision.
    fn candidates(&self) -> usize {
        let has_candidates = self.scorer.as_ref().is_some_and(|scorer| scorer.chooses)
            || self.hosted.as_ref().is_some_and(|hosted| hosted.has_candidates);
        if has_candidates { RECORDED_CANDIDATES } else { 1 }
    }

    /// What must be selected from an episode for each candidate: the features, and then any tokens.
    pub fn recorded_features(&self) -> Vec<String> {
        let tokens = tokens::feature_names(self.encoder().map_or(0, |encoder| encoder.tokens));
        self.features.iter().cloned().chain(tokens).collect()
    }

    /// The number of values that are selected for one decision.
    pub fn width(&self) -> usize {
        self.candidates() * self.recorded_features().len()
    }

    /// How many decisions a policy keeps to calibrate with, and again to check with.
    pub fn kept_decisions(&self) -> usize {
        if self.scorer.is_some() { 1000 } else { 10_000 }
    }

    /// The shape of a network that takes these inputs.
    pub fn network_shape(&self, config: &Config, action: ActionKind) -> Shape {
        Shape {
            features: self.width(),
            roots: config.roots,
            hidden: config.hidden.clone(),
            outputs: action.outputs(),
            action: if action == ActionKind::Number { Action::Number } else { Action::Choice },
            candidates: self.candidates(),
            encoder: self.encoder().cloned(),
            fine_tune: config.fine_tune,
        }
    }

    /// The shape of a trained network without an encoder, as far as its layers tell it.
    pub fn shape_of(&self, layers: &Layers) -> Option<Shape> {
        let (last, hidden) = layers.split_last().filter(|_| self.encoder().is_none())?;
        Some(Shape {
            features: self.width(),
            roots: layers[0].depth() == 3 * self.features.len(),
            hidden: hidden.iter().map(|layer| layer.bias.len()).collect(),
            outputs: last.bias.len() * self.candidates(),
            candidates: self.candidates(),
            ..Shape::default()
        })
    }

    /// Turns the selected values of some decisions into the network's observations.
    pub fn normalise(&self, selected: &[f32]) -> Vec<f32> {
        let vocabulary = Vocabulary::new(self.encoder().into_iter().flat_map(|it| &it.opcodes));
        let mut observations = Vec::with_capacity(selected.len());
        for candidate in selected.chunks(self.width() / self.candidates()) {
            let (features, tokens) = candidate.split_at(self.features.len());
            self.quantiles.normalise(features.iter().copied(), &mut observations);
            for &token in tokens.as_chunks().0 {
                observations.extend(vocabulary.translate(token));
            }
        }
        observations
    }

    /// The whole policy as a graph: this normalisation, and then a network's layers. A host samples
    /// the network's number with a standard deviation of `noise`.
    pub fn graph(&self, layers: Layers, action_name: &str, noise: f64) -> Result<Graph> {
        let boundaries = &self.quantiles.boundaries;
        match (&self.scorer, &self.hosted) {
            (Some(scorer), _) => scorer.graph(&self.features, boundaries, layers, action_name),
            (_, Some(hosted)) => {
                hosted.graph(&self.features, boundaries, layers, action_name, noise)
            }
            _ => policy::graph(&self.features, boundaries, layers, action_name),
        }
    }
}
