//! Predicts what a change to some functions would do to the linked program, without linking.
//!
//! Of a function that modules share, the linker keeps the first copy. So a module that drops its
//! copy saves nothing while another has one, and a module that adds one then pays nothing. Of
//! functions that it has folded, it keeps one for each different code that they come to have.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rlopt_toolchain::size::{Function, ObjectSize};
use rlopt_toolchain::symbol::SymbolId;

use super::snapshot::Snapshot;

/// A function of a module that appears, vanishes or changes its code.
#[derive(Clone, Copy)]
pub struct Change {
    pub module: usize,
    pub function: SymbolId,
    pub before: Option<Function>,
    pub after: Option<Function>,
    /// Whether the code that is linked comes from another module.
    is_imported: bool,
}

impl Change {
    /// Every function that differs between two compilations of a module.
    pub fn between(module: usize, old: &Snapshot, new: &Snapshot) -> Vec<Self> {
        let added = new.functions.keys().filter(|id| !old.functions.contains_key(id));
        let mut changes = Vec::new();
        for &function in old.functions.keys().chain(added) {
            let before = old.functions.get(&function).copied();
            let after = new.functions.get(&function).copied();
            let is_imported = old.imported.contains(&function) || new.imported.contains(&function);
            if bytes(before) != bytes(after) {
                changes.push(Self { module, function, before, after, is_imported });
            }
        }
        changes
    }

    fn symbol(&self) -> Symbol {
        let is_shared = self.before.or(self.after).is_some_and(|function| function.shared);
        Symbol { name: self.function, module: (!is_shared).then_some(self.module) }
    }

    fn apply(&self, copies: &mut Copies) {
        match self.after {
            Some(function) => copies.insert(self.module, function),
            None => copies.remove(&self.module),
        };
    }
}

fn bytes(function: Option<Function>) -> Option<i64> {
    function.map(|function| function.bytes as i64)
}

/// A function as the linker sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Symbol {
    name: SymbolId,
    /// The module that it belongs to, unless several may have a copy.
    module: Option<usize>,
}

/// Each module's copy of a function.
type Copies = BTreeMap<usize, Function>;

/// What the linker does with each function.
#[derive(Clone)]
pub struct LinkModel {
    copies: HashMap<Symbol, Copies>,
    /// Functions that the link discards.
    dead: HashSet<SymbolId>,
    /// For a function that was folded, the first name of the result.
    folded_into: HashMap<SymbolId, SymbolId>,
    /// The functions that were folded, by that name.
    folded: HashMap<SymbolId, BTreeSet<Symbol>>,
}

impl LinkModel {
    /// If the linked `program` is stripped, all functions are taken to be live and apart.
    pub fn new(snapshots: &[Snapshot], program: &ObjectSize) -> Self {
        let mut folded_into: HashMap<SymbolId, SymbolId> = program.first_names().collect();
        let is_stripped = folded_into.is_empty();
        let (mut copies, mut dead) = (HashMap::<_, Copies>::new(), HashSet::new());
        let mut folded = HashMap::<_, BTreeSet<_>>::new();
        for (module, snapshot) in snapshots.iter().enumerate() {
            let own = snapshot.functions.iter().filter(|(id, _)| !snapshot.imported.contains(id));
            for (&name, &function) in own {
                let symbol = Symbol { name, module: (!function.shared).then_some(module) };
                copies.entry(symbol).or_default().insert(module, function);
                match folded_into.get(&name) {
                    Some(&first) => drop(folded.entry(first).or_default().insert(symbol)),
                    None => dead.extend((!is_stripped).then_some(name)),
                }
            }
        }
        folded.retain(|_, members| members.len() > 1);
        folded_into.retain(|_, first| folded.contains_key(first));
        Self { copies, dead, folded_into, folded }
    }

    fn shared_copies(&self, name: SymbolId) -> Option<&Copies> {
        self.copies.get(&Symbol { name, module: None })
    }

    /// Whether any module has a copy of a shared function.
    pub fn has_copy(&self, function: SymbolId) -> bool {
        self.shared_copies(function).is_some_and(|copies| !copies.is_empty())
    }

    pub fn is_dead(&self, function: SymbolId) -> bool {
        self.dead.contains(&function)
    }

    /// Whether the linker keeps this module's copy of a function.
    pub fn keeps(&self, module: usize, function: SymbolId) -> bool {
        let first = self.shared_copies(function).and_then(|copies| copies.keys().next());
        !self.is_dead(function) && first.is_none_or(|&first| first == module)
    }

    /// The bytes that these changes would save.
    pub fn gain(&self, changes: &[Change]) -> i64 {
        let old_copies = |symbol| self.copies.get(&symbol).cloned().unwrap_or_default();
        let (mut gain, mut changed) = (0, HashMap::new());
        for change in changes {
            // Of an import, this module only decides whether the program keeps it.
            if change.is_imported && change.before.is_some() != change.after.is_some() {
                gain += bytes(change.before).unwrap_or(0) - bytes(change.after).unwrap_or(0);
            } else if !change.is_imported && !self.is_dead(change.function) {
                let symbol = change.symbol();
                change.apply(changed.entry(symbol).or_insert_with(|| old_copies(symbol)));
            }
        }

        let mut groups = BTreeSet::new();
        for &symbol in changed.keys() {
            let twins = self.folded_into.get(&symbol.name).map(|first| &self.folded[first]);
            let twins = twins.filter(|twins| twins.contains(&symbol));
            groups.insert(twins.cloned().unwrap_or_else(|| BTreeSet::from([symbol])));
        }
        for group in groups {
            gain += bytes_after_folding(group.iter().filter_map(|it| self.copies.get(it)));
            let new = group.iter().filter_map(|it| changed.get(it).or(self.copies.get(it)));
            gain -= bytes_after_folding(new);
        }
        gain
    }

    /// Takes these changes as made.
    pub fn apply(&mut self, changes: &[Change]) {
        for change in changes.iter().filter(|change| !change.is_imported) {
            change.apply(self.copies.entry(change.symbol()).or_default());
        }
    }
}

/// The bytes of some functions that were twins, each of which is its first copy.
fn bytes_after_folding<'a>(functions: impl Iterator<Item = &'a Copies>) -> i64 {
    let mut seen = HashSet::new();
    let kept = functions.filter_map(|copies| copies.values().next());
    kept.filter(|it| it.has_exception_table || seen.insert(it.code)).map(|it| it.bytes as i64).sum()
}
