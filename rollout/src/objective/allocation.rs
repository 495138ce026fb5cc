//! What register allocation is judged by: the loads, stores and copies that run because of it.

use std::path::Path;

use anyhow::Result;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::allocation::{self, BaselineLine, RecordKind};
use rlopt_toolchain::plugin::protocol::common;
use serde::Deserialize;

use super::{Objective, Scorer, Sharing};
use crate::episode::{Change, Decision, FunctionScore, Probe, Rollout};
use crate::record;

/// A call and its return cost this much in any function. With it, a change in a function that had
/// no cost is not an infinite share.
pub const COST_OF_A_CALL: f64 = 2.0;
/// Without a profile, a function's cost counts for no more than twice the heuristic's.
const MAX_SHARE_OF_COST: f64 = 1.0;
/// The logarithm of a change in the score counts for no more than this, either way.
const MAX_CHANGE_OF_SCORE: f64 = 0.2;

/// What is compared with the heuristic's result.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// Only what the allocator adds, with the saving of registers.
    Allocator,
    /// LLVM's allocation score, most of which is the program's own loads and stores.
    Score,
}

impl Measure {
    /// With a profile, a function counts by what its allocation cost in all its runs. Without one,
    /// all count alike, because one deep nest of loops would otherwise outweigh the rest.
    pub(crate) fn change(
        self,
        function: &FunctionScore,
        heuristic: &BaselineLine,
    ) -> Option<Change> {
        match self {
            Self::Allocator => {
                let base = heuristic.heuristic_cost + COST_OF_A_CALL;
                let share = (function.cost - heuristic.heuristic_cost) / base;
                Some(match function.calls {
                    Some(calls) => Change { share, weight: calls as f64 * base },
                    None => Change { share: share.min(MAX_SHARE_OF_COST), weight: 1.0 },
                })
            }
            Self::Score => (heuristic.heuristic_score > 0.0).then(|| {
                let change = (function.score / heuristic.heuristic_score).ln();
                Change {
                    share: change.clamp(-MAX_CHANGE_OF_SCORE, MAX_CHANGE_OF_SCORE),
                    weight: 1.0,
                }
            }),
        }
    }
}

/// Judges a module by how the allocation of its functions compares with the heuristic's.
pub struct AllocationCost;

fn changes(rollout: &Rollout) -> impl Iterator<Item = Change> {
    rollout.episode.scores.iter().filter_map(|function| function.against_heuristic)
}

impl Objective for AllocationCost {
    fn cost(&self, rollout: &Rollout, _: &Sharing) -> f64 {
        changes(rollout).map(|change| change.weight * (1.0 + change.share)).sum()
    }

    /// A rollout that is asked about saves differs a little from LLVM even if it takes them all.
    fn heuristic_cost(&self, rollout: &Rollout, _: &Sharing) -> f64 {
        changes(rollout).map(|change| change.weight).sum()
    }

    fn credit(&self, rollouts: &[Rollout], _: &Sharing) -> Vec<Vec<f32>> {
        let credit =
            |rollout: &Rollout| rollout.episode.decisions.iter().map(saved_share).collect();
        rollouts.iter().map(credit).collect()
    }

    fn describe(&self, percent: f64, _: &str) -> String {
        format!("cost of allocation {percent:+.2}% against LLVM's")
    }

    /// The cost is about fast code, but a corpus is at `-Oz` unless its user chose otherwise.
    fn advice_on_level(&self, level: &str) -> Option<&'static str> {
        (level == "-Oz").then_some("`rlopt corpus extract --level O2` keeps a fast build's code")
    }

    fn scorer(&self) -> Option<&dyn Scorer> {
        Some(self)
    }
}

impl Scorer for AllocationCost {
    fn name(&self) -> &'static str {
        "allocation score"
    }

    fn options(&self, record: &Path) -> Options {
        Options::default()
            .with(allocation::STUDY, RecordKind::Scores.name())
            .with(common::RECORD, record)
    }

    fn read(&self, record: &Path) -> Result<Vec<FunctionScore>> {
        Ok(record::allocation::read(record, Measure::Allocator)?.scores)
    }
}

/// What a decision's probe saved, as a share of its function's cost.
fn saved_share(decision: &Decision) -> f32 {
    let Some(Probe { score_with, score_without }) = decision.probe else { return 0.0 };
    ((score_without - score_with) / (score_without.max(score_with) + COST_OF_A_CALL)) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(measure: Measure, cost: f64, calls: Option<u64>) -> Change {
        let function =
            FunctionScore { function: 1, score: 300.0, cost, calls, against_heuristic: None };
        let heuristic =
            BaselineLine { heuristic_score: 100.0, heuristic_cost: 8.0, under_pressure: true };
        measure.change(&function, &heuristic).unwrap()
    }

    #[test]
    fn without_a_profile_functions_count_alike_and_up_to_a_limit() {
        assert_eq!(change(Measure::Allocator, 3.0, None), Change { share: -0.5, weight: 1.0 });
        assert_eq!(change(Measure::Allocator, 98.0, None), Change { share: 1.0, weight: 1.0 });
        assert_eq!(change(Measure::Score, 3.0, Some(7)), Change { share: 0.2, weight: 1.0 });
    }

    #[test]
    fn with_a_profile_a_change_counts_once_for_each_call() {
        let Change { share, weight } = change(Measure::Allocator, 98.0, Some(7));
        assert_eq!(share * weight, 7.0 * 90.0);
    }
}
