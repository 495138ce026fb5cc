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

/// How two rollouts of a module differ.
pub struct Comparison<'a> {
    /// Each rollout's decisions, each with whether the other rollout differs in it.
    sides: [Vec<(&'a Decision, bool)>; 2],
    components: Components,
    /// How much larger each of their functions is in the first rollout than in the second.
    growth: Vec<(SymbolId, f64)>,
}

impl<'a> Comparison<'a> {
    /// `cost(side, function)` is a function's cost in the first (0) or second (1) rollout's object.
    pub fn new(rollouts: [&'a [Decision]; 2], cost: impl Fn(usize, SymbolId) -> f64) -> Self {
        let sides = [0, 1].map(|side| {
            let differs = unmatched(rollouts[side], rollouts[1 - side]);
            Vec::from_iter(rollouts[side].iter().zip(differs))
        });
        let vanishes = |function| (cost(0, function) == 0.0) != (cost(1, function) == 0.0);
        let components = Components::find(&sides.concat(), vanishes);
        let growth = components.indices.keys().map(|&it| (it, cost(0, it) - cost(1, it))).collect();
        Self { sides, components, growth }
    }

    /// The bytes that each decision of each rollout saved against the other rollout.
    ///
    /// A decision that both rollouts made gets nothing. Those in one component share its difference
    /// equally.
    pub fn savings(&self) -> [Vec<f32>; 2] {
        let mut totals = self.totals();
        for &(decision, differs) in self.sides.iter().flatten() {
            if differs && !decision.forced {
                // The two sides of one choice count as one.
                totals.entry(self.components.of(decision.function)).or_default().choices += 0.5;
            }
        }
        [(0, -1.0), (1, 1.0)].map(|(side, sign)| {
            let saving = |&(decision, differs): &(&Decision, bool)| {
                // Where the guard refused, either choice would have had the same result.
                if !differs || decision.is_refused() {
                    return 0.0;
                }
                let Totals { growth, choices } = totals[&self.components.of(decision.function)];
                (sign * growth / choices.max(1.0)) as f32
            };
            self.sides[side].iter().map(saving).collect()
        })
    }

    /// The bytes that the second rollout saved by reversing each of these steps of the first.
    ///
    /// All other differences followed from those, so a reversal gets its whole component. If two
    /// meet in one, neither gets anything.
    pub fn savings_of_reversals(mut self, steps: &[usize]) -> Vec<f32> {
        let reversed = steps.iter().map(|&step| self.sides[0][step]);
        let reversed = Vec::from_iter(reversed.map(|(it, differs)| differs.then_some(it)));
        // The policy may have followed a reversal at the callee's other sites.
        let calls = reversed.iter().flatten().filter(|it| it.has_callee());
        let leaders: HashMap<_, _> = calls.map(|it| (it.callee, it.function)).collect();
        for &(decision, differs) in self.sides.iter().flatten() {
            if let Some(&leader) = leaders.get(&decision.callee)
                && differs
                && decision.applied != 0.0
            {
                self.components.join(leader, decision.function);
            }
        }

        let mut totals = self.totals();
        for decision in reversed.iter().flatten() {
            totals.entry(self.components.of(decision.function)).or_default().choices += 1.0;
        }
        let saving = |decision: Option<&Decision>| {
            let Totals { growth, choices } = totals[&self.components.of(decision?.function)];
            (choices == 1.0).then_some(growth as f32)
        };
        reversed.into_iter().map(|decision| saving(decision).unwrap_or(0.0)).collect()
    }

    /// Each component's growth, with no choices counted yet.
    fn totals(&self) -> HashMap<usize, Totals> {
        let mut totals = HashMap::<usize, Totals>::new();
        for &(function, growth) in &self.growth {
            totals.entry(self.components.of(function)).or_default().growth += growth;
        }
        totals
    }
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
    fn find(decisions: &[(&Decision, bool)], vanishes: impl Fn(SymbolId) -> bool) -> Self {
        let mut components = Self { indices: BTreeMap::new(), sets: UnionFind::new_empty() };
        // A function differs if its own decisions do.
        let mut first_twins = HashMap::new();
        for (decision, _) in decisions.iter().filter(|(_, differs)| *differs) {
            components.add(decision.function);
            // Twins decide as the first of them did.
            let [twins, _] = decision.twins;
            if twins != 0 {
                let first = *first_twins.entry(twins).or_insert(decision.function);
                components.join(first, decision.function);
            }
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
            if differs && vanishes(decision.callee) {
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

    fn decision(&(caller, callee, action): &(u64, u64, u32)) -> Decision {
        Decision { callee, ..Decision::new(caller, action as f32) }
    }

    /// Rollouts as `(caller, callee, action)` and as `(function, size)`.
    fn credit(decisions: [&[(u64, u64, u32)]; 2], sizes: [&[(u64, f64)]; 2]) -> [Vec<f32>; 2] {
        let [a, b] = decisions.map(|list| list.iter().map(decision).collect::<Vec<_>>());
        Comparison::new([&a, &b], cost_in(sizes)).savings()
    }

    fn cost_in(sizes: [&[(u64, f64)]; 2]) -> impl Fn(usize, u64) -> f64 {
        move |side, id| sizes[side].iter().find(|size| size.0 == id).map_or(0.0, |size| size.1)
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
        let found = Comparison::new([&[refused], &[inlined]], cost).savings();
        assert_eq!(found, [vec![0.0], vec![-30.0]]);
    }

    #[test]
    fn choices_in_one_component_share_its_result() {
        let sites = |action| [1, 2, 3, 4].map(|caller| (caller, 7, action));
        let found = credit([&sites(1), &sites(0)], [&[], &[(7, 80.0)]]);
        assert_eq!(found, [vec![20.0; 4], vec![-20.0; 4]]);
    }

    #[test]
    fn a_reversal_gets_all_that_follows_from_it_unless_it_meets_another() {
        // Inlining 7 into 1 brings a call of 3 along, and the policy then inlines 7 into 2 too.
        let baseline = [(3, 4, 0), (1, 7, 0), (2, 7, 0), (5, 6, 0), (5, 8, 0), (9, 8, 0)];
        let trial = [(3, 4, 1), (1, 7, 1), (1, 3, 0), (2, 7, 1), (5, 6, 1), (5, 8, 1), (9, 8, 0)];
        let (baseline, trial) = (baseline.each_ref().map(decision), trial.each_ref().map(decision));
        let cost = cost_in([
            &[(1, 10.0), (2, 10.0), (3, 20.0), (5, 10.0), (7, 50.0)],
            &[(1, 30.0), (2, 30.0), (3, 25.0), (5, 90.0)],
        ]);
        let found =
            Comparison::new([&baseline, &trial], cost).savings_of_reversals(&[0, 1, 3, 4, 5]);
        assert_eq!(found, [-5.0, 10.0, 0.0, 0.0, 0.0]);
    }

    #[test]
    fn the_first_twin_answers_for_all() {
        let twins = |action| {
            [1, 2]
                .map(|caller| Decision { twins: [5, 0], ..decision(&(caller, caller + 6, action)) })
        };
        let (kept, inlined) = (twins(0), twins(1));
        let cost = cost_in([&[(1, 10.0), (2, 10.0)], &[(1, 30.0), (2, 30.0)]]);
        assert_eq!(Comparison::new([&kept, &inlined], cost).savings_of_reversals(&[0]), [-40.0]);
    }
}
