//! What one compilation of a module decided, and what came of it.

use std::collections::HashMap;

use anyhow::{Context, Result};
use rlopt_toolchain::plugin::protocol::common::SiteKey;
use rlopt_toolchain::plugin::protocol::inlining::CALLEE_ADDRESS_TAKEN_FEATURE;
use rlopt_toolchain::size::ObjectSize;
use rlopt_toolchain::symbol::{SymbolId, symbol_id};

/// Of a decision among candidates, an episode keeps this many: the policy's choice and one other.
pub const RECORDED_CANDIDATES: usize = 2;

/// One answer to the compiler.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Decision {
    /// The function being compiled. In the user's host, it is a hash of the decision's features.
    pub function: SymbolId,
    /// The function that it calls, or zero if the decision is not about a call.
    pub callee: SymbolId,
    /// For those two, an id that all functions with the same code have. It is zero if not known.
    pub twins: [u64; 2],
    /// The action that the policy chose.
    pub chosen: f32,
    /// The action that the compiler took. It differs from the chosen one if a guard refused that.
    /// Of a host's candidates, it counts among all, and the chosen one among those that are recorded.
    pub applied: f32,
    /// Whether no policy was asked, because the case was obvious or the build needs LLVM's decision.
    pub forced: bool,
    /// What the action did, if it was measured on its own.
    pub probe: Option<Probe>,
    /// What it cost, if the user's host has said so.
    pub cost: Option<f64>,
}

impl Decision {
    /// A decision in which the compiler did what the policy chose.
    pub fn new(function: SymbolId, action: f32) -> Self {
        Self { function, chosen: action, applied: action, ..Self::default() }
    }

    /// Whether it is about a call.
    pub fn has_callee(&self) -> bool {
        self.callee != 0
    }

    /// Whether a guard kept the compiler from doing what the policy chose.
    pub fn is_refused(&self) -> bool {
        self.chosen != self.applied
    }
}

/// The id of each decision's call site: a hash of its caller, its callee, and how often that pair
/// has come up before.
pub fn site_ids(decisions: &[Decision]) -> Vec<u64> {
    let mut occurrences = HashMap::new();
    let mut ids = Vec::new();
    for &Decision { function: caller, callee, .. } in decisions {
        let occurrence = occurrences.entry((caller, callee)).or_insert(0);
        ids.push(symbol_id(bytemuck::bytes_of(&SiteKey {
            caller,
            callee,
            occurrence: *occurrence,
        })));
        *occurrence += 1;
    }
    ids
}

/// The result of compiling a function twice, with just one decision changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probe {
    /// The function's score with the decision's action.
    pub score_with: f64,
    /// Its score with the other action.
    pub score_without: f64,
}

/// How well one function's registers were allocated. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FunctionScore {
    /// The function.
    pub function: SymbolId,
    /// LLVM's allocation score.
    pub score: f64,
    /// What the allocator adds to one run of the function.
    pub cost: f64,
    /// How often the function ran, if there is a profile.
    pub calls: Option<u64>,
    /// It is known only in a batch, and only for functions in which a policy can make a difference.
    pub against_heuristic: Option<Change>,
}

/// How a function compares with what the heuristic makes of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    /// How much worse it is, as a share of the heuristic's result.
    pub share: f64,
    /// How much the function counts.
    pub weight: f64,
}

/// All decisions in one compilation, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Episode {
    /// The features' names.
    pub features: Vec<String>,
    /// The features' values, decision by decision. A choice among candidates has them for each
    /// candidate that was recorded.
    pub values: Vec<f32>,
    /// The decisions.
    pub decisions: Vec<Decision>,
    /// The most candidates that the compiler offers in one decision, if it offers any.
    pub max_candidates: usize,
    /// The functions' scores, if the compiler gives any. A batch has only those with decisions.
    pub scores: Vec<FunctionScore>,
    /// If they were asked for, the [tokens](crate::tokens) of each live range, with its function.
    pub live_ranges: Vec<(SymbolId, Vec<f32>)>,
    /// The names of the opcodes in all of its tokens.
    pub opcodes: Vec<String>,
    /// The cost of the whole rollout, if the user's host has made it.
    pub reported_cost: f64,
}

