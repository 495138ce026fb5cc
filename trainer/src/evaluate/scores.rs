//! A corpus's allocation score, with a policy and without.

use rlopt_rollout::study::Study;
use serde::Serialize;

use super::measure::Pair;

#[derive(Serialize)]
pub struct Scores {
    /// The sum over all functions, which the deepest loops decide.
    #[serde(flatten)]
    pub total: Pair<f64>,
    /// Those with a score on both sides.
    pub functions: usize,
    pub changed: usize,
    /// The geometric mean of their ratios.
    #[serde(rename = "geometric_mean")]
    pub typical: f64,
}

impl Scores {
    /// Both sides of a module have the same functions in the same order.
    pub fn of(modules: &[[Study; 2]]) -> Self {
        let pairs = modules
            .iter()
            .flat_map(|[baseline, policy]| baseline.scores.iter().zip(&policy.scores));
        let logarithms: Vec<f64> = pairs
            .map(|(baseline, policy)| (policy.1 / baseline.1).ln())
            .filter(|x| x.is_finite())
            .collect();
        Self {
            total: [0, 1].map(|side| modules.iter().map(|both| both[side].score()).sum()).into(),
            functions: logarithms.len(),
            changed: logarithms.iter().filter(|&&logarithm| logarithm != 0.0).count(),
            typical: (logarithms.iter().sum::<f64>() / logarithms.len().max(1) as f64).exp(),
        }
    }
}
