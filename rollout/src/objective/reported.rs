//! The cost that the user's own host reports.

use std::collections::HashMap;

use super::{Objective, Sharing};
use crate::episode::{Decision, Episode, Rollout};

/// Judges a module by the last line of its log.
pub struct ReportedCost {
    /// Whether equal decisions may differ in their costs.
    pub is_noisy: bool,
}

impl Objective for ReportedCost {
    fn cost(&self, rollout: &Rollout, _: &Sharing) -> f64 {
        rollout.episode.reported_cost
    }

    /// A decision's credit is the mean of what it saved against each of the other rollouts.
    fn credit(&self, rollouts: &[Rollout], _: &Sharing) -> Vec<Vec<f32>> {
        let others = rollouts.len().saturating_sub(1) as f64;
        let mut all = Vec::new();
        for (index, Rollout { episode, .. }) in rollouts.iter().enumerate() {
            let mut credit = vec![0.0; episode.decisions.len()];
            for (_, other) in rollouts.iter().enumerate().filter(|(other, _)| *other != index) {
                for (sum, saved) in credit.iter_mut().zip(self.savings(episode, &other.episode)) {
                    *sum += (saved / others) as f32;
                }
            }
            all.push(credit);
        }
        all
    }

    fn describe(&self, percent: f64, _: &str) -> String {
        format!("cost {percent:+.2}% against the heuristic")
    }
}

impl ReportedCost {
    /// What each decision of `ours` saved against `theirs`.
    ///
    /// One that is the same in both saved nothing. Any other saved the difference in its own cost, if
    /// the host has logged that. It is also credited with the rest of the difference in the totals,
    /// which is what the changed decisions did to all others.
    fn savings(&self, ours: &Episode, theirs: &Episode) -> Vec<f64> {
        let pairs = Vec::from_iter(ours.decisions.iter().zip(counterparts(ours, theirs)));
        // If the same action has another cost, earlier decisions have caused that, or noise has.
        let is_disturbed = |decision: &Decision, other: &Decision| {
            !self.is_noisy && decision.applied == other.applied && decision.cost != other.cost
        };
        let has_side_effects = pairs
            .iter()
            .any(|&(decision, other)| other.is_some_and(|it| is_disturbed(decision, it)));

        let (mut rest, mut own_savings) = (theirs.reported_cost - ours.reported_cost, Vec::new());
        for (decision, other) in pairs {
            let alike = other.filter(|other| other.function == decision.function);
            // Where decisions change later costs, only the same situation shows what an action costs.
            let comparable = if has_side_effects { alike } else { other };
            let comparable = comparable.filter(|other| !is_disturbed(decision, other));
            let saved =
                comparable.and_then(|other| Some(other.cost? - decision.cost?)).unwrap_or(0.0);
            rest -= saved;
            let is_same = alike.is_some_and(|other| other.applied == decision.applied);
            own_savings.push((!is_same).then_some(saved));
        }
        // What rounding leaves of an exact sum is no effect.
        if rest.abs() <= 1e-9 * ours.reported_cost.abs() {
            rest = 0.0;
        }
        own_savings.into_iter().map(|own| own.map_or(0.0, |own| own + rest)).collect()
    }
}

/// For each of our decisions, the one of theirs that is about the same thing: the one in its place if
/// both have as many, and else the next one with the same features.
fn counterparts<'a>(ours: &Episode, theirs: &'a Episode) -> Vec<Option<&'a Decision>> {
    if ours.decisions.len() == theirs.decisions.len() {
        return theirs.decisions.iter().map(Some).collect();
    }
    let mut by_features = HashMap::<u64, Vec<&Decision>>::new();
    for decision in theirs.decisions.iter().rev() {
        by_features.entry(decision.function).or_default().push(decision);
    }
    ours.decisions.iter().map(|decision| by_features.get_mut(&decision.function)?.pop()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each decision is its features' hash, its action and its cost.
    fn episode(decisions: &[(u64, f32, Option<f64>)], reported_cost: f64) -> Episode {
        let decision = |&(site, action, cost): &_| Decision { cost, ..Decision::new(site, action) };
        let decisions = decisions.iter().map(decision).collect();
        Episode { decisions, reported_cost, ..Episode::default() }
    }

    #[test]
    fn a_changed_decision_gets_its_own_saving_and_what_nothing_explains() {
        let ours = episode(&[(1, 0.0, Some(5.0)), (2, 1.0, Some(3.0)), (3, 1.0, Some(9.0))], 17.0);
        let theirs =
            episode(&[(1, 1.0, Some(7.0)), (2, 1.0, Some(4.0)), (3, 0.0, Some(2.0))], 13.0);
        assert_eq!(ReportedCost { is_noisy: false }.savings(&ours, &theirs), [3.0, 0.0, -6.0]);
        assert_eq!(ReportedCost { is_noisy: true }.savings(&ours, &theirs), [2.0, 0.0, -7.0]);
    }

    #[test]
    fn a_cost_in_another_situation_is_the_decisions_own_only_without_side_effects() {
        let ours = episode(&[(1, 0.0, Some(1.0)), (2, 0.0, Some(9.0)), (3, 0.0, Some(5.0))], 15.0);
        let savings = |last_cost: f64| {
            let theirs = [(1, 1.0, Some(2.0)), (7, 1.0, Some(4.0)), (8, 0.0, Some(last_cost))];
            ReportedCost { is_noisy: false }.savings(&ours, &episode(&theirs, 6.0 + last_cost))
        };
        assert_eq!(savings(5.0), [1.0, -5.0, 0.0]);
        assert_eq!(savings(3.0), [-6.0, -7.0, -7.0]);
    }

    #[test]
    fn without_their_own_costs_all_changed_decisions_get_the_total() {
        let ours = episode(&[(1, 0.0, None), (2, 1.0, None), (3, 1.0, None)], 10.0);
        let theirs = episode(&[(1, 1.0, None), (3, 1.0, None)], 14.0);
        assert_eq!(ReportedCost { is_noisy: false }.savings(&ours, &theirs), [4.0, 4.0, 0.0]);
    }
}
