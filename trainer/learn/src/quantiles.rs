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

    /// `count` boundaries for each column, which divide its range evenly on a logarithmic scale.
    ///
    /// Small counts then lie far apart, however many samples have large ones. A callee's second site
    /// matters more than its fiftieth.
    pub fn logarithmic(columns: impl IntoIterator<Item = Vec<f32>>, count: usize) -> Self {
        let log = |value: f32| f64::from(value.abs()).ln_1p().copysign(value.into());
        let fit = |samples: Vec<f32>| {
            let least = samples.iter().copied().fold(f32::INFINITY, f32::min);
            let most = samples.iter().copied().fold(least, f32::max);
            // Whole boundaries divide counts just the same, and many coincide, which shrinks a model.
            let is_count = samples.iter().all(|value| value.fract() == 0.0);
            let boundary = |index: usize| {
                let at =
                    log(least) + (log(most) - log(least)) * (index as f64 + 0.5) / count as f64;
                let value = at.abs().exp_m1().copysign(at) as f32;
                if is_count { value.ceil() } else { value }
            };
            (0..count).map(boundary).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logarithmic_scale_gives_each_doubling_the_same_step() {
        let quantiles = Quantiles::logarithmic([vec![15.0, -15.0, 15.0]], 16);
        let mut inputs = Vec::new();
        for value in [-99.0, -15.0, -1.0, 0.0, 1.0, 3.0, 7.0, 15.0] {
            quantiles.normalise([value], &mut inputs);
        }
        assert_eq!(inputs, [0.0, 0.0, 0.375, 0.5, 0.625, 0.75, 0.875, 1.0]);
    }
}
