//! The size of the linked program.

use super::components::Comparison;
use super::{Objective, Sharing};
use crate::episode::Rollout;

/// Judges a module by its estimated share of the linked program.
pub struct LinkedSize;

impl Objective for LinkedSize {
    fn cost(&self, rollout: &Rollout, sharing: &Sharing) -> f64 {
        sharing.module_cost(&rollout.size)
    }

    /// A decision's credit is the sum of what it saved against each of the other rollouts.
    fn credit(&self, rollouts: &[Rollout], sharing: &Sharing) -> Vec<Vec<f32>> {
        let mut credit: Vec<Vec<f32>> =
            rollouts.iter().map(|rollout| vec![0.0; rollout.episode.decisions.len()]).collect();
        for later in 0..rollouts.len() {
            for earlier in 0..later {
                let pair = [later, earlier];
                let savings = compare(pair.map(|index| &rollouts[index]), sharing).savings();
                for (index, savings) in pair.into_iter().zip(savings) {
                    for (total, saved) in credit[index].iter_mut().zip(savings) {
                        *total += saved;
                    }
                }
            }
        }
        credit
    }

    fn savings_in_trial(
        &self,
        baseline: &Rollout,
        trial: &Rollout,
        reversed: &[usize],
        sharing: &Sharing,
    ) -> Vec<f32> {
        compare([baseline, trial], sharing).savings_of_reversals(reversed)
    }

    fn is_size(&self) -> bool {
        true
    }

    fn describe(&self, percent: f64, baseline: &str) -> String {
        format!("size {percent:+.2}% against {baseline}")
    }
}

fn compare<'a>(rollouts: [&'a Rollout; 2], sharing: &Sharing) -> Comparison<'a> {
    Comparison::new(rollouts.map(|it| &it.episode.decisions[..]), |side, name| {
        let function = rollouts[side].size.function(name);
        function.map_or(0.0, |function| sharing.function_cost(name, function))
    })
}
