//! Splits the difference in size between two rollouts among the decisions that caused it.
//!
//! A module has thousands of decisions and one size, so its size says little about any of them.
//! But two rollouts differ in few decisions, and each of those can only change a few functions.
//! Functions that such changes tie together form a component, and a decision is credited with the
//! difference in its component alone.

use std::collections::{BTreeMap, HashMap};

use petgraph::unionfind::UnionFind;
use rlopt_toolchain::symbol::SymbolId;

use crate::episode::Decision;

/// The bytes that each decision of two rollouts saved against the other rollout.
///
/// `cost(side, function)` is a function's cost in the first (0) or second (1) rollout's object.
/// A decision that both rollouts made gets nothing. Those in one component share its difference
/// equally.
pub fn savings(rollouts: [&[Decision]; 2], cost: impl Fn(usize, SymbolId) -> f64) -> [Vec<f32>; 2] {
    let differs = [unmatched(rollouts[0], rollouts[1]), unmatched(rollouts[1], rollouts[0])];
    let decisions_of = |side: usize| rollouts[side].iter().zip(differs[side].iter().copied());
    let all: Vec<(&Decision, bool)> = decisions_of(0).chain(decisions_of(1)).collect();
    let growth = |function| cost(0, function) - cost(1, function);
    let components = Components::find(&all, growth);

    let mut totals: HashMap<usize, Totals> = HashMap::new();
    for &function in components.indices.keys() {
        totals.entry(components.of(function)).or_default().growth += growth(function);
    }
    for (decision, differs) in all {
        if differs && !decision.forced {
            // The two sides of one choice count as one.
            totals.entry(components.of(decision.function)).or_default().choices += 0.5;
        }
    }

    [(0, -1.0), (1, 1.0)].map(|(side, sign)| {
        let saving = |(decision, differs): (&Decision, bool)| {
            // Where the guard refused, either choice would have had the same result.
            if !differs || decision.is_refused() {
                return 0.0;
            }
            let Totals { growth, choices } = totals[&components.of(decision.function)];
            (sign * growth / choices.max(1.0)) as f32
        };
        decisions_of(side).map(saving).collect()
    })
}

/// What adds up over one component.
#[derive(Clone, Copy, Default)]
struct Totals {
    /// How much larger its functions are in the first rollout than in the second.
    growth: f64,
    /// The number of choices that the rollouts made differently in them.
    choices: f64,
}

/// The functions that differ between two rollouts, grouped by the decisions that changed them.
struct Components {
    /// Each function's index in `sets`. It is ordered, so that sums come out the same every time.
    indices: BTreeMap<SymbolId, usize>,
    sets: UnionFind<usize>,
}

impl Components {
    /// `decisions` are those of both rollouts, each with whether the other rollout differs in it.
    fn find(decisions: &[(&Decision, bool)], growth: impl Fn(SymbolId) -> f64) -> Self {
        let mut components = Self { indices: BTreeMap::new(), sets: UnionFind::new_empty() };
        // A function differs if its own decisions do.
        for (decision, _) in decisions.iter().filter(|(_, differs)| *differs) {
            components.add(decision.function);
        }
        // So does one that has inlined a function that differs, and so on up the call graph.
        let mut has_grown = true;
        while has_grown {
            has_grown = false;
            for (decision, _) in decisions {
                if decision.applied != 0.0 && components.indices.contains_key(&decision.callee) {
                    has_grown |= components.join(decision.function, decision.callee);
                }
            }
        }
        // A callee may also have vanished in just one rollout, inlined into its last caller.
        for &(decision, differs) in decisions {
            if differs && growth(decision.callee) != 0.0 {
                components.join(decision.function, decision.callee);
            }
        }
        components
    }

    fn add(&mut self, function: SymbolId) -> usize {
        *self.indices.entry(function).or_insert_with(|| self.sets.new_set())
    }

    /// Puts two functions into one component, and returns whether they were apart.
    fn join(&mut self, a: SymbolId, b: SymbolId) -> bool {
        let (a, b) = (self.add(a), self.add(b));
        self.sets.union(a, b)
    }

    /// A number that stands for the component of a function that has been added.
    fn of(&self, function: SymbolId) -> usize {
        self.sets.find(self.indices[&function])
    }
}

/// Whether each of `ours` differs from its counterpart in `theirs`, or has none. Counterparts are
/// the n-th decisions about the same caller and callee.
fn unmatched(ours: &[Decision], theirs: &[Decision]) -> Vec<bool> {
    let mut their_actions: HashMap<_, Vec<f32>> = HashMap::new();
    for decision in theirs.iter().rev() {
        let pair = (decision.function, decision.callee);
        their_actions.entry(pair).or_default().push(decision.applied);
    }
    let mut differs = Vec::new();
    for decision in ours {
        let actions = their_actions.get_mut(&(decision.function, decision.callee));
        differs.push(actions.and_then(Vec::pop) != Some(decision.applied));
    }
    differs
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rollouts as `(caller, callee, action)` and as `(function, size)`.
    fn credit(decisions: [&[(u64, u64, u32)]; 2], sizes: [&[(u64, f64)]; 2]) -> [Vec<f32>; 2] {
        let decision = |&(caller, callee, action): &(u64, u64, u32)| Decision {
            callee,
            ..Decision::new(caller, action as f32)
        };
        let [a, b] = decisions.map(|list| list.iter().map(decision).collect::<Vec<_>>());
        savings([&a, &b], |side, id| {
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
    fn a_refused_choice_earns_nothing() {
        // Both policies chose to inline, and the rollout in which the guard refused is smaller.
        let inlined = Decision { callee: 2, ..Decision::new(1, 1.0) };
        let refused = Decision { applied: 0.0, ..inlined };
        let cost = |side: usize, function| if function == 1 { [50.0, 80.0][side] } else { 40.0 };
        assert_eq!(savings([&[refused], &[inlined]], cost), [vec![0.0], vec![-30.0]]);
    }

    #[test]
    fn choices_in_one_component_share_its_result() {
        let sites = |action| [1, 2, 3, 4].map(|caller| (caller, 7, action));
        let found = credit([&sites(1), &sites(0)], [&[], &[(7, 80.0)]]);
        assert_eq!(found, [vec![20.0; 4], vec![-20.0; 4]]);
    }
}
