//! Estimates a module's share of the linked program.

use std::collections::{BTreeSet, HashMap};

use rlopt_toolchain::size::{Function, ObjectSize};
use rlopt_toolchain::symbol::SymbolId;
use serde::{Deserialize, Serialize};

use crate::episode::Rollout;

/// How many of a program's modules share each inline function or template.
///
/// The linker keeps one copy, so a module that drops its own copy saves only a share of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sharing {
    /// For each function, the number of modules that use it, and the number that keep a copy of it
    /// under the compiler's heuristic.
    modules: HashMap<SymbolId, [u32; 2]>,
}

impl Sharing {
    /// Counts a module, as the compiler's heuristic compiles it.
    pub fn add(&mut self, Rollout { episode, size }: &Rollout) {
        let callees = episode.decisions.iter().map(|decision| decision.callee);
        for function in callees.chain(size.names()).collect::<BTreeSet<_>>() {
            let [users, keepers] = self.modules.entry(function).or_default();
            *users += 1;
            *keepers += u32::from(size.function(function).is_some());
        }
    }

    /// Forgets the functions that only one module uses, whose share is whole anyway.
    pub fn prune(&mut self) {
        self.modules.retain(|_, [users, _]| *users > 1);
    }

    /// One module's share of a function's bytes.
    ///
    /// How many modules will keep a copy depends on the policy. It will lie between the two
    /// counts, so this takes their geometric mean.
    pub(super) fn function_cost(&self, name: SymbolId, function: &Function) -> f64 {
        let counts = self.modules.get(&name).filter(|_| function.shared);
        let [users, keepers] = counts.unwrap_or(&[1, 1]).map(f64::from);
        function.bytes as f64 / (users * keepers.max(1.0)).sqrt()
    }

    /// One module's share of the linked program.
    pub(super) fn module_cost(&self, size: &ObjectSize) -> f64 {
        let mut paid_by_others = 0.0;
        for (name, function) in size.functions() {
            paid_by_others += function.bytes as f64 - self.function_cost(name, function);
        }
        size.linked() as f64 - paid_by_others
    }
}
