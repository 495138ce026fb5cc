//! Estimates a module's share of the linked program.

use std::collections::{HashMap, HashSet};

use rlopt_toolchain::size::{Function, ObjectSize};
use rlopt_toolchain::symbol::SymbolId;
use serde::{Deserialize, Serialize};

/// What a twin still costs, as a share of its bytes, however many others it folds with. A policy
/// is used in builds that fold nothing too.
const UNFOLDED_SHARE: f64 = 0.1;

/// What the linker does with the functions of one program. A [`super::Linkage`] finds it out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sharing {
    /// For each inline function or template that several modules use, the number that do, and the
    /// number that keep a copy of it under the compiler's heuristic. The linker keeps one copy.
    pub(super) modules: HashMap<SymbolId, [u32; 2]>,
    /// For each function that folds with others, how many they are together.
    pub(super) twins: HashMap<SymbolId, u32>,
    /// The functions that the program never reaches.
    pub(super) dead: HashSet<SymbolId>,
    /// The functions that other modules could call, but do not. Each is collected as garbage once
    /// its own module has inlined every call.
    pub(super) collectable: HashSet<SymbolId>,
}

impl Sharing {
    /// Whether the program never reaches a function.
    pub fn is_dead(&self, name: SymbolId) -> bool {
        self.dead.contains(&name)
    }

    /// One module's share of a function's bytes.
    ///
    /// How many modules will keep a copy depends on the policy. It will lie between the two
    /// counts, so this takes their geometric mean.
    pub(super) fn function_cost(&self, name: SymbolId, function: &Function) -> f64 {
        if self.is_dead(name) || (function.is_uncalled && self.collectable.contains(&name)) {
            return 0.0;
        }
        let counts = self.modules.get(&name).filter(|_| function.shared);
        let [users, keepers] = counts.unwrap_or(&[1, 1]).map(f64::from);
        let after_folding = match self.twins.get(&name).filter(|_| !function.has_exception_table) {
            Some(&twins) => UNFOLDED_SHARE + (1.0 - UNFOLDED_SHARE) / f64::from(twins),
            None => 1.0,
        };
        after_folding * function.bytes as f64 / (users * keepers.max(1.0)).sqrt()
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
