//! A chain of dense layers with 8-bit weights and 7-bit activations, which are called levels.
//!
//! With so few levels, each input of each layer gets a range of its own, which is folded into the
//! weights. The layers are quantized in order. Each is fitted to the levels that the quantized
//! layers before it really give on the samples, so its bias takes up their mean error too.

use anyhow::{Result, ensure};
use rlopt::format::{MAX_BYTE_LEVEL, MAX_FOUR_WEIGHTS, OCTET};

use super::feature_table::{FeatureTable, Function};
use super::pruning::{apply, without_dead_units};
use super::range::{self, Range};
use super::rounding::{rescale, round};
use super::{MAX_WEIGHT, magnitude};
use crate::calibrate::Statistics;
use crate::graph::{Dense, Steps};

/// A bias stays within this, which leaves the rest of 32 bits to the products.
const MAX_BIAS: f64 = (1u32 << 30) as f64;
/// With a larger shift, the half that rounds a level could take a bias out of 32 bits.
const MAX_SHIFT: f64 = 28.0;
/// By how much a range may grow for the sake of finer weights.
const WIDENING: f64 = 1.1;

/// How the inputs become the first layer's levels.
pub(crate) enum Inputs {
    /// `level = ⌊input × factor + offset⌋`
    Floats { factors: Vec<f32>, offsets: Vec<f32> },
    /// A table for each input, which gives two levels.
    Features(Vec<FeatureTable>),
}

/// `output[j] = scales[j] × (bias[j] + Σ weights[j][k] × level[k])`
///
/// In every layer but the last, that is rounded down to a level. The scale is then a power of two,
/// so that this is one shift.
pub(crate) struct Layer {
    /// Output by output, each padded with zeros to whole octets.
    pub weights: Vec<Vec<i8>>,
    pub bias: Vec<i32>,
    pub scales: Vec<f32>,
}

pub(crate) struct Perceptron {
    pub inputs: Inputs,
    pub layers: Vec<Layer>,
}

/// The inputs of one layer on the samples, row by row.
struct Activations {
    ranges: Vec<Range>,
    /// As the network in `f32` has them.
    exact: Vec<f32>,
    /// As the quantized network has them.
    levels: Vec<u8>,
}

impl Perceptron {
    /// `samples` are rows of the first layer's inputs.
    pub fn of_floats(layers: &[Dense], samples: Vec<f32>) -> Result<Self> {
        let ranges = range::fit(&layers[0], &samples);
        let factor = |range: &Range| if range.step > 0.0 { (1.0 / range.step) as f32 } else { 0.0 };
        let factors: Vec<f32> = ranges.iter().map(factor).collect();
        let offsets: Vec<f32> =
            ranges.iter().map(|range| (range.position(0.0) + 0.5) as f32).collect();
        ensure_finite(factors.iter().chain(&offsets))?;
        let levels =
            samples.iter().zip(ranges.iter().cycle()).map(|(&x, range)| range.level(x.into()));
        let first = Activations { levels: levels.collect(), ranges, exact: samples };
        Ok(Self { inputs: Inputs::Floats { factors, offsets }, layers: quantize(layers, first)? })
    }

    /// The first layer has two inputs for each integer feature, which are the results of its
    /// `functions`, or zeros if it has fewer. `samples` are rows of the features.
    pub fn of_features(
        layers: &[Dense],
        functions: &[Vec<&Steps>],
        samples: &[f32],
    ) -> Result<Self> {
        let (mut ranges, mut tables) = (Vec::new(), Vec::new());
        for (column, own) in functions.iter().enumerate() {
            let own: Vec<Function> =
                own.iter().map(|&it| (it, Range::covering(&it.table))).collect();
            let values: Vec<f32> =
                samples[column..].iter().step_by(functions.len()).copied().collect();
            tables.push(FeatureTable::fit(&own, &values));
            ranges.extend(
                [0, 1].map(|which| own.get(which).map_or(Range::covering(&[0.0]), |it| it.1)),
            );
        }
        let mut first = Activations { ranges, exact: Vec::new(), levels: Vec::new() };
        for (&value, (own, table)) in samples.iter().zip(functions.iter().zip(&tables).cycle()) {
            first.exact.extend([0, 1].map(|which| own.get(which).map_or(0.0, |it| it.at(value))));
            first.levels.extend(table.entries[table.index(value)]);
        }
        Ok(Self { inputs: Inputs::Features(tables), layers: quantize(layers, first)? })
    }
}

fn ensure_finite<'a>(mut values: impl Iterator<Item = &'a f32>) -> Result<()> {
    ensure!(
        values.all(|x| x.is_finite()),
        "a layer's weights or inputs are out of w8a8's range: use f32"
    );
    Ok(())
}

