//! Dense layers: their precision, where their inputs are quantized, and their weights' order.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use half::f16;
use rlopt::format::{Kind, Op, PANEL, QUAD, TILE, flags};

use super::{Lowering, op};
use crate::Precision;
use crate::calibrate::Statistics;
use crate::graph::{Dense, Graph, Node, Operation};
use crate::quantize::int8::{Int8Layer, Scaling, quantize};

/// With fewer inputs, finding the zeros costs as much as skipping them saves.
const SPARSE_DEPTH: usize = 32;
/// The same for a fused layer, which is twice as fast if it does not skip.
const FUSED_SPARSE_DEPTH: usize = 64;

/// The node that computes a layer's input, if nothing else uses it.
pub(super) fn private_input<'a>(
    graph: &'a Graph,
    uses: &[usize],
    layer: &Node,
) -> Option<&'a Node> {
    Some(graph.node(layer.args[0])).filter(|_| uses[layer.args[0].0] == 1)
}

/// These layers in int8, by the index of their nodes.
pub(super) fn quantize_all(
    graph: &Graph,
    uses: &[usize],
    indices: &[usize],
    statistics: &HashMap<usize, Statistics>,
) -> Result<HashMap<usize, Int8Layer>> {
    let mut layers = HashMap::new();
    for &index in indices {
        let node = &graph.nodes[index];
        let Operation::Dense(dense) = &node.operation else { continue };
        let statistics = statistics.get(&index);
        let scaling =
            match (private_input(graph, uses, node).map(|input| &input.operation), statistics) {
                (Some(Operation::Lookup(steps)), _) => {
                    let bound = |table: &[f32]| table.iter().fold(0.0, |most, y| y.abs().max(most));
                    Scaling::Bounded(steps.iter().map(|steps| bound(&steps.table)).collect())
                }
                (_, Some(statistics)) => Scaling::Observed(&statistics.largest),
                _ => Scaling::PerRow,
            };
        layers.insert(index, quantize(dense, &scaling, statistics)?);
    }
    Ok(layers)
}

fn tiled(values: impl IntoIterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values.into_iter().collect();
    values.resize(values.len().next_multiple_of(TILE), 0.0);
    values
}

/// Weights in the kernels' order: `group` inputs at a time, for each of the `padded` outputs.
/// `slots` says which input each position of the layer's input holds.
pub(super) fn pack<T: Copy + Default>(
    weights: &[T],
    [cols, padded]: [usize; 2],
    slots: &[Option<usize>],
    group: usize,
) -> Vec<T> {
    let mut packed = Vec::new();
    for inputs in slots.chunks(group) {
        for col in 0..padded {
            let input = |i: usize| inputs.get(i).copied().flatten().filter(|_| col < cols);
            packed.extend(
                (0..group).map(|i| input(i).map_or(T::default(), |k| weights[k * cols + col])),
            );
        }
    }
    packed
}

pub(super) fn in_order(depth: usize) -> Vec<Option<usize>> {
    (0..depth).map(Some).collect()
}

