//! The heuristics that rlopt can learn. `docs/problems.md` shows how to add one.

mod allocation;
mod inlining;

use std::path::Path;

pub use allocation::Allocation;
use anyhow::{Context, Result};
pub use inlining::{Guard, InlineSize};

use crate::episode::Episode;
use crate::size::Sharing;
use crate::workers::Rollout;
use rlopt_toolchain::plugin::Options;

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

/// What a policy answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// One of this many.
    Choice(usize),
    /// The best of some candidates, by one score for each. An episode records two of them for a
    /// decision, and its action is 0 or 1.
    Candidate,
    /// Any number. Sampling draws it from a normal distribution of variance 1.
    Number,
}

/// One heuristic: how to take it over, what a policy sees and does, and what is to be minimised.
pub trait Problem: Sync {
    /// Its name in commands and in models.
    fn name(&self) -> &'static str;

    /// The name of the action in episodes and models.
    fn decision(&self) -> &'static str;

    /// The kind of that action.
    fn action(&self) -> Action;

    /// A change in cost, in words.
    fn describe(&self, percent: f64) -> String;

    /// The algorithm that trains it, unless another is asked for.
    fn algorithm(&self) -> &'static str {
        "ppo"
    }

    /// Settings of training, as `key=value`, that differ from the usual ones.
    fn settings(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether a policy may take a recorded feature as input.
    fn admits(&self, feature: &str) -> bool;

    /// For a feature that names a category, the least value of each category but the first. Each
    /// gets an embedding of its own.
    fn categories(&self, _feature: &str) -> &'static [f32] {
        &[]
    }

    /// The last of the features that LLVM's interactive channel also gives.
    fn last_of_llvm(&self) -> Option<&'static str> {
        None
    }

    /// The plugin's options that all rollouts of a batch need before they part.
    fn shared_options(&self) -> Options {
        Options::default()
    }

    /// The plugin's options that hand the decisions to `advisor`, and record them if asked.
    fn options(&self, advisor: Advisor, record: Option<&Path>) -> Options;

    /// Those with which a build uses a model.
    fn deployment(&self, model: &Path) -> Options {
        self.options(Advisor::Greedy(Some(model)), None)
    }

    /// Reads what was recorded.
    fn read(&self, record: &Path) -> Result<Episode>;

    /// What is to be minimised of one module.
    fn cost(&self, rollout: &Rollout, sharing: &Sharing) -> f64;

    /// For each decision of each of a module's rollouts, how much it saved against another action.
    fn credit(&self, rollouts: &[Rollout], sharing: &Sharing) -> Vec<Vec<f32>>;
}

fn digits(actions: &[u8]) -> String {
    actions.iter().map(|&action| char::from(b'0' + action)).collect()
}

/// How problems are set up. Each takes what concerns it.
#[derive(Clone, Copy, Default)]
pub struct Setup {
    /// Without one, each inlining model has the guard that it was trained under.
    pub guard: Option<Guard>,
    /// The other actions that are measured in each function when allocation is sampled.
    pub probes: usize,
    /// The instructions that are recorded of each live range.
    pub tokens: usize,
    /// Whether those of the ranges that take part in no decision are too.
    pub all_ranges: bool,
}

/// The problem with this name.
pub fn by_name(name: &str, setup: Setup) -> Result<Box<dyn Problem>> {
    let all: [Box<dyn Problem>; 3] = [
        Box::new(InlineSize { guard: setup.guard }),
        Box::new(Allocation::Evict(setup)),
        Box::new(Allocation::Priority(setup)),
    ];
    let known = all.each_ref().map(|problem| problem.name()).join(", ");
    all.into_iter()
        .find(|problem| problem.name() == name)
        .with_context(|| format!("unknown problem '{name}'; rlopt has {known}"))
}
