//! What a run works on, and with.

use std::collections::{BTreeMap, BTreeSet};

use rlopt_learn::Layers;
use rlopt_rollout::objective::Objective;
use rlopt_rollout::problem::{Problem, Training};
use rlopt_toolchain::plugin::protocol::common::PROBLEM_KEY;

use super::compiler::Compiler;
use crate::policy_inputs::PolicyInputs;
use crate::run::{Policy, RunFolder, State};

/// All that stays the same while a run trains.
pub struct Task<'a> {
    /// The problem, with the run's settings.
    pub problem: &'a dyn Problem,
    pub objective: &'a dyn Objective,
    pub compiler: &'a dyn Compiler,
    pub folder: &'a RunFolder,
}

impl Task<'_> {
    /// What the problem says about its training.
    pub fn training(&self) -> Training {
        self.problem.training(self.compiler.frontend())
    }

    /// The number of modules whose episodes are in memory at once.
    pub fn modules_at_once(&self) -> usize {
        (4 * self.compiler.pool().count()).max(64)
    }

    /// A change in cost, given as a share of the heuristic's, in words.
    pub fn describe(&self, change: f64) -> String {
        let levels: BTreeSet<&str> = self.compiler.levels().iter().map(String::as_str).collect();
        self.objective.describe(100.0 * change, &Vec::from_iter(levels).join(" and "))
    }

    /// A policy with these layers, as of the run's latest iteration. It has no samples yet.
    pub fn policy(&self, state: &State, inputs: &PolicyInputs, layers: Layers) -> Policy {
        let identity = &state.identity;
        let mut metadata = BTreeMap::from([
            (PROBLEM_KEY, identity.problem.clone()),
            ("algorithm", identity.algorithm.to_string()),
            ("seed", identity.seed.to_string()),
            ("iteration", state.iteration().to_string()),
        ]);
        metadata.extend(self.compiler.metadata());
        metadata.extend(self.training().metadata);
        Policy {
            action_name: self.problem.action_name().into(),
            inputs: inputs.clone(),
            metadata: metadata.into_iter().map(|(key, value)| (key.into(), value)).collect(),
            validation: None,
            starting_point: state.starting_point.clone(),
            layers,
            calibration: Vec::new(),
            held_out: Vec::new(),
        }
    }
}
