//! How sure a measured mean is.

/// A mean, and its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The mean.
    pub mean: f64,
    /// The distance from it to each end.
    pub margin: f64,
}

impl Interval {
    /// The interval of independent samples. With fewer than two, it has no ends.
    pub fn of_mean(samples: &[f64]) -> Self {
        let count = samples.len() as f64;
        let mean = samples.iter().sum::<f64>() / count.max(1.0);
        if samples.len() < 2 {
            return Self { mean, margin: f64::INFINITY };
        }
        let degrees = count - 1.0;
        let variance = samples.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / degrees;
        // This is within 3% of the quantile of Student's t, for any number of degrees of freedom.
        let quantile = 1.96 + 2.37 / degrees + 3.4 / degrees.powi(2) + 5.0 / degrees.powi(4);
        Self { mean, margin: quantile * (variance / count).sqrt() }
    }

    /// Its lower end.
    pub fn low(self) -> f64 {
        self.mean - self.margin
    }

    /// Its upper end.
    pub fn high(self) -> f64 {
        self.mean + self.margin
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_that_of_students_t() {
        for (count, quantile) in [(2, 12.706), (4, 3.182), (6, 2.571), (10, 2.262), (1000, 1.962)] {
            let samples = Vec::from_iter((0..count).map(|it| f64::from(it % 2 * 2)));
            let Interval { mean, margin } = Interval::of_mean(&samples);
            let standard_error = f64::from(count - 1).recip().sqrt();
            assert!(
                mean == 1.0 && (margin / standard_error / quantile - 1.0).abs() < 0.03,
                "{count}"
            );
        }
    }
}
