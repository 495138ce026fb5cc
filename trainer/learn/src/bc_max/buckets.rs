//! Weights for modules by their size, so that the policy attends to those on which it loses.

use anyhow::{Result, ensure};

use crate::{Arrays, array, scalar};

pub(super) struct Buckets {
    edges: Vec<f64>,
    weights: Vec<f32>,
    /// The mean of the softmax of the weights, over all rounds.
    p: Vec<f32>,
    rounds: f32,
}

impl Buckets {
    /// The edges must rise.
    pub fn new(edges: &[f64]) -> Self {
        let count = edges.len() + 1;
        Self {
            edges: edges.into(),
            weights: vec![1.0; count],
            p: vec![1.0 / count as f32; count],
            rounds: 0.0,
        }
    }

    /// A size on an edge goes right.
    fn bucket(&self, size: f64) -> usize {
        self.edges.partition_point(|&edge| edge <= size)
    }

    /// One round, from each module's size and its regret.
    pub fn update(&mut self, modules: impl Iterator<Item = (f64, f64)>) {
        let mut losses = vec![0.0; self.weights.len()];
        modules.for_each(|(size, regret)| losses[self.bucket(size)] += regret.max(0.0));
        let largest = losses.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        self.weights
            .iter_mut()
            .zip(losses)
            .for_each(|(weight, loss)| *weight -= (loss / largest) as f32);

        let top = self.weights.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = self.weights.iter().map(|weight| (weight - top).exp()).sum();
        self.rounds += 1.0;
        for (p, weight) in self.p.iter_mut().zip(&self.weights) {
            *p += ((weight - top).exp() / total - *p) / self.rounds;
        }
    }

    /// The weight of a sample from a module of this size.
    pub fn weight(&self, size: f64) -> f32 {
        self.p.iter().copied().fold(f32::MAX, f32::min) / self.p[self.bucket(size)]
    }

    pub fn save(&self, arrays: &mut Arrays) {
        arrays.insert("buckets.weights".into(), self.weights.clone());
        arrays.insert("buckets.p".into(), self.p.clone());
        arrays.insert("buckets.rounds".into(), vec![self.rounds]);
    }

    pub fn load(&mut self, arrays: &Arrays) -> Result<()> {
        (self.weights, self.p) =
            (array(arrays, "buckets.weights")?.into(), array(arrays, "buckets.p")?.into());
        self.rounds = scalar(arrays, "buckets.rounds")?;
        ensure!(
            [&self.weights, &self.p].iter().all(|all| all.len() == self.edges.len() + 1),
            "the buckets have the wrong size"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bucket_with_the_most_regret_weighs_most() {
        let mut buckets = Buckets::new(&[10.0, 20.0]);
        // The losses are 0, 1/2 and 1: the gain counts for nothing, and 10 and 20 go right.
        buckets.update([(9.0, -50.0), (10.0, 3.0), (19.0, 1.0), (20.0, 8.0)].into_iter());
        let softmax = |weights: [f32; 3]| {
            weights.map(|x| x.exp() / weights.map(f32::exp).iter().sum::<f32>())
        };
        let agrees = |buckets: &Buckets, p: [f32; 3]| {
            let least = p.into_iter().fold(1.0, f32::min);
            [0.0, 10.0, 20.0]
                .iter()
                .zip(p)
                .all(|(&size, p)| (buckets.weight(size) - least / p).abs() < 1e-6)
        };
        let first = softmax([1.0, 0.5, 0.0]);
        assert!(agrees(&buckets, first) && buckets.weight(20.0) == 1.0);

        buckets.update([(0.0, 7.0)].into_iter());
        let second = softmax([0.0, 0.5, 0.0]);
        assert!(agrees(&buckets, [0, 1, 2].map(|i| (first[i] + second[i]) / 2.0)));
    }
}
