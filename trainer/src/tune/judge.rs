//! Tells apart the results of the moves that were compiled together, and picks the winners.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use rlopt_rollout::episode::SymbolId;
use rlopt_rollout::sets::DisjointSets;

use super::ledger::{Change, Ledger};
use super::moves::{Footprint, Move};
use super::plan::Planner;
use super::unit::Unit;

/// One move and what it changed; or several, if they changed something only together.
#[derive(Default)]
pub struct Outcome<'a> {
    moves: Vec<&'a Move>,
    changes: Vec<Change>,
}

/// `new` are the trial's modules. A move with a module that is not there has no outcome.
pub fn outcomes<'a>(
    trial: &[&'a Move],
    old: &[Unit],
    new: &BTreeMap<usize, Unit>,
) -> Vec<Outcome<'a>> {
    let (mut together, mut charges) = (DisjointSets::default(), Vec::new());
    for (&module, unit) in new {
        let changes = Change::between(module, &old[module], unit);
        let mut owners = HashMap::new();
        for (index, tried) in trial.iter().enumerate() {
            let parts = tried.parts.iter().filter(|part| part.module == module);
            owners.extend(
                parts.flat_map(|part| &part.writes).map(|&id| (id, BTreeSet::from([index]))),
            );
        }
        adopt(&changes, [&old[module], unit], &mut owners);
        for change in changes {
            let owners =
                Vec::from_iter(owners.get(&change.function).into_iter().flatten().copied());
            // Any one caller makes a function appear, but it takes all of them to make it vanish.
            if change.after.is_none() {
                owners.windows(2).for_each(|pair| _ = together.join(pair[0], pair[1]));
            }
            let payers = if change.before.is_none() { owners.len() } else { 1 };
            charges.extend(owners.into_iter().take(payers).map(|index| (index, change)));
        }
    }

    let mut outcomes = BTreeMap::<usize, Outcome>::new();
    for (index, &tried) in trial.iter().enumerate() {
        outcomes.entry(together.root(index)).or_default().moves.push(tried);
    }
    let mut charged = BTreeSet::new();
    for (index, change) in charges {
        let root = together.root(index);
        if charged.insert((root, change.module, change.function)) {
            outcomes.entry(root).or_default().changes.push(change);
        }
    }
    let is_complete = |outcome: &Outcome| outcome.modules().all(|module| new.contains_key(&module));
    outcomes.into_values().filter(is_complete).collect()
}

/// Gives each changed function that no move wrote to the moves of its neighbours in the call graph:
/// first those of the callers that now call it more or less often, and else those of any.
fn adopt(changes: &[Change], units: [&Unit; 2], owners: &mut HashMap<SymbolId, BTreeSet<usize>>) {
    let orphans: BTreeSet<_> = changes
        .iter()
        .map(|change| change.function)
        .filter(|id| !owners.contains_key(id))
        .collect();
    let (mut calls, mut neighbours) = (BTreeMap::<_, i64>::new(), BTreeSet::new());
    for (unit, sign) in units.into_iter().zip([-1, 1]) {
        for site in unit.sites.iter().filter(|site| !site.inlined) {
            *calls.entry((site.callee, site.caller)).or_default() += sign;
            neighbours.extend([(site.callee, site.caller), (site.caller, site.callee)]);
        }
    }
    let is_changed: BTreeSet<_> = changes.iter().map(|change| change.function).collect();
    neighbours.retain(|(_, neighbour)| is_changed.contains(neighbour));
    let callers = calls.into_iter().filter(|(_, more)| *more != 0).map(|(pair, _)| pair).collect();
    for links in [callers, neighbours] {
        loop {
            let known = owners.len();
            for &orphan in &orphans {
                let linked = links.range((orphan, 0)..=(orphan, SymbolId::MAX));
                let found: BTreeSet<usize> =
                    linked.filter_map(|(_, other)| owners.get(other)).flatten().copied().collect();
                if !found.is_empty() {
                    owners.entry(orphan).or_insert(found);
                }
            }
            if owners.len() == known {
                break;
            }
        }
    }
}

impl<'a> Outcome<'a> {
    pub fn moves(&self) -> &[&'a Move] {
        &self.moves
    }

    pub fn modules(&self) -> impl Iterator<Item = usize> {
        self.moves.iter().flat_map(|tried| &tried.parts).map(|part| part.module)
    }

    fn vanished(&self) -> impl Iterator<Item = (usize, SymbolId)> {
        let gone = self.changes.iter().filter(|change| change.after.is_none());
        gone.map(|change| (change.module, change.function))
    }
}

/// The outcomes that gain and are independent, the best first. The planner learns from all.
pub fn winners<'a>(
    mut outcomes: Vec<Outcome<'a>>,
    mut ledger: Ledger,
    planner: &mut Planner,
) -> Vec<Outcome<'a>> {
    outcomes.sort_by_cached_key(|outcome| Reverse(ledger.gain(&outcome.changes)));
    let (mut taken, mut winners) = (Footprint::default(), Vec::new());
    for outcome in outcomes {
        // An earlier winner may have paid for a shared function already, or have dropped it.
        let gain = ledger.gain(&outcome.changes);
        let fits = outcome.moves.iter().all(|tried| taken.admits(tried))
            && outcome.vanished().all(|(module, function)| taken.is_free(module, function));
        let share = gain / outcome.moves.len() as i64;
        outcome.moves.iter().for_each(|tried| planner.learn(tried, share, gain > 0 && !fits));
        if gain > 0 && fits {
            ledger.apply(&outcome.changes);
            outcome.moves.iter().for_each(|tried| taken.add(tried));
            outcome.vanished().for_each(|(module, function)| taken.write(module, function));
            winners.push(outcome);
        }
    }
    winners
}
