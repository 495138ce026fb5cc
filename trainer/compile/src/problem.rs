//! The heuristics that rlopt can learn.

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::credit;
use crate::options::Options;
use crate::size::Sharing;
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
    /// These actions, and then the likeliest of a model.
    Replay(&'a Path, &'a [u8]),
    /// A file of [rules](crate::rules::Rules), with no guard.
    Rules(&'a Path),
    /// What a pack has for the module, as far as the guard allows; or else the heuristic.
    Tuned(&'a Path),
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

    /// The feature that holds the compiler's own decision. Those after it come from the plugin,
    /// and are not on LLVM's interactive channel.
    fn default_decision(&self) -> &'static str;

    /// The plugin's options that hand the decisions to `advisor`, and record them if asked.
    fn options(&self, advisor: Advisor, record: Option<&Path>) -> Options;

    /// What one module's result costs the linked program.
    fn cost(&self, rollout: &Rollout, sharing: &Sharing) -> f64;

    /// For each decision of two rollouts of a module, how much it saved against the other rollout.
    fn credit(&self, rollouts: [&Rollout; 2], sharing: &Sharing) -> [Vec<f32>; 2];
}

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

    fn actions(&self) -> usize {
        2
    }

    /// The module's totals would let a policy tell its training modules apart, and would make a
    /// decision depend on unrelated code.
    fn admits(&self, feature: &str) -> bool {
        !["node_count", "edge_count"].contains(&feature)
    }

    fn default_decision(&self) -> &'static str {
        "inlining_default"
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
                let digits: String =
                    actions.iter().map(|&action| char::from(b'0' + action)).collect();
                options.with("model", Some(model)).with("replay", Some(digits))
            }
        }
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

/// The problem with this name, under a guard.
pub fn by_name(name: &str, guard: Guard) -> Result<Box<dyn Problem>> {
    let all: [Box<dyn Problem>; 1] = [Box::new(InlineSize { guard: Some(guard) })];
    let known = all.each_ref().map(|problem| problem.name()).join(", ");
    all.into_iter()
        .find(|problem| problem.name() == name)
        .with_context(|| format!("unknown problem '{name}'; rlopt has {known}"))
}
