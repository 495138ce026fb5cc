//! Weights for modules by their cost, so that the policy attends to those on which it loses.
//!
//! Modules fall into buckets by cost. Each round is one step of exponentiated gradient (Hedge) on
//! the buckets' regrets, which lowers the probability of the buckets with the most regret. A sample's
//! weight is inversely proportional to its bucket's mean probability over all rounds.

use anyhow::{Result, ensure};

use crate::{Arrays, array, scalar};

pub(super) struct Buckets {
    edges: Vec<f64>,
    /// The logits of the buckets' probabilities in the latest round.
    logits: Vec<f32>,
    /// The mean of those probabilities over all rounds, the uniform start included.
    mean_probabilities: Vec<f32>,
    /// The number of rounds in that mean.
    rounds: f32,
}

impl Buckets {
    /// The edges must rise.
    pub fn new(edges: &[f64]) -> Self {
        let count = edges.len() + 1;
        Self {
            edges: edges.into(),
            logits: vec![1.0; count],
            mean_probabilities: vec![1.0 / count as f32; count],
            rounds: 1.0,
        }
    }

    /// A cost that lies on an edge belongs to the bucket above it.
    fn bucket(&self, cost: f64) -> usize {
        self.edges.partition_point(|&edge| edge <= cost)
    }

    /// Plays one round, from each module's cost under the policy and its regret.
    pub fn update(&mut self, modules: impl Iterator<Item = (f64, f64)>) {
        let mut losses = vec![0.0; self.logits.len()];
        for (cost, regret) in modules {
            losses[self.bucket(cost)] += regret.max(0.0);
        }
        let largest_loss = losses.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        for (logit, loss) in self.logits.iter_mut().zip(losses) {
            *logit -= (loss / largest_loss) as f32;
        }

        let top = self.logits.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = self.logits.iter().map(|logit| (logit - top).exp()).sum();
        self.rounds += 1.0;
        for (mean, logit) in self.mean_probabilities.iter_mut().zip(&self.logits) {
            *mean += ((logit - top).exp() / total - *mean) / self.rounds;
        }
    }

    /// The weight of a sample from a trajectory of this cost. The largest weight is 1.
    pub fn weight(&self, cost: f64) -> f32 {
        let least = self.mean_probabilities.iter().copied().fold(f32::MAX, f32::min);
        least / self.mean_probabilities[self.bucket(cost)]
    }

    pub fn save(&self, arrays: &mut Arrays) {
        arrays.insert("buckets.weights".into(), self.logits.clone());
        arrays.insert("buckets.p".into(), self.mean_probabilities.clone());
        arrays.insert("buckets.rounds".into(), vec![self.rounds]);
    }

    pub fn load(&mut self, arrays: &Arrays) -> Result<()> {
        self.logits = array(arrays, "buckets.weights")?.into();
        self.mean_probabilities = array(arrays, "buckets.p")?.into();
        // A checkpoint from before the first round may count none, but it holds the uniform start.
        self.rounds = scalar(arrays, "buckets.rounds")?.max(1.0);
        let count = self.edges.len() + 1;
        ensure!(
            self.logits.len() == count && self.mean_probabilities.len() == count,
            "the buckets have the wrong size"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn softmax(logits: [f32; 3]) -> [f32; 3] {
        logits.map(|logit| logit.exp() / logits.map(f32::exp).iter().sum::<f32>())
    }

    #[track_caller]
    fn assert_mean_of(buckets: &Buckets, rounds: &[[f32; 3]]) {
        let sums = [0, 1, 2].map(|bucket| rounds.iter().map(|round| round[bucket]).sum::<f32>());
        let least = sums.into_iter().fold(f32::MAX, f32::min);
        for (cost, sum) in [0.0, 10.0, 20.0].into_iter().zip(sums) {
            assert!((buckets.weight(cost) - least / sum).abs() < 1e-6, "{cost}");
        }
    }

    #[test]
    fn weights_follow_the_mean_over_all_rounds_and_the_uniform_start() {
        let mut buckets = Buckets::new(&[10.0, 20.0]);
        // The losses are 0, 1/2 and 1: a gain counts for nothing, and 10 and 20 go upwards.
        buckets.update([(9.0, -50.0), (10.0, 3.0), (19.0, 1.0), (20.0, 8.0)].into_iter());
        let (start, first) = (softmax([1.0; 3]), softmax([1.0, 0.5, 0.0]));
        assert_mean_of(&buckets, &[start, first]);
        assert_eq!(buckets.weight(20.0), 1.0);

        buckets.update([(0.0, 7.0)].into_iter());
        assert_mean_of(&buckets, &[start, first, softmax([0.0, 0.5, 0.0])]);
    }
}