fn quantize(layers: &[Dense], mut inputs: Activations) -> Result<Vec<Layer>> {
    let (layers, mut quantized) = (without_dead_units(layers, &inputs.exact), Vec::new());
    for (index, dense) in layers.iter().enumerate() {
        let depth = dense.depth();
        let exact = apply(dense, &inputs.exact);
        ensure_finite(dense.weights.iter().chain(&exact))?;
        let mut ranges = layers.get(index + 1).map(|next| range::fit(next, &exact));
        let layer = quantize_layer(dense, &inputs, ranges.as_deref_mut());
        ensure_finite(layer.scales.iter())?;
        if let Some(ranges) = ranges {
            let levels = inputs.levels.chunks(depth).flat_map(|row| layer.levels(row)).collect();
            inputs = Activations { ranges, exact, levels };
        }
        quantized.push(layer);
    }
    Ok(quantized)
}

/// `next` are the ranges of the outputs, unless those stay floats. They may be widened.
fn quantize_layer(dense: &Dense, inputs: &Activations, mut next: Option<&mut [Range]>) -> Layer {
    let (depth, cols) = (dense.depth(), dense.bias.len());
    let (mut statistics, mut means) = (Statistics::new(depth), vec![0.0; depth]);
    let count = (inputs.exact.len() / depth) as f64;
    for (levels, exact) in inputs.levels.chunks(depth).zip(inputs.exact.chunks(depth)) {
        statistics.add(&levels.iter().map(|&level| level.into()).collect::<Vec<f32>>());
        means.iter_mut().zip(exact).for_each(|(mean, &x)| *mean += f64::from(x) / count);
    }
    let covariance = statistics.covariance().map(|matrix| rescale(matrix, &vec![1.0; depth]));

    let mut layer = Layer { weights: Vec::new(), bias: Vec::new(), scales: Vec::new() };
    for col in 0..cols {
        let weight = |k: usize| f64::from(dense.weights[k * cols + col]);
        let mut mean =
            f64::from(dense.bias[col]) + (0..depth).map(|k| weight(k) * means[k]).sum::<f64>();
        let mut per_level: Vec<f64> =
            (0..depth).map(|k| weight(k) * inputs.ranges[k].step).collect();
        // Rounding can add a half to each of four weights.
        let fours = (0..depth).map(|k| per_level[k].abs() + partners(k, &per_level));
        let range = next.as_deref_mut().map(|ranges| &mut ranges[col]);
        let mut scale = (magnitude(per_level.iter().copied()) / MAX_WEIGHT)
            .max(magnitude(fours) / f64::from(MAX_FOUR_WEIGHTS - 2))
            .max((mean - range.as_ref().map_or(0.0, |range| range.low)).abs() / MAX_BIAS)
            .max(f32::MIN_POSITIVE.into());
        if let Some(range) = range {
            // From here on the unit is a level of the output. Adding a half rounds it to the nearest.
            scale = power_of_two(scale, range);
            mean = range.position(mean) + 0.5;
            per_level
                .iter_mut()
                .for_each(|x| *x = if range.step > 0.0 { *x / range.step } else { 0.0 });
        }
        let exact: Vec<f64> = per_level.iter().map(|x| x / scale).collect();
        let limit = |k, all: &[f64]| MAX_WEIGHT.min(f64::from(MAX_FOUR_WEIGHTS) - partners(k, all));
        let rounded = round(&exact, covariance.as_deref(), limit);

        let products: f64 = rounded.iter().enumerate().map(|(k, w)| w * statistics.mean(k)).sum();
        let mut weights: Vec<i8> = rounded.iter().map(|&weight| weight as i8).collect();
        weights.resize(depth.next_multiple_of(OCTET), 0);
        layer.weights.push(weights);
        layer.bias.push((mean / scale - products).round() as i32);
        layer.scales.push(scale as f32);
    }
    layer
}

/// A scale of at least `least`, in levels of the range, that a shift can apply. Rounding it up makes
/// the weights coarser. Where a slightly wider range allows the next lower one, that costs less.
fn power_of_two(least: f64, range: &mut Range) -> f64 {
    if range.step == 0.0 {
        return 1.0;
    }
    let exponent = (least / range.step / WIDENING).log2().ceil().clamp(-MAX_SHIFT, 0.0);
    range.step = range.step.max(least / exponent.exp2());
    exponent.exp2()
}

/// The magnitudes of the three weights that share [`MAX_FOUR_WEIGHTS`] with the one at `index`.
fn partners(index: usize, weights: &[f64]) -> f64 {
    [1, 4, 5].iter().filter_map(|flip| weights.get(index ^ flip)).map(|weight| weight.abs()).sum()
}

impl Layer {
    /// The next layer's levels for one row, as the runtime computes them.
    fn levels(&self, row: &[u8]) -> impl Iterator<Item = u8> {
        self.weights.iter().zip(&self.bias).zip(&self.scales).map(
            move |((weights, bias), scale)| {
                let products =
                    weights.iter().zip(row).map(|(&w, &level)| i32::from(w) * i32::from(level));
                ((f64::from(bias.wrapping_add(products.sum())) * f64::from(*scale)) as u8)
                    .min(MAX_BYTE_LEVEL)
            },
        )
    }
}
