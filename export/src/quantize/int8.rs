//! A dense layer's weights in 8 bits, with a scale for each output.
//!
//! Activations have 16 bits, so weights are what loses accuracy. Three steps win most of it back:
//! inputs are rescaled until their weights are alike in size, roundings are chosen to cancel on
//! correlated inputs (such as a quantile and its square), and the bias takes up the mean error.
//! The last two need calibration rows.

use anyhow::{Result, ensure};
use rlopt::format::MAX_LEVEL;

use super::rounding::{rescale, round};
use super::{MAX_WEIGHT, QUIETEST, largest_weights, magnitude};
use crate::calibrate::Statistics;
use crate::graph::Dense;

/// A fixed scale saturates at this multiple of the largest activation seen in calibration.
const HEADROOM: f64 = 8.0;

/// How a layer's inputs become 16-bit levels.
pub(crate) enum Scaling<'a> {
    /// By each row's largest value, at run time. Never saturates.
    PerRow,
    /// By a fixed scale, for inputs that cannot exceed these magnitudes.
    Bounded(Vec<f32>),
    /// By a fixed scale, for inputs that have been seen to reach these magnitudes.
    Observed(&'a [f32]),
}

/// `output[j] = scales[j] × Σ weights[k][j] × (input[k] × factors[k]) + bias[j]`
pub(crate) struct Int8Layer {
    /// Input by input, like [`Dense::weights`].
    pub weights: Vec<i8>,
    pub scales: Vec<f32>,
    pub bias: Vec<f32>,
    pub factors: Vec<f32>,
    /// The largest level for which no 32-bit sum can overflow.
    pub limit: f32,
    /// Whether `factors` alone turn inputs into levels, so that their producer can apply them.
    pub fixed: bool,
}

pub(crate) fn quantize(
    dense: &Dense,
    scaling: &Scaling,
    statistics: Option<&Statistics>,
) -> Result<Int8Layer> {
    let (depth, cols) = (dense.depth(), dense.bias.len());
    let largest = match scaling {
        Scaling::Bounded(bounds) => Some(&bounds[..]),
        Scaling::Observed(seen) => Some(*seen),
        Scaling::PerRow => None,
    };
    let factors = balance(dense, largest);
    let covariance =
        statistics.and_then(Statistics::covariance).map(|matrix| rescale(matrix, &factors));

    let mut weights = vec![0; depth * cols];
    let (mut scales, mut bias, mut heaviest) = (Vec::new(), Vec::new(), 1.0f64);
    for col in 0..cols {
        let balanced = |k: usize| {
            if factors[k] == 0.0 {
                0.0
            } else {
                f64::from(dense.weights[k * cols + col]) / factors[k]
            }
        };
        let scale = magnitude((0..depth).map(balanced)).max(f64::MIN_POSITIVE) / MAX_WEIGHT;
        let exact: Vec<f64> = (0..depth).map(|k| balanced(k) / scale).collect();
        let rounded = round(&exact, covariance.as_deref(), |_, _| MAX_WEIGHT);
        let drift = |k: usize| {
            statistics.map_or(0.0, |s| (rounded[k] - exact[k]) * scale * factors[k] * s.mean(k))
        };
        bias.push((f64::from(dense.bias[col]) - (0..depth).map(drift).sum::<f64>()) as f32);
        scales.push(scale);
        heaviest = heaviest.max(rounded.iter().map(|weight| weight.abs()).sum());
        rounded.iter().enumerate().for_each(|(k, &weight)| weights[k * cols + col] = weight as i8);
    }

    let limit = (f64::from(i32::MAX) / heaviest).floor().min(MAX_LEVEL.into());
    let reach = |largest: &[f32]| {
        magnitude(largest.iter().zip(&factors).map(|(&x, factor)| f64::from(x) * factor))
    };
    let range = match scaling {
        Scaling::PerRow => limit,
        Scaling::Bounded(bounds) => reach(bounds),
        Scaling::Observed(seen) => reach(seen) * HEADROOM,
    };
    let level = if range > 0.0 { range / limit } else { 1.0 };
    let layer = Int8Layer {
        weights,
        scales: scales.iter().map(|scale| (scale * level) as f32).collect(),
        bias,
        factors: factors.iter().map(|factor| (factor / level) as f32).collect(),
        limit: limit as f32,
        fixed: !matches!(scaling, Scaling::PerRow),
    };
    let finite =
        layer.scales.iter().chain(&layer.bias).chain(&layer.factors).all(|x| x.is_finite());
    ensure!(finite && limit >= 1.0, "a layer's weights or inputs are out of int8's range: use f32");
    Ok(layer)
}

/// A factor for each input that splits its greatest effect evenly between the activation and the
/// weights, as SmoothQuant (Xiao et al., 2022) does. Unknown effects are taken to be equal.
fn balance(dense: &Dense, largest: Option<&[f32]>) -> Vec<f64> {
    let weights = largest_weights(dense);
    let effect = |k: usize| largest.map_or(1.0, |largest| f64::from(largest[k]) * weights[k]);
    let mean = (0..weights.len()).map(effect).sum::<f64>() / weights.len() as f64;
    let floor = if mean > 0.0 { mean * QUIETEST } else { 1.0 };
    (0..weights.len()).map(|k| weights[k] / effect(k).max(floor).sqrt()).collect()
}
