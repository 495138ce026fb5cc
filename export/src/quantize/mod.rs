//! Turns dense layers into integers.

pub(crate) mod feature_table;
pub(crate) mod int8;
mod pruning;
mod range;
mod rounding;
pub(crate) mod w8a8;

use crate::graph::Dense;

const MAX_WEIGHT: f64 = 127.0;
/// An input counts as at least this share of the average one, however quiet it was in calibration.
const QUIETEST: f64 = 1.0 / 16.0;

fn magnitude(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |largest, x| largest.max(x.abs()))
}

/// For each input of a layer, the largest magnitude among its weights.
fn largest_weights(layer: &Dense) -> Vec<f64> {
    let rows = layer.weights.chunks(layer.bias.len());
    rows.map(|row| magnitude(row.iter().map(|&weight| weight.into()))).collect()
}