impl Lowering<'_> {
    pub(super) fn dense(&mut self, index: usize, node: &Node, dense: &Dense) -> Result<u32> {
        match self.int8.get(&index) {
            Some(layer) => self.int8_layer(index, node, dense, layer),
            None => self.float_layer(node, dense),
        }
    }

    fn float_layer(&mut self, node: &Node, dense: &Dense) -> Result<u32> {
        let (input, slots) = match private_input(self.graph, self.uses, node) {
            Some(lookup @ Node { operation: Operation::Lookup(steps), .. }) => {
                self.grouped_lookup(lookup, steps, None, |_, y| y)?
            }
            _ => (self.address(node.args[0])?, in_order(dense.depth())),
        };
        let padded = node.cols().next_multiple_of(if self.arithmetic.fused { PANEL } else { TILE });
        let weights = pack(&dense.weights, [node.cols(), padded], &slots, 1);
        let (kind, weights) = if self.arithmetic.precision == Precision::F16 {
            let halves = weights.iter().map(|&weight| f16::from_f32(weight));
            ensure!(
                halves.clone().all(f16::is_finite),
                "a weight is larger than f16's {}: use f32",
                f16::MAX
            );
            (Kind::DenseF16, self.file.weights(&halves.map(f16::to_bits).collect::<Vec<_>>())?)
        } else {
            (Kind::DenseF32, self.file.weights(&weights)?)
        };
        let mut bias = dense.bias.clone();
        bias.resize(padded, 0.0);
        let args = [input, weights, self.file.weights(&bias)?];
        let after_relu = matches!(&self.graph.node(node.args[0]).operation, Operation::Dense(before) if before.relu);
        let (mut flags, sparse_depth) = if self.arithmetic.fused {
            (flags::FUSED, FUSED_SPARSE_DEPTH)
        } else {
            (0, SPARSE_DEPTH)
        };
        if after_relu && dense.depth() >= sparse_depth {
            flags |= flags::SPARSE;
        }
        let floor = if dense.relu { 0.0 } else { f32::NEG_INFINITY };
        let layer =
            Op { flags, params: [floor, 0.0], ..op(kind, node.rows(), node.cols(), slots.len()) };
        self.emit(layer, &args, 4 * node.elements())
    }

    fn int8_layer(
        &mut self,
        index: usize,
        node: &Node,
        dense: &Dense,
        layer: &Int8Layer,
    ) -> Result<u32> {
        let (rows, depth) = (node.rows(), dense.depth());
        let mut row_scales = None;
        let (input, slots) = match private_input(self.graph, self.uses, node) {
            Some(lookup @ Node { operation: Operation::Lookup(steps), .. }) => {
                let level = |k: usize, y: f32| {
                    (y * layer.factors[k]).round().clamp(-layer.limit, layer.limit) as i16
                };
                self.grouped_lookup(lookup, steps, None, level)?
            }
            Some(_) if layer.fixed && self.int8.contains_key(&node.args[0].0) => {
                (self.address(node.args[0])?, in_order(depth))
            }
            _ => {
                let factors = self.file.weights(&tiled(layer.factors.iter().copied()))?;
                row_scales = (!layer.fixed).then(|| self.file.buffer(4 * rows)).transpose()?;
                let args = [self.address(node.args[0])?, factors, row_scales.unwrap_or(0)];
                let flags = if layer.fixed { flags::FIXED_SCALE } else { 0 };
                let quantize =
                    Op { flags, params: [layer.limit, 0.0], ..op(Kind::Quantize, rows, depth, 1) };
                (self.emit(quantize, &args, 2 * rows * depth)?, in_order(depth))
            }
        };

        // If the only use is a layer with a fixed scale, this one writes that layer's levels.
        let next = self.last_use[index]
            .filter(|_| self.uses[index] == 1)
            .and_then(|next| self.int8.get(&next));
        let next = next.filter(|next| next.fixed);
        let for_next = |values: &[f32]| {
            tiled(
                values.iter().enumerate().map(|(j, x)| next.map_or(*x, |next| x * next.factors[j])),
            )
        };
        let (scales, bias) = (for_next(&layer.scales), for_next(&layer.bias));
        ensure!(
            scales.iter().chain(&bias).all(|x| x.is_finite()),
            "a layer's results are out of int8's range: use f32"
        );
        let args = [
            input,
            self.file.weights(&pack(&layer.weights, [node.cols(), bias.len()], &slots, QUAD))?,
            self.file.weights(&bias)?,
            self.file.weights(&scales)?,
            row_scales.unwrap_or(0),
        ];
        let ceiling = next.map_or(f32::INFINITY, |next| next.limit);
        let int8 = Op {
            flags: row_scales.map_or(0, |_| flags::ROW_SCALES)
                | next.map_or(0, |_| flags::REQUANTIZE),
            params: [if dense.relu { 0.0 } else { -ceiling }, ceiling],
            ..op(Kind::DenseI8, rows, node.cols(), slots.len())
        };
        self.emit(int8, &args, node.elements() * next.map_or(4, |_| 2))
    }
}
