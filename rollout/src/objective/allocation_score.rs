//! LLVM's allocation score: a function's loads, stores and copies, weighted by how often they run.

use std::path::Path;

use anyhow::Result;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::allocation::{self, RecordKind};
use rlopt_toolchain::plugin::protocol::common;

use super::{Objective, Scorer, Sharing};
use crate::episode::{Decision, Probe, Rollout};
use crate::record;

/// The logarithm of a function's change counts for no more than this, either way.
const MAX_CHANGE: f64 = 0.2;

/// Judges a module by how its functions' allocation scores compare with the heuristic's.
pub struct AllocationScore;

impl Objective for AllocationScore {
    /// Every function counts alike. Without a profile, one deep nest of loops would otherwise
    /// outweigh them all.
    fn cost(&self, rollout: &Rollout, _: &Sharing) -> f64 {
        let ratios = rollout.episode.scores.iter().filter_map(|function| function.ratio);
        ratios.map(|ratio| 1.0 + ratio.ln().clamp(-MAX_CHANGE, MAX_CHANGE)).sum()
    }

    fn credit(&self, rollouts: &[Rollout], _: &Sharing) -> Vec<Vec<f32>> {
        let credit =
            |rollout: &Rollout| rollout.episode.decisions.iter().map(saved_share).collect();
        rollouts.iter().map(credit).collect()
    }

    fn describe(&self, percent: f64, _: &str) -> String {
        format!("allocation score {percent:+.2}% a function against LLVM's")
    }

    /// The score is about fast code, but a corpus is at `-Oz` unless its user chose otherwise.
    fn advice_on_level(&self, level: &str) -> Option<&'static str> {
        (level == "-Oz").then_some("`rlopt corpus extract --level O2` keeps a fast build's code")
    }

    fn scorer(&self) -> Option<&dyn Scorer> {
        Some(self)
    }
}

impl Scorer for AllocationScore {
    fn name(&self) -> &'static str {
        "allocation score"
    }

    fn options(&self, record: &Path) -> Options {
        Options::default()
            .with(allocation::STUDY, RecordKind::Scores.name())
            .with(common::RECORD, record)
    }

    fn read(&self, record: &Path) -> Result<Vec<f64>> {
        let episode = record::allocation::read(record)?;
        Ok(episode.scores.iter().map(|function| function.score).collect())
    }
}

/// What a decision's probe saved, as a share of its function's score.
fn saved_share(decision: &Decision) -> f32 {
    let Some(Probe { score_with, score_without }) = decision.probe else { return 0.0 };
    ((score_without - score_with) / score_without.max(score_with).max(1e-9)) as f32
}
