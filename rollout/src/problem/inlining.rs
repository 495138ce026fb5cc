//! Inlining for size.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Action, Advisor, Problem, digits};
use crate::credit;
use crate::episode::Episode;
use crate::size::Sharing;
use crate::workers::Rollout;
use rlopt_toolchain::plugin::Options;

/// What an inlining policy may not do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Guard {
    /// Refuse an obvious site, or grow a module past its allowance. Only the plugin has this one.
    Full,
    /// Refuse what LLVM would inline.
    Simple,
    /// It may do anything.
    None,
}

impl Guard {
    /// The key of a model's metadata that names the guard that it was trained under.
    pub const KEY: &str = "guard";

    /// Its name in options and in models.
    pub fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Simple => "simple",
            Self::None => "none",
        }
    }

    /// The guard that a model gets in rustc, from the value of its [`Self::KEY`].
    pub fn in_rustc(trained: Option<&str>) -> Self {
        if trained == Some(Self::None.name()) { Self::None } else { Self::Simple }
    }
}

/// Inlining, for the size of the linked program.
pub struct InlineSize {
    /// Without one, each model has the guard that it was trained under.
    pub guard: Option<Guard>,
}

impl Problem for InlineSize {
    fn name(&self) -> &'static str {
        "inline-size"
    }

    fn decision(&self) -> &'static str {
        "inlining_decision"
    }

    fn action(&self) -> Action {
        Action::Choice(2)
    }

    fn describe(&self, percent: f64) -> String {
        format!("size {percent:+.2}% against -Oz")
    }

    /// The module's totals would let a policy tell its training modules apart, and would make a
    /// decision depend on unrelated code.
    fn admits(&self, feature: &str) -> bool {
        !["node_count", "edge_count"].contains(&feature)
    }

    fn last_of_llvm(&self) -> Option<&'static str> {
        Some("inlining_default")
    }

    fn options(&self, advisor: Advisor, record: Option<&Path>) -> Options {
        let options =
            Options::default().with("record", record).with("guard", self.guard.map(Guard::name));
        match advisor {
            Advisor::Heuristic => options.flag("heuristic"),
            Advisor::Rules(rules) => options.flag("heuristic").with("rules", Some(rules)),
            Advisor::Tuned(pack) => {
                options.flag("heuristic").flag("guard-tuned").with("tuned", Some(pack))
            }
            Advisor::Greedy(model) => options.with("model", model),
            Advisor::Sampling(model, seed) => {
                options.with("model", Some(model)).with("sample", Some(seed.to_string()))
            }
            Advisor::Replay(model, actions) => {
                options.with("model", Some(model)).with("replay", Some(digits(actions)))
            }
        }
    }

    fn read(&self, record: &Path) -> Result<Episode> {
        Episode::read(record)
    }

    fn cost(&self, rollout: &Rollout, sharing: &Sharing) -> f64 {
        sharing.module_cost(&rollout.size)
    }

    /// Each decision's savings against each other rollout, summed.
    fn credit(&self, rollouts: &[Rollout], sharing: &Sharing) -> Vec<Vec<f32>> {
        let mut savings: Vec<_> =
            rollouts.iter().map(|rollout| vec![0.0; rollout.episode.decisions.len()]).collect();
        for pair in (0..rollouts.len()).flat_map(|a| (0..a).map(move |b| [a, b])) {
            let cost = |side: usize, id| {
                let function = rollouts[pair[side]].size.function(id);
                function.map_or(0.0, |function| sharing.cost(id, function))
            };
            let decisions = pair.map(|side| &rollouts[side].episode.decisions[..]);
            for (side, more) in pair.into_iter().zip(credit::by_component(decisions, cost)) {
                savings[side].iter_mut().zip(more).for_each(|(sum, saved)| *sum += saved);
            }
        }
        savings
    }
}
