//! The interface of an objective: what a build is judged by.

mod allocation;
mod components;
mod linkage;
mod linked_size;
mod reported;
mod sharing;

use std::path::Path;

pub use allocation::{AllocationCost, COST_OF_A_CALL, Measure};
use anyhow::Result;
pub use linkage::{Linkage, Linker};
pub use linked_size::LinkedSize;
pub use reported::ReportedCost;
use rlopt_support::progress::note;
use rlopt_toolchain::corpus::Corpus;
use rlopt_toolchain::plugin::Options;
pub use sharing::Sharing;

use crate::episode::{FunctionScore, Rollout};

/// What a policy is to minimise.
pub trait Objective: Sync {
    /// A rollout's cost. `sharing` tells what the program's other modules have in common with it.
    fn cost(&self, rollout: &Rollout, sharing: &Sharing) -> f64;

    /// The heuristic's cost, given a rollout that made the heuristic's decisions.
    fn heuristic_cost(&self, rollout: &Rollout, sharing: &Sharing) -> f64 {
        self.cost(rollout, sharing)
    }

    /// For each decision in each of one module's rollouts, how much it saved against another action.
    fn credit(&self, rollouts: &[Rollout], sharing: &Sharing) -> Vec<Vec<f32>>;

    /// What it saved to reverse each of these steps of `baseline`, as `trial` has. It is zero where
    /// that cannot be told, which by default is whenever there are several.
    fn savings_in_trial(
        &self,
        baseline: &Rollout,
        trial: &Rollout,
        reversed: &[usize],
        sharing: &Sharing,
    ) -> Vec<f32> {
        match reversed {
            [_] => vec![(self.cost(baseline, sharing) - self.cost(trial, sharing)) as f32],
            _ => vec![0.0; reversed.len()],
        }
    }

    /// Whether the cost is a size. A build that names no problem gets every shipped policy for one.
    fn is_size(&self) -> bool {
        false
    }

    /// A change in cost, in words. `baseline` names what it is measured against, such as `-Oz`.
    fn describe(&self, percent: f64, baseline: &str) -> String;

    /// What to tell a user whose corpus is at this level, if it does not suit this objective.
    fn advice_on_level(&self, _level: &str) -> Option<&'static str> {
        None
    }

    /// How evaluation gets this objective's scores. There is none if sizes are all that it needs.
    fn scorer(&self) -> Option<&dyn Scorer> {
        None
    }
}

/// Tells the user if a corpus is at an optimization level that does not suit the objective.
pub fn note_unfit_level(objective: &dyn Objective, corpora: &[Corpus]) {
    for corpus in corpora {
        let level = corpus.level();
        if let Some(advice) = objective.advice_on_level(&level) {
            note(format!("note: {} is at {level}; {advice}", corpus.folder.display()));
            break;
        }
    }
}

/// Makes an ordinary compilation also write a score for each function, and reads those scores.
pub trait Scorer: Sync {
    /// The score's name in reports.
    fn name(&self) -> &'static str;

    /// The plugin's options that write the scores into `record`.
    fn options(&self, record: &Path) -> Options;

    /// The scores in a record. A module's functions always come in the same order.
    fn read(&self, record: &Path) -> Result<Vec<FunctionScore>>;
}
