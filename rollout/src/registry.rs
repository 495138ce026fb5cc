//! The list of problems. This is the only code that knows them all.

use anyhow::{Context, Result};
use rlopt::AlignedBytes;
use rlopt_toolchain::corpus::Frontend;
use rlopt_toolchain::model_file;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::common::PROBLEM_KEY;

use crate::objective::{AllocationCost, LinkedSize, Objective};
use crate::problem::allocation::Allocation;
use crate::problem::functions::Functions;
use crate::problem::inlining::Inlining;
use crate::problem::{Advisor, Problem};

/// A problem, and the objective that its policies are trained for and judged by.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The problem, with its default settings.
    pub problem: &'static dyn Problem,
    /// Its objective.
    pub objective: &'static dyn Objective,
}

/// Every problem. The first is the default.
pub const ALL: &[Entry] = &[
    Entry { problem: &Inlining::DEFAULT, objective: &LinkedSize },
    Entry { problem: &Functions, objective: &LinkedSize },
    Entry { problem: &Allocation::EVICTION, objective: &AllocationCost },
    Entry { problem: &Allocation::PRIORITY, objective: &AllocationCost },
];

/// The problem of a command or a model that names none.
pub const DEFAULT: Entry = ALL[0];

/// The problems' names.
pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|entry| entry.problem.name()).collect()
}

/// The names of the problems for which a policy is shipped.
pub fn names_with_shipped_policy() -> Vec<&'static str> {
    let shipped =
        ALL.iter().filter(|entry| entry.problem.shipped_policy(Frontend::Clang).is_some());
    shipped.map(|entry| entry.problem.name()).collect()
}

/// The names of the problems whose shipped policies make a program smaller.
pub fn names_with_size_policy() -> Vec<&'static str> {
    let mut names = names_with_shipped_policy();
    names.retain(|name| find(name).is_ok_and(|entry| entry.objective.is_size()));
    names
}

/// Every setting that any problem has a default for.
pub fn default_settings() -> toml::Table {
    ALL.iter().flat_map(|entry| entry.problem.training(Frontend::Clang).settings).collect()
}

/// The problem with this name.
pub fn find(name: &str) -> Result<Entry> {
    let entry = ALL.iter().find(|entry| entry.problem.name() == name).copied();
    entry.with_context(|| format!("unknown problem '{name}'; rlopt has {}", names().join(", ")))
}

/// The problem that a model's metadata names. Any other model is given to the default problem,
/// whose part of the plugin says what is wrong with it.
pub fn of_model(model: &AlignedBytes) -> Entry {
    let named = model_file::metadata(model, PROBLEM_KEY).and_then(|name| find(name).ok());
    named.unwrap_or(DEFAULT)
}

/// The plugin's options that hand one problem's decisions to `advisor`, and leave those of every
/// other problem to the compiler.
pub fn options_for_only(problem: &dyn Problem, advisor: Advisor) -> Options {
    others_off(problem).and(problem.options(advisor))
}

/// The plugin's options that leave the decisions of every other problem to the compiler.
pub fn others_off(problem: &dyn Problem) -> Options {
    let mut options = Options::default();
    for other in ALL.iter().filter(|entry| entry.problem.name() != problem.name()) {
        options = options.and(other.problem.options(Advisor::Off));
    }
    options
}
