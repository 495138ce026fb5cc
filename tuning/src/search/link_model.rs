//! Predicts what a change to some functions would do to the linked program, without linking.
//!
//! Of a function that modules share, the linker keeps the first copy. So a module that drops its
//! copy saves nothing while another has one, and a module that adds one then pays nothing.

use std::collections::{BTreeMap, HashMap, HashSet};

use rlopt_toolchain::size::Function;
use rlopt_toolchain::symbol::SymbolId;

use super::snapshot::Snapshot;

/// A function of a module that appears, vanishes or changes its size.
#[derive(Clone, Copy)]
pub struct Change {
    pub module: usize,
    pub function: SymbolId,
    pub before: Option<Function>,
    pub after: Option<Function>,
}

impl Change {
    /// Every function whose size differs between two compilations of a module.
    pub fn between(module: usize, old: &Snapshot, new: &Snapshot) -> Vec<Self> {
        let added = new.functions.keys().filter(|id| !old.functions.contains_key(id));
        let mut changes = Vec::new();
        for &function in old.functions.keys().chain(added) {
            let before = old.functions.get(&function).copied();
            let after = new.functions.get(&function).copied();
            if bytes(before) != bytes(after) {
                changes.push(Self { module, function, before, after });
            }
        }
        changes
    }

    fn is_shared(&self) -> bool {
        self.before.or(self.after).is_some_and(|function| function.shared)
    }

    fn apply(&self, copies: &mut Copies) {
        match bytes(self.after) {
            Some(bytes) => copies.insert(self.module, bytes),
            None => copies.remove(&self.module),
        };
    }
}

fn bytes(function: Option<Function>) -> Option<i64> {
    function.map(|function| function.bytes as i64)
}

/// The size of each module's copy of a function.
type Copies = BTreeMap<usize, i64>;

/// What the linker does with each function.
#[derive(Clone)]
pub struct LinkModel {
    /// The functions of which several modules may have a copy.
    shared: HashMap<SymbolId, Copies>,
    /// Functions that the link discards.
    dead: HashSet<SymbolId>,
}

impl LinkModel {
    /// `linked` are the functions in the linked program. If it is stripped there are none, and all
    /// functions are taken to be live.
    pub fn new(snapshots: &[Snapshot], linked: &HashSet<SymbolId>) -> Self {
        let (mut shared, mut dead) = (HashMap::<_, Copies>::new(), HashSet::new());
        for (module, snapshot) in snapshots.iter().enumerate() {
            for (&id, function) in &snapshot.functions {
                if function.shared {
                    shared.entry(id).or_default().insert(module, function.bytes as i64);
                }
                if !linked.is_empty() && !linked.contains(&id) {
                    dead.insert(id);
                }
            }
        }
        Self { shared, dead }
    }

    /// Whether any module has a copy of a shared function.
    pub fn has_copy(&self, function: SymbolId) -> bool {
        self.shared.get(&function).is_some_and(|copies| !copies.is_empty())
    }

    /// Whether the linker keeps this module's copy of a function.
    pub fn keeps(&self, module: usize, function: SymbolId) -> bool {
        let first = self.shared.get(&function).and_then(|copies| copies.keys().next());
        !self.dead.contains(&function) && first.is_none_or(|&first| first == module)
    }

    /// The bytes that these changes would save.
    pub fn gain(&self, changes: &[Change]) -> i64 {
        let old_copies = |function| self.shared.get(&function).cloned().unwrap_or_default();
        let (mut gain, mut new_copies) = (0, HashMap::new());
        for change in changes.iter().filter(|change| !self.dead.contains(&change.function)) {
            let function = change.function;
            if change.is_shared() {
                change.apply(new_copies.entry(function).or_insert_with(|| old_copies(function)));
            } else {
                gain += bytes(change.before).unwrap_or(0) - bytes(change.after).unwrap_or(0);
            }
        }
        let first = |copies: &Copies| copies.values().next().copied().unwrap_or(0);
        for (function, new) in new_copies {
            gain += first(&old_copies(function)) - first(&new);
        }
        gain
    }

    /// Takes these changes as made.
    pub fn apply(&mut self, changes: &[Change]) {
        for change in changes.iter().filter(|change| change.is_shared()) {
            change.apply(self.shared.entry(change.function).or_default());
        }
    }
}
