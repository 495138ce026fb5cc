//! Finds the nodes of a w8a8 model that become one operation together.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rlopt::ElementType;
use rlopt::format::{Op, RowFunction, flags};

use super::Lowering;
use super::dense::private_input;
use super::lookup_sum::Sum;
use super::perceptron::Chain;
use crate::Row;
use crate::graph::{Graph, Operation, Value};

/// What becomes of a node.
pub(super) enum Fusion {
    /// It is part of a later node's operation.
    Absorbed,
    /// A `Where` that its layer has already applied.
    Masking,
    /// An argmax that only an `i64` output uses, and which writes that output itself.
    Decision,
    /// A layer that is folded into its look-up.
    Sum(Sum, Option<Mask>),
    /// The last layer of a perceptron.
    Chain(Chain, Option<Mask>),
}

/// Rows that need not be computed, because a constant takes the place of their score.
#[derive(Clone, Copy)]
pub(super) struct Mask {
    /// An input of the graph, which is zero for those rows.
    input: Value,
    score: f32,
}

/// `layers` are the nodes of the layers that get 8-bit activations, in rising order.
pub(super) fn plan(
    graph: &Graph,
    uses: &[usize],
    layers: &[usize],
    calibration: &[Row],
) -> Result<HashMap<usize, Fusion>> {
    let mut fusions = HashMap::new();
    let mut masks = HashMap::new();
    let is_layer: HashSet<usize> = layers.iter().copied().collect();
    for index in (0..uses.len()).filter(|&index| uses[index] > 0) {
        if let Some((layer, mask)) =
            masked_layer(graph, uses, index).filter(|it| is_layer.contains(&it.0))
        {
            masks.insert(layer, mask);
            fusions.insert(index, Fusion::Masking);
        }
    }

    for port in graph.outputs().iter().filter(|port| port.element_type == ElementType::I64) {
        let best = before_reshaping(graph, port.value);
        let is_argmax =
            matches!(graph.node(best).operation, Operation::Row(RowFunction::ArgMax, _));
        if is_argmax && [port.value, best].iter().all(|value| uses[value.0] == 1) {
            fusions.insert(best.0, Fusion::Decision);
        }
    }

    // The chains so far, by their last layers.
    let mut chains: HashMap<usize, Vec<usize>> = HashMap::new();
    for &index in layers {
        let node = &graph.nodes[index];
        if let Some(sum) = Sum::find(graph, uses, node) {
            fusions.insert(sum.transposition.0, Fusion::Absorbed);
            fusions.insert(index, Fusion::Sum(sum, masks.get(&index).copied()));
            continue;
        }
        let before = private_input(graph, uses, node).and_then(|_| chains.remove(&node.args[0].0));
        let mut chain = before.unwrap_or_default();
        fusions.extend(chain.last().map(|&inner| (inner, Fusion::Absorbed)));
        chain.push(index);
        chains.insert(index, chain);
    }
    let (lasts, chains): (Vec<_>, Vec<_>) = chains.into_iter().unzip();
    for (last, chain) in
        lasts.into_iter().zip(Chain::quantize_all(graph, uses, &chains, calibration)?)
    {
        fusions.insert(last, Fusion::Chain(chain, masks.get(&last).copied()));
    }
    Ok(fusions)
}

/// If this node replaces some of a layer's scores by a constant, that layer and its mask.
fn masked_layer(graph: &Graph, uses: &[usize], index: usize) -> Option<(usize, Mask)> {
    let node = &graph.nodes[index];
    let (Operation::Where, &[condition, scores, others]) = (&node.operation, &node.args[..]) else {
        return None;
    };
    let others = graph.as_constant(others)?;
    let (input, layer) = (before_reshaping(graph, condition), before_reshaping(graph, scores));
    let fits = matches!(graph.node(input).operation, Operation::Input { .. })
        && [scores, layer].iter().all(|value| uses[value.0] == 1)
        && graph.node(layer).cols() == 1
        && others.iter().all(|&score| score == others[0]);
    fits.then_some((layer.0, Mask { input, score: others[0] }))
}

pub(super) fn before_reshaping(graph: &Graph, value: Value) -> Value {
    let node = graph.node(value);
    if matches!(node.operation, Operation::Reshape) { node.args[0] } else { value }
}

impl Lowering<'_> {
    /// As [`Self::emit`], for an operation that may have a mask.
    pub(super) fn emit_masked(
        &mut self,
        mut op: Op,
        args: &[u32],
        mask: Option<Mask>,
        size: usize,
    ) -> Result<u32> {
        if let Some(Mask { input, score }) = mask {
            op.flags |= flags::MASKED;
            (op.args[4], op.params[1]) = (self.address(input)?, score);
        }
        self.emit(op, args, size)
    }
}
