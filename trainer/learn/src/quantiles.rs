//! Normalises each feature by where its value falls among those seen in training.

use serde::{Deserialize, Serialize};

/// Boundaries for each feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantiles {
    /// In rising order, with repeats.
    pub boundaries: Vec<Vec<f32>>,
}

impl Quantiles {
    /// `count` boundaries for each column of samples, none of which is empty.
    ///
    /// Half are quantiles of the samples. The rest are quantiles of their distinct values: without
    /// those, every callee past the 99th percentile would look alike, and they decide the size.
    pub fn fit(columns: impl IntoIterator<Item = Vec<f32>>, count: usize) -> Self {
        let spread = |sorted: &[f32], count: usize| -> Vec<f32> {
            (0..count).map(|i| sorted[(2 * i + 1) * sorted.len() / (2 * count)]).collect()
        };
        let fit = |mut samples: Vec<f32>| {
            samples.sort_by(f32::total_cmp);
            let mut boundaries = spread(&samples, count / 2);
            samples.dedup();
            boundaries.extend(spread(&samples, count - count / 2));
            boundaries.sort_by(f32::total_cmp);
            boundaries
        };
        Self { boundaries: columns.into_iter().map(fit).collect() }
    }

    /// Appends a row's features, each as the share of its boundaries that are ≤ it, exactly as
    /// [`rlopt_export::policy::graph`] computes them.
    pub fn normalise(&self, row: impl IntoIterator<Item = f32>, inputs: &mut Vec<f32>) {
        let share = |(value, all): (f32, &Vec<f32>)| {
            all.partition_point(|&boundary| boundary <= value) as f32 / all.len() as f32
        };
        inputs.extend(row.into_iter().zip(&self.boundaries).map(share));
    }
}
