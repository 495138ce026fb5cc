//! What a change to some functions would do to the linked program.
//!
//! Of a function that modules share, the linker keeps the first copy. So a module that drops its
//! copy saves nothing while another has one, and a module that adds one then pays nothing.

use std::collections::{BTreeMap, HashMap, HashSet};

use rlopt_rollout::episode::SymbolId;
use rlopt_rollout::size::Function;

use super::unit::Unit;

/// A function of a module that appears, vanishes or changes its size.
#[derive(Clone, Copy)]
pub struct Change {
    pub module: usize,
    pub function: SymbolId,
    pub before: Option<Function>,
    pub after: Option<Function>,
}

impl Change {
    pub fn between(module: usize, old: &Unit, new: &Unit) -> Vec<Self> {
        let added = new.functions.keys().filter(|id| !old.functions.contains_key(id));
        let change = |&function| {
            let [before, after] = [old, new].map(|unit| unit.functions.get(&function).copied());
            (bytes(before) != bytes(after)).then_some(Self { module, function, before, after })
        };
        old.functions.keys().chain(added).filter_map(change).collect()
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

#[derive(Clone)]
pub struct Ledger {
    shared: HashMap<SymbolId, Copies>,
    /// Functions that the link discards.
    dead: HashSet<SymbolId>,
}

impl Ledger {
    /// `linked` are the functions in the program; none if it is stripped.
    pub fn new(units: &[Unit], linked: &HashSet<SymbolId>) -> Self {
        let (mut shared, mut dead) = (HashMap::<_, Copies>::new(), HashSet::new());
        for (module, unit) in units.iter().enumerate() {
            for (&id, function) in &unit.functions {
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
    pub fn has(&self, function: SymbolId) -> bool {
        self.shared.get(&function).is_some_and(|copies| !copies.is_empty())
    }

    /// Whether the program gets this function, which the module has, from that module.
    pub fn keeps(&self, module: usize, function: SymbolId) -> bool {
        let first = self.shared.get(&function).and_then(|copies| copies.keys().next());
        !self.dead.contains(&function) && first.is_none_or(|&first| first == module)
    }

    /// The bytes that these changes would save.
    pub fn gain(&self, changes: &[Change]) -> i64 {
        let (mut gain, mut touched) = (0, HashMap::new());
        let old = |function| self.shared.get(&function).cloned().unwrap_or_default();
        for change in changes.iter().filter(|change| !self.dead.contains(&change.function)) {
            if change.is_shared() {
                change
                    .apply(touched.entry(change.function).or_insert_with(|| old(change.function)));
            } else {
                gain += bytes(change.before).unwrap_or(0) - bytes(change.after).unwrap_or(0);
            }
        }
        let first = |copies: &Copies| copies.values().next().copied().unwrap_or(0);
        gain + touched.iter().map(|(&id, new)| first(&old(id)) - first(new)).sum::<i64>()
    }

    pub fn apply(&mut self, changes: &[Change]) {
        for change in changes.iter().filter(|change| change.is_shared()) {
            change.apply(self.shared.entry(change.function).or_default());
        }
    }
}
