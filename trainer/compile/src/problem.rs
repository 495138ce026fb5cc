//! The heuristics that rlopt can learn.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};

use crate::credit;
use crate::size::Sharing;
use crate::toolchain::joined;
use crate::workers::Rollout;

/// Who makes the decisions in a compilation.
#[derive(Clone, Copy, Debug)]
pub enum Advisor<'a> {
    /// The compiler's own heuristic, asked through the plugin.
    Heuristic,
    /// The likeliest action of a model, or of the shipped one.
    Greedy(Option<&'a Path>),
    /// Actions drawn from a model with a seed.
    Sampling(&'a Path, u64),
}

/// One heuristic: how to take it over, what a policy sees and does, and what is to be minimised.
pub trait Problem: Sync {
    /// Its name in commands and in models.
    fn name(&self) -> &'static str;

    /// The name of the action in episodes and models.
    fn decision(&self) -> &'static str;

    /// The number of actions.
    fn actions(&self) -> usize;

    /// Whether a policy may take a recorded feature as input.
    fn admits(&self, feature: &str) -> bool;

    /// The options for LLVM that hand the decisions to `advisor`, and record them if asked.
    fn llvm_options(&self, advisor: Advisor, record: Option<&Path>) -> Vec<OsString>;

    /// What one module's result costs the linked program.
    fn cost(&self, rollout: &Rollout, sharing: &Sharing) -> f64;

    /// For each decision of two rollouts of a module, how much it saved against the other rollout.
    fn credit(&self, rollouts: [&Rollout; 2], sharing: &Sharing) -> [Vec<f32>; 2];
}

/// Inlining, for the size of the linked program.
pub struct InlineSize;

impl Problem for InlineSize {
    fn name(&self) -> &'static str {
        "inline-size"
    }

    fn decision(&self) -> &'static str {
        "inlining_decision"
    }

    fn actions(&self) -> usize {
        2
    }

    /// The module's totals would let a policy tell its training modules apart, and would make a
    /// decision depend on unrelated code.
    fn admits(&self, feature: &str) -> bool {
        !["node_count", "edge_count"].contains(&feature)
    }

    fn llvm_options(&self, advisor: Advisor, record: Option<&Path>) -> Vec<OsString> {
        let model = |path| joined("-rlopt-model=", path);
        let mut options = match advisor {
            Advisor::Heuristic => vec!["-rlopt-heuristic".into()],
            Advisor::Greedy(path) => path.map(model).into_iter().collect(),
            Advisor::Sampling(path, seed) => {
                vec![model(path), format!("-rlopt-sample={seed}").into()]
            }
        };
        options.extend(record.map(|path| joined("-rlopt-record=", path)));
        options
    }

    fn cost(&self, rollout: &Rollout, sharing: &Sharing) -> f64 {
        sharing.module_cost(&rollout.size)
    }

    fn credit(&self, rollouts: [&Rollout; 2], sharing: &Sharing) -> [Vec<f32>; 2] {
        let cost = |side: usize, id| {
            rollouts[side].size.function(id).map_or(0.0, |function| sharing.cost(id, function))
        };
        credit::by_component(rollouts.map(|rollout| &rollout.episode.decisions[..]), cost)
    }
}

/// The problem with this name.
pub fn by_name(name: &str) -> Result<&'static dyn Problem> {
    const ALL: [&dyn Problem; 1] = [&InlineSize];
    let known = || ALL.map(|problem| problem.name()).join(", ");
    ALL.into_iter()
        .find(|problem| problem.name() == name)
        .with_context(|| format!("unknown problem '{name}'; rlopt has {}", known()))
}
