//! Finds out from all modules of a program what its linker will share, fold and collect.

use std::collections::{BTreeSet, HashMap, HashSet};

use rlopt_toolchain::size::ObjectSize;
use rlopt_toolchain::symbol::{SymbolId, symbol_id};

use super::Sharing;
use crate::episode::Rollout;

/// What a link does, as far as it is known.
#[derive(Clone, Copy, Default)]
pub struct Linker<'a> {
    /// Whether it keeps one of the modules' copies of an inline function. Under LTO, that has been
    /// settled before the inliner runs.
    pub picks_copies: bool,
    /// Whether it folds functions that have the same code.
    pub folds_code: bool,
    /// What it made of all the modules. Without that, every function is taken to be live.
    pub program: Option<&'a ObjectSize>,
}

/// The functions of a program's modules, and the calls between them.
#[derive(Clone, Default)]
pub struct Linkage {
    modules: Vec<ModuleFacts>,
    /// The id that each function shares with its twins.
    twins: HashMap<SymbolId, u64>,
    /// What some module needs from another.
    needed: HashSet<SymbolId>,
}

#[derive(Clone)]
struct ModuleFacts {
    /// Each caller and callee that the inliner has asked about.
    calls: BTreeSet<(SymbolId, SymbolId)>,
    /// The functions in its object, each with whether other modules may have a copy.
    defined: HashMap<SymbolId, bool>,
}

impl Linkage {
    /// Adds a module.
    pub fn add(&mut self, Rollout { episode, size }: &Rollout) {
        let mut calls = BTreeSet::new();
        for decision in &episode.decisions {
            calls.insert((decision.function, decision.callee));
            let known = [decision.function, decision.callee].into_iter().zip(decision.twins);
            self.twins.extend(known.filter(|&(_, id)| id != 0));
        }
        let is_shared = |name| size.function(name).is_some_and(|function| function.shared);
        let defined = size.names().map(|name| (name, is_shared(name))).collect();
        self.modules.push(ModuleFacts { calls, defined });
        self.needed.extend(size.interface());
    }

    /// What follows for the cost of each function.
    pub fn sharing(&self, linker: Linker) -> Sharing {
        let mut sharing = Sharing::default();
        // A stripped program does not tell what it has.
        if let Some(program) = linker.program.filter(|it| it.names().next().is_some()) {
            sharing.dead = self.dead(program);
            sharing.collectable = self.collectable(program);
        }
        if linker.picks_copies {
            sharing.modules = self.copies(&sharing.dead);
        }
        if linker.folds_code {
            sharing.twins = self.twin_counts(&sharing.dead);
        }
        sharing
    }

    /// The functions that the linker would drop if their own module had no call of them left. None
    /// are found if `program` shows that its link collects no garbage.
    pub fn collectable(&self, program: &ObjectSize) -> HashSet<SymbolId> {
        let mut defined = self.modules.iter().flat_map(|module| module.defined.keys());
        if defined.all(|&name| program.function(name).is_some()) {
            return HashSet::new();
        }
        let exported: HashSet<_> =
            program.interface().iter().copied().chain([symbol_id(b"main")]).collect();
        let mut found = HashSet::new();
        for ModuleFacts { calls, defined } in &self.modules {
            let callees = calls.iter().map(|&(_, callee)| callee);
            found.extend(callees.filter(|callee| defined.get(callee) == Some(&false)));
        }
        found.retain(|name| !self.needed.contains(name) && !exported.contains(name));
        found
    }

    /// A function that `program` lacks is alive all the same if it was inlined into one that it has.
    fn dead(&self, program: &ObjectSize) -> HashSet<SymbolId> {
        let mut callees = HashMap::<SymbolId, Vec<SymbolId>>::new();
        let mut dead = HashSet::new();
        for module in &self.modules {
            dead.extend(module.defined.keys());
            for &(caller, callee) in &module.calls {
                callees.entry(caller).or_default().push(callee);
                dead.extend([caller, callee]);
            }
        }
        let mut live: Vec<SymbolId> = program.names().collect();
        while let Some(function) = live.pop() {
            if dead.remove(&function) {
                live.extend(callees.get(&function).into_iter().flatten());
            }
        }
        dead
    }

    /// For each function, the modules that use it and those that keep a copy. A module does not
    /// count if only its dead code calls the function.
    fn copies(&self, dead: &HashSet<SymbolId>) -> HashMap<SymbolId, [u32; 2]> {
        let mut counts = HashMap::<SymbolId, [u32; 2]>::new();
        for ModuleFacts { calls, defined } in &self.modules {
            let mut is_used: HashMap<SymbolId, bool> = HashMap::new();
            for (caller, callee) in calls {
                *is_used.entry(*callee).or_default() |= !dead.contains(caller);
            }
            for &name in defined.keys() {
                is_used.entry(name).or_insert(true);
            }
            for (name, _) in is_used.into_iter().filter(|&(_, is_used)| is_used) {
                let [users, keepers] = counts.entry(name).or_default();
                *users += 1;
                *keepers += u32::from(defined.contains_key(&name));
            }
        }
        counts.retain(|_, [users, _]| *users > 1);
        counts
    }

    fn twin_counts(&self, dead: &HashSet<SymbolId>) -> HashMap<SymbolId, u32> {
        let live = || self.twins.iter().filter(|(name, _)| !dead.contains(name));
        let mut counts = HashMap::<u64, u32>::new();
        for (_, &id) in live() {
            *counts.entry(id).or_default() += 1;
        }
        live().map(|(&name, id)| (name, counts[id])).filter(|&(_, count)| count > 1).collect()
    }
}