impl Episode {
    /// The indices of the decisions that a policy was asked about.
    pub fn choices(&self) -> impl Iterator<Item = usize> {
        (0..self.decisions.len()).filter(|&step| !self.decisions[step].forced)
    }

    /// Whether a policy was asked about anything.
    pub fn has_choices(&self) -> bool {
        self.choices().next().is_some()
    }

    /// Whether the compiler did the same in both episodes, whatever the policies chose.
    pub fn has_same_effect(&self, other: &Self) -> bool {
        let effect = |decision: &Decision| (decision.function, decision.callee, decision.applied);
        self.decisions.iter().map(effect).eq(other.decisions.iter().map(effect))
    }

    /// The features of one decision.
    pub fn row(&self, step: usize) -> &[f32] {
        let width = self.values.len() / self.decisions.len();
        &self.values[step * width..][..width]
    }

    /// Where the features with these names are in its rows.
    pub fn columns(&self, names: &[impl AsRef<str>]) -> Result<Columns> {
        Columns::find(&self.features, names)
    }
}

/// Where some of the recorded features are in a row.
pub struct Columns {
    indices: Vec<usize>,
    /// The number of features that a row has for each candidate.
    width: usize,
}

impl Columns {
    /// Finds each of `names` among the `recorded` features.
    pub fn find(recorded: &[String], names: &[impl AsRef<str>]) -> Result<Self> {
        let indices = names.iter().map(|name| column(recorded, name.as_ref()));
        Ok(Self { indices: indices.collect::<Result<_>>()?, width: recorded.len().max(1) })
    }

    /// These features of one decision's row, candidate by candidate.
    pub fn select(&self, row: &[f32]) -> Vec<f32> {
        let mut selected = Vec::with_capacity(row.len() / self.width * self.indices.len());
        for candidate in row.chunks(self.width) {
            selected.extend(self.indices.iter().map(|&index| candidate[index]));
        }
        selected
    }
}

/// The index of one feature among the `recorded` ones.
pub fn column(recorded: &[String], name: &str) -> Result<usize> {
    let index = recorded.iter().position(|other| other == name);
    index.with_context(|| format!("the feature {name} was not recorded"))
}

/// A module compiled once.
#[derive(Clone, Debug)]
pub struct Rollout {
    /// The decisions.
    pub episode: Episode,
    /// The sizes in the object that they led to.
    pub size: ObjectSize,
}

impl Rollout {
    /// Also marks the functions that the object defines, but whose every use has been inlined.
    pub fn new(episode: Episode, mut size: ObjectSize) -> Self {
        let mut is_used = HashMap::<SymbolId, bool>::new();
        if let Ok(address_taken) = column(&episode.features, CALLEE_ADDRESS_TAKEN_FEATURE) {
            for (step, decision) in episode.decisions.iter().enumerate() {
                // A call in a function that was inlined comes up again in that function's callers.
                let remains = decision.applied == 0.0 && size.function(decision.function).is_some();
                *is_used.entry(decision.callee).or_default() |=
                    remains || episode.row(step)[address_taken] != 0.0;
            }
        }
        size.mark_uncalled(|name| is_used.get(&name) == Some(&false));
        Self { episode, size }
    }

    /// A copy with only what an objective needs to tell its cost, which takes far less memory.
    pub fn without_decisions(&self) -> Self {
        let size = self.size.clone();
        let (scores, reported_cost) = (self.episode.scores.clone(), self.episode.reported_cost);
        Self { episode: Episode { scores, reported_cost, ..Episode::default() }, size }
    }
}
