//! Plans trials: rollouts that follow a policy, except that they reverse some of its decisions.
//!
//! A module has hundreds of decisions, and a compilation is slow, so a trial must test many. But a
//! function's size tells what a reversal did only if no other one reached that function. The
//! policy's own rollout shows which functions each would reach, and a trial takes those that
//! keep out of each other's way.

use std::collections::{HashMap, HashSet};

use rlopt_toolchain::symbol::SymbolId;

use crate::episode::{Decision, Rollout};
use crate::objective::Sharing;

/// If a callee has no more sites than this, a policy may treat them all as it does the first, so
/// that the callee can be deleted.
const MAX_LINKED_SITES: usize = 3;
/// A reversal that would change more functions than this is not tried. That bounds the time.
const MAX_REACH: usize = 256;

/// For each of `count` trials, the steps of `baseline` that it reverses. A trial may be empty.
///
/// `wanted` holds steps, each with how much it is wanted. Those that reach many functions keep
/// others out of their trial, and so have to be wanted more.
pub fn plan(
    baseline: &Rollout,
    sharing: &Sharing,
    wanted: &[(usize, f64)],
    count: usize,
) -> Vec<Vec<usize>> {
    let calls = Calls::new(&baseline.episode.decisions);
    let mut reversals = Vec::new();
    for &(step, want) in wanted {
        let decision = &baseline.episode.decisions[step];
        let is_deleted = baseline.size.function(decision.callee).is_none();
        if !sharing.is_dead(decision.function)
            && calls.is_own_choice(decision)
            && let Some(changed) = calls.reach(decision, is_deleted)
        {
            let rank = want / (changed.len() as f64).sqrt();
            reversals.push((rank, step, decision.has_callee().then_some(decision.callee), changed));
        }
    }
    reversals.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut trials = vec![Trial::default(); count];
    for (_, step, callee, changed) in reversals {
        if let Some(trial) = trials.iter_mut().find(|trial| trial.admits(callee, &changed)) {
            trial.steps.push(step);
            trial.callees.extend(callee);
            trial.changed.extend(changed);
        }
    }
    trials.into_iter().map(|trial| trial.steps).collect()
}

#[derive(Clone, Default)]
struct Trial {
    steps: Vec<usize>,
    /// The callees at those steps, whose code must stay as it is.
    callees: HashSet<SymbolId>,
    /// The functions that reversing them may change.
    changed: HashSet<SymbolId>,
}

impl Trial {
    fn admits(&self, callee: Option<SymbolId>, changed: &HashSet<SymbolId>) -> bool {
        let is_free = |name| !self.callees.contains(name) && !self.changed.contains(name);
        callee.iter().chain(changed).all(is_free)
    }
}

/// Who calls whom in one rollout.
#[derive(Default)]
struct Calls {
    /// The caller at each site of a callee.
    callers: HashMap<SymbolId, Vec<SymbolId>>,
    /// The functions that change when one does: those that inline it, and its later twins.
    followers: HashMap<SymbolId, Vec<SymbolId>>,
    /// The first function of each set of twins. The others decide as it did.
    first_twins: HashMap<u64, SymbolId>,
}

impl Calls {
    fn new(decisions: &[Decision]) -> Self {
        let (mut calls, mut edges) = (Self::default(), HashSet::new());
        for &Decision { function, callee, twins: [twins, _], applied, .. } in decisions {
            calls.callers.entry(callee).or_default().push(function);
            let first = (twins != 0).then(|| *calls.first_twins.entry(twins).or_insert(function));
            for leader in [(applied != 0.0).then_some(callee), first].into_iter().flatten() {
                if leader != function && edges.insert((leader, function)) {
                    calls.followers.entry(leader).or_default().push(function);
                }
            }
        }
        calls
    }

    /// Whether the policy was asked, and got its way.
    fn is_own_choice(&self, decision: &Decision) -> bool {
        let first = self.first_twins.get(&decision.twins[0]);
        !decision.is_refused() && first.is_none_or(|&first| first == decision.function)
    }

    /// The functions that reversing a decision may change, unless there are too many.
    fn reach(&self, decision: &Decision, is_callee_deleted: bool) -> Option<HashSet<SymbolId>> {
        if !decision.has_callee() {
            return Some(HashSet::from([decision.function]));
        }
        let callers = &self.callers[&decision.callee];
        let are_sites_linked =
            callers.len() <= MAX_LINKED_SITES || (is_callee_deleted && decision.applied != 0.0);
        if are_sites_linked && callers.len() > MAX_REACH {
            return None;
        }
        let mut open = if are_sites_linked { callers.clone() } else { vec![decision.function] };
        let mut changed = HashSet::new();
        while let Some(function) = open.pop() {
            if changed.insert(function) {
                let followers = self.followers.get(&function).map_or(&[][..], Vec::as_slice);
                if changed.len() + followers.len() > MAX_REACH {
                    return None;
                }
                open.extend(followers);
            }
        }
        Some(changed)
    }
}

#[cfg(test)]
mod tests {
    use rlopt_toolchain::size::ObjectSize;

    use super::*;
    use crate::episode::Episode;

    /// Plans for sites that are given as `(caller, callee, action)`, of which the first are wanted most.
    fn trials(sites: &[(u64, u64, u8)], twins: &[u64]) -> Vec<Vec<usize>> {
        let decision = |&(caller, callee, action): &(u64, u64, u8)| Decision {
            callee,
            twins: [twins.contains(&caller).into(), 0],
            ..Decision::new(caller, action.into())
        };
        let episode =
            Episode { decisions: sites.iter().map(decision).collect(), ..Episode::default() };
        let wanted = Vec::from_iter((0..sites.len()).map(|step| (step, 0.1f64.powi(step as i32))));
        plan(&Rollout::new(episode, ObjectSize::default()), &Sharing::default(), &wanted, 2)
    }

    #[test]
    fn reversals_in_one_trial_reach_different_functions() {
        assert_eq!(trials(&[(1, 2, 0), (3, 4, 0), (1, 5, 0)], &[]), [vec![0, 1], vec![2]]);
        // A change in 1 reaches 3 only if 3 inlines it. Either way, 1 is the callee of a site.
        assert_eq!(trials(&[(1, 2, 0), (3, 4, 0), (3, 1, 1)], &[]), [[0], [1]]);
        assert_eq!(trials(&[(1, 2, 0), (3, 4, 0), (3, 1, 0)], &[]), [vec![0, 1], vec![2]]);
        // The other site of 2 may follow the first.
        assert_eq!(trials(&[(1, 2, 0), (3, 4, 0), (3, 2, 0)], &[]), [[0], [1]]);
    }

    #[test]
    fn decisions_about_no_call_only_keep_out_those_of_their_own_function() {
        assert_eq!(
            trials(&[(1, 0, 1), (2, 0, 1), (1, 0, 0), (3, 0, 0)], &[]),
            [vec![0, 1, 3], vec![2]]
        );
    }

    #[test]
    fn only_the_first_twin_is_tried() {
        assert_eq!(trials(&[(1, 2, 0), (3, 4, 0)], &[1, 3]), [vec![0], vec![]]);
    }
}
