//! What a checkpoint holds besides the networks and the algorithm's state.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::UNIX_EPOCH;

use rlopt_tuning::history::Iteration;
use serde::{Deserialize, Serialize};

use super::identity::Identity;

/// The policy that a run started from.
#[derive(Clone, Serialize, Deserialize)]
pub struct StartingPoint {
    /// Its name. The heuristic and traces have none.
    pub name: Option<String>,
    /// Its change in the validation modules' cost.
    pub validation: f64,
}

impl StartingPoint {
    /// Names the baseline that a policy with this validation result fails to beat: its starting
    /// point or the heuristic. A policy that beats both gives `None`.
    pub fn baseline_not_beaten(&self, validation: f64) -> Option<String> {
        match &self.name {
            Some(name) if validation >= self.validation => {
                Some(format!("its starting point, {name}"))
            }
            _ => (validation >= 0.0).then(|| "the compiler's heuristic".into()),
        }
    }
}

/// A run's progress. Modules are known by their index in the survey.
#[derive(Serialize, Deserialize)]
pub struct State {
    pub identity: Identity,
    pub starting_point: StartingPoint,
    /// When it began, in seconds since 1970.
    pub started: f64,
    /// The time used so far.
    pub seconds: f64,
    /// The mean cost of each module's latest rollouts.
    pub costs: BTreeMap<usize, f64>,
    /// Why each module that failed after the survey did so.
    pub failed: BTreeMap<usize, String>,
    /// The warm start is iteration 0.
    pub history: Vec<Iteration>,
}

impl State {
    /// The state after a warm start, which repeats the policy `teacher` with this accuracy.
    pub fn new(identity: Identity, teacher: Option<String>, accuracy: f64) -> Self {
        let metrics = [("accuracy".into(), accuracy)].into();
        Self {
            identity,
            starting_point: StartingPoint { name: teacher, validation: 0.0 },
            started: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as f64,
            seconds: 0.0,
            costs: BTreeMap::new(),
            failed: BTreeMap::new(),
            history: vec![Iteration { metrics, ..Iteration::default() }],
        }
    }

    /// Those of the modules that have not failed.
    pub fn usable(&self, modules: Range<usize>) -> Vec<usize> {
        modules.filter(|module| !self.failed.contains_key(module)).collect()
    }

    /// The number of iterations that are done.
    pub fn iteration(&self) -> u64 {
        self.history.len().saturating_sub(1) as u64
    }

    /// The number of rollouts that they made.
    pub fn rollouts(&self) -> usize {
        self.history.iter().map(|iteration| iteration.rollouts).sum()
    }

    /// Whether the policy has been validated since the last iteration.
    pub fn is_validated(&self) -> bool {
        self.history.last().is_some_and(|iteration| iteration.validation.is_some())
    }

    /// The latest result of a validation.
    pub fn latest_validation(&self) -> Option<f64> {
        self.history.iter().rev().find_map(|iteration| iteration.validation)
    }

    /// The iteration with the best validation, and that result.
    pub fn best_validation(&self) -> Option<(usize, f64)> {
        let numbered = self.history.iter().enumerate();
        let validated = numbered.filter_map(|(index, it)| Some((index, it.validation?)));
        validated.min_by(|a, b| a.1.total_cmp(&b.1))
    }
}
