//! Splits the difference in size between two rollouts among the decisions that caused it.
//!
//! A module has thousands of decisions and one size, so its size says little about any of them.
//! But two rollouts differ in few decisions, and each of those can only change a few functions.
//! Functions that such changes tie together form a component, and a decision is credited with the
//! difference in its component alone.

use std::collections::HashMap;

use crate::episode::{Decision, SymbolId};
use crate::sets::DisjointSets;

/// The bytes that each decision of two rollouts saved against the other rollout.
///
/// `cost(side, function)` is a function's cost in the first (0) or second (1) rollout's object.
/// A decision that both rollouts made gets nothing. Those in one component share its
/// difference equally.
pub fn by_component(
    rollouts: [&[Decision]; 2],
    cost: impl Fn(usize, SymbolId) -> f64,
) -> [Vec<f32>; 2] {
    let differs = [unmatched(rollouts[0], rollouts[1]), unmatched(rollouts[1], rollouts[0])];
    let decisions = |side: usize| rollouts[side].iter().zip(differs[side].iter().copied());
    let change = |function| cost(0, function) - cost(1, function);

    // A caller's body differs if its decisions do, or if it took in a body that differs.
    let mut changed = DisjointSets::default();
    let both = || decisions(0).chain(decisions(1));
    both()
        .filter(|(_, differs)| *differs)
        .for_each(|(decision, _)| _ = changed.root(decision.caller));
    loop {
        let mut settled = true;
        for (decision, _) in both().filter(|(decision, _)| decision.action != 0.0) {
            if changed.contains(decision.callee) {
                settled &= !changed.join(decision.caller, decision.callee);
            }
        }
        if settled {
            break;
        }
    }
    // A callee may also have vanished in just one rollout, inlined into its last caller.
    for (decision, differs) in both() {
        if differs && change(decision.callee) != 0.0 {
            changed.join(decision.caller, decision.callee);
        }
    }

    let mut totals: HashMap<SymbolId, (f64, f64)> = HashMap::new();
    for function in changed.members() {
        totals.entry(changed.root(function)).or_default().0 += change(function);
    }
    for (decision, _) in both().filter(|(decision, differs)| *differs && !decision.forced) {
        // The two sides of one choice count as one.
        totals.entry(changed.root(decision.caller)).or_default().1 += 0.5;
    }
    [(0, -1.0), (1, 1.0)].map(|(side, sign)| {
        let mut credit = |caller| {
            let (growth, choices) = totals[&changed.root(caller)];
            (sign * growth / choices.max(1.0)) as f32
        };
        decisions(side)
            .map(|(decision, differs)| if differs { credit(decision.caller) } else { 0.0 })
            .collect()
    })
}

/// Whether each of `ours` lacks a twin: the same action at the same turn of its caller and callee.
fn unmatched(ours: &[Decision], theirs: &[Decision]) -> Vec<bool> {
    let mut actions: HashMap<_, Vec<f32>> = HashMap::new();
    for decision in theirs.iter().rev() {
        actions.entry((decision.caller, decision.callee)).or_default().push(decision.action);
    }
    let mut twin =
        |decision: &Decision| actions.get_mut(&(decision.caller, decision.callee))?.pop();
    ours.iter().map(|decision| twin(decision) != Some(decision.action)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rollouts as `(caller, callee, action)` and as `(function, size)`.
    fn credit(decisions: [&[(u64, u64, u32)]; 2], sizes: [&[(u64, f64)]; 2]) -> [Vec<f32>; 2] {
        let decision = |&(caller, callee, action): &(u64, u64, u32)| Decision {
            caller,
            callee,
            action: action as f32,
            forced: false,
        };
        let [a, b] = decisions.map(|list| list.iter().map(decision).collect::<Vec<_>>());
        by_component([&a, &b], |side, id| {
            sizes[side].iter().find(|size| size.0 == id).map_or(0.0, |size| size.1)
        })
    }

    #[test]
    fn unrelated_decisions_keep_their_own_results() {
        // Inlining 2 deletes it and saves 30. Inlining 4 leaves it, and costs 25.
        let found = credit(
            [&[(1, 2, 1), (3, 4, 1), (5, 4, 0)], &[(1, 2, 0), (3, 4, 0), (5, 4, 0)]],
            [&[(1, 120.0), (3, 75.0), (4, 40.0)], &[(1, 100.0), (2, 50.0), (3, 50.0), (4, 40.0)]],
        );
        assert_eq!(found, [vec![30.0, -25.0, 0.0], vec![-30.0, 25.0, 0.0]]);
    }

    #[test]
    fn a_change_is_followed_into_every_function_that_inlines_it() {
        // 2 vanishes into 1 and 9, taking its copy of 3 along, or not.
        let found = credit(
            [&[(2, 3, 1), (1, 2, 1), (9, 2, 1)], &[(2, 3, 0), (1, 2, 1), (9, 2, 1)]],
            [&[(1, 60.0), (9, 70.0), (3, 20.0)], &[(1, 50.0), (9, 60.0), (3, 20.0)]],
        );
        assert_eq!(found, [vec![-20.0, 0.0, 0.0], vec![20.0, 0.0, 0.0]]);
    }

    #[test]
    fn choices_in_one_component_share_its_result() {
        let sites = |action| [1, 2, 3, 4].map(|caller| (caller, 7, action));
        let found = credit([&sites(1), &sites(0)], [&[], &[(7, 80.0)]]);
        assert_eq!(found, [vec![20.0; 4], vec![-20.0; 4]]);
    }
}
