//! Tells apart the results of the moves that were compiled together, and picks the winners.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use petgraph::unionfind::UnionFind;
use rlopt_toolchain::symbol::SymbolId;

use super::link_model::{Change, LinkModel};
use super::moves::{Footprint, Move};
use super::planner::Planner;
use super::snapshot::Snapshot;

/// One move and what it changed; or several moves, if they changed something only together.
#[derive(Default)]
pub struct Outcome<'a> {
    pub moves: Vec<&'a Move>,
    changes: Vec<Change>,
}

impl Outcome<'_> {
    pub fn modules(&self) -> impl Iterator<Item = usize> {
        self.moves.iter().flat_map(|tried| tried.modules())
    }

    /// The functions that it removes, each with its module.
    fn removed(&self) -> impl Iterator<Item = (usize, SymbolId)> {
        let removed = self.changes.iter().filter(|change| change.after.is_none());
        removed.map(|change| (change.module, change.function))
    }
}

/// For each function of one module, the moves that changed it, by their indices in the trial.
type Causes = HashMap<SymbolId, BTreeSet<usize>>;

/// Splits the difference between the `old` modules and a trial's `new` ones among its moves. A move
/// with a module that failed to compile has no outcome.
pub fn outcomes<'a>(
    trial: &[&'a Move],
    old: &[Snapshot],
    new: &BTreeMap<usize, Snapshot>,
) -> Vec<Outcome<'a>> {
    let mut groups = UnionFind::new(trial.len());
    let mut attributed = Vec::new();
    for (&module, snapshot) in new {
        let changes = Change::between(module, &old[module], snapshot);
        let mut causes = direct_causes(trial, module);
        add_indirect_causes(&changes, &old[module], snapshot, &mut causes);
        for change in changes {
            let moves = Vec::from_iter(causes.get(&change.function).into_iter().flatten().copied());
            // It takes all of a function's callers to make it vanish, so their moves go together.
            if change.after.is_none() {
                for pair in moves.windows(2) {
                    groups.union(pair[0], pair[1]);
                }
            }
            // But any one caller makes it appear, so each of them bears the whole cost.
            let count = if change.before.is_none() { moves.len() } else { 1 };
            attributed.extend(moves.into_iter().take(count).map(|index| (index, change)));
        }
    }

    let mut outcomes = BTreeMap::<usize, Outcome>::new();
    for (index, &tried) in trial.iter().enumerate() {
        outcomes.entry(groups.find(index)).or_default().moves.push(tried);
    }
    let mut seen = BTreeSet::new();
    for (index, change) in attributed {
        let group = groups.find(index);
        if seen.insert((group, change.module, change.function)) {
            outcomes.entry(group).or_default().changes.push(change);
        }
    }
    let has_compiled =
        |outcome: &Outcome| outcome.modules().all(|module| new.contains_key(&module));
    outcomes.into_values().filter(has_compiled).collect()
}

/// The functions that each move set out to change. No two moves of a trial share one.
fn direct_causes(trial: &[&Move], module: usize) -> Causes {
    let mut causes = Causes::new();
    for (index, tried) in trial.iter().enumerate() {
        for part in tried.parts.iter().filter(|part| part.module == module) {
            causes.extend(part.writes.iter().map(|&function| (function, BTreeSet::from([index]))));
        }
    }
    causes
}

/// A function can change though no move set out to change it. It then gets the causes of its
/// neighbours in the call graph: of the callers that now call it more or less often, and failing
/// those, of any neighbour that changed.
fn add_indirect_causes(changes: &[Change], old: &Snapshot, new: &Snapshot, causes: &mut Causes) {
    let changed: BTreeSet<SymbolId> = changes.iter().map(|change| change.function).collect();
    let mut added_calls = BTreeMap::<_, i64>::new();
    let mut neighbours = BTreeSet::new();
    for (snapshot, sign) in [(old, -1), (new, 1)] {
        for site in snapshot.sites.iter().filter(|site| !site.inlined) {
            *added_calls.entry((site.callee, site.caller)).or_default() += sign;
            neighbours.extend([(site.callee, site.caller), (site.caller, site.callee)]);
        }
    }
    added_calls.retain(|_, count| *count != 0);
    neighbours.retain(|(_, neighbour)| changed.contains(neighbour));
    spread_causes(&changed, &added_calls.into_keys().collect(), causes);
    spread_causes(&changed, &neighbours, causes);
}

/// Gives each changed function without a cause the causes of the functions that its `edges` lead to,
/// until nothing more can be explained.
fn spread_causes(
    changed: &BTreeSet<SymbolId>,
    edges: &BTreeSet<(SymbolId, SymbolId)>,
    causes: &mut Causes,
) {
    loop {
        let explained = causes.len();
        for &function in changed {
            if causes.contains_key(&function) {
                continue;
            }
            let mut found = BTreeSet::new();
            for (_, other) in edges.range((function, 0)..=(function, SymbolId::MAX)) {
                found.extend(causes.get(other).into_iter().flatten());
            }
            if !found.is_empty() {
                causes.insert(function, found);
            }
        }
        if causes.len() == explained {
            return;
        }
    }
}

/// The outcomes that gain and are independent of each other, the best first. The planner learns
/// from all of them.
pub fn winners<'a>(
    mut outcomes: Vec<Outcome<'a>>,
    mut link_model: LinkModel,
    planner: &mut Planner,
) -> Vec<Outcome<'a>> {
    outcomes.sort_by_cached_key(|outcome| Reverse(link_model.gain(&outcome.changes)));
    let (mut taken, mut winners) = (Footprint::default(), Vec::new());
    for outcome in outcomes {
        // An earlier winner may have paid for a shared function already, or have dropped it.
        let gain = link_model.gain(&outcome.changes);
        let is_independent = outcome.moves.iter().all(|tried| taken.admits(tried))
            && outcome.removed().all(|(module, function)| taken.is_free(module, function));
        for tried in &outcome.moves {
            planner.learn(tried, gain / outcome.moves.len() as i64, gain > 0 && !is_independent);
        }
        if gain > 0 && is_independent {
            link_model.apply(&outcome.changes);
            for tried in &outcome.moves {
                taken.add(tried);
            }
            for (module, function) in outcome.removed() {
                taken.write(module, function);
            }
            winners.push(outcome);
        }
    }
    winners
}
