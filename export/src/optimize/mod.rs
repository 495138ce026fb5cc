//! Folds nodes into their neighbours, so that a run has few operations.
//!
//! A rewritten node takes the place of the last node that it covers. The others fall out of use.

mod convolution;

use anyhow::Result;

use crate::evaluate;
use crate::graph::{
    Binary, Dense, Graph, MAX_TOTAL_ELEMENTS, Node, Operation, Steps, Unary, Value,
};

pub(crate) fn optimize(graph: &Graph) -> Result<Graph> {
    let mut graph = graph.clone();
    let uses = graph.uses();
    // Each fold copies a table or a layer, so a long chain of them is only folded so far.
    let mut room = 2 * MAX_TOTAL_ELEMENTS;
    for index in (0..uses.len()).filter(|&index| uses[index] > 0) {
        let node = &graph.nodes[index];
        let copied: usize = node.args.iter().map(|&arg| stored_values(graph.node(arg))).sum();
        let rewritten = if let Operation::Bucketize(boundaries) = &node.operation {
            let steps =
                boundaries.iter().enumerate().map(|(column, all)| Steps::counting(column, all));
            Some((vec![node.args[0]], Operation::Lookup(steps.collect::<Result<_>>()?)))
        } else if let Some(rest) = room.checked_sub(copied) {
            room = rest;
            let lookup = into_lookup(&graph, node).map(|(x, steps)| (x, Operation::Lookup(steps)));
            let of_one = lookup.or_else(|| into_dense(&mut graph, index, &uses));
            (of_one.map(|(x, operation)| (vec![x], operation)))
                .or_else(|| convolution::into_conv(&mut graph, index, &uses))
                .or_else(|| convolution::into_level_sum(&graph, &graph.nodes[index]))
        } else {
            None
        };
        if let Some((args, operation)) = rewritten {
            graph.nodes[index].operation = operation;
            graph.nodes[index].args = args;
        }
    }
    Ok(graph)
}

fn stored_values(node: &Node) -> usize {
    match &node.operation {
        // A step function's own bookkeeping weighs about as much as 16 values.
        Operation::Lookup(steps) => steps.iter().map(|steps| steps.table.len() + 16).sum(),
        Operation::Dense(dense) => dense.weights.len(),
        Operation::Conv(conv) => conv.weights.len(),
        _ => 0,
    }
}

/// A constant that is the same in every row, as a function of the column.
fn per_column(graph: &Graph, value: Value) -> Option<impl Fn(usize) -> f32 + use<>> {
    let values = graph.as_constant(value).filter(|_| graph.node(value).rows() == 1)?.to_vec();
    Some(move |column: usize| values[column % values.len()])
}

/// Any elementwise function of look-ups in the same keys is itself a look-up.
fn into_lookup(graph: &Graph, node: &Node) -> Option<(Value, Vec<Steps>)> {
    let lookup = |value: Value| match graph.node(value) {
        Node { operation: Operation::Lookup(steps), args, .. } => Some((args[0], steps)),
        _ => None,
    };
    let mapped = |value: Value, function: &dyn Fn(usize, usize, f32) -> f32| {
        let (x, steps) = lookup(value).filter(|_| graph.shape(value) == node.shape)?;
        let mut steps = steps.clone();
        for (column, steps) in steps.iter_mut().enumerate() {
            steps
                .table
                .iter_mut()
                .enumerate()
                .for_each(|(rank, y)| *y = function(column, rank, *y));
        }
        // What is not finite stays a computation, since an int8 table could not hold it.
        steps.iter().flat_map(|steps| &steps.table).all(|y| y.is_finite()).then_some((x, steps))
    };
    match (&node.operation, &node.args[..]) {
        (&Operation::Unary(function, params), &[a]) => {
            mapped(a, &|_, _, y| evaluate::unary(function, params, y))
        }
        (&Operation::Binary(function), &[a, b]) => {
            if let Some(constant) = per_column(graph, b) {
                mapped(a, &|column, _, y| evaluate::binary(function, y, constant(column)))
            } else if let Some(constant) = per_column(graph, a) {
                mapped(b, &|column, _, y| evaluate::binary(function, constant(column), y))
            } else {
                let ((x, left), (other, right)) = (lookup(a)?, lookup(b)?);
                let same = |(l, r): (&Steps, &Steps)| l.column == r.column && l.keys == r.keys;
                (x == other && left.len() == right.len() && left.iter().zip(right).all(same))
                    .then_some(())?;
                mapped(a, &|column, rank, y| {
                    evaluate::binary(function, y, right[column].table[rank])
                })
            }
        }
        (&Operation::Concat(axis), parts) if axis + 1 == node.shape.len() => {
            let x = lookup(parts[0])?.0;
            let parts: Option<Vec<_>> =
                parts.iter().map(|&part| lookup(part).filter(|found| found.0 == x)).collect();
            Some((x, parts?.iter().flat_map(|part| part.1).cloned().collect()))
        }
        _ => None,
    }
}

/// The position of an argument that is a layer of some kind, has the node's rows and columns, and
/// has no other use.
fn own_layer(
    graph: &Graph,
    node: &Node,
    uses: &[usize],
    is_kind: fn(&Operation) -> bool,
) -> Option<usize> {
    node.args.iter().position(|&arg| {
        let layer = graph.node(arg);
        uses[arg.0] == 1
            && (layer.rows(), layer.cols()) == (node.rows(), node.cols())
            && is_kind(&layer.operation)
    })
}

/// A dense layer absorbs a shift, a scale or a ReLU that is its only use.
fn into_dense(graph: &mut Graph, index: usize, uses: &[usize]) -> Option<(Value, Operation)> {
    let node = &graph.nodes[index];
    let position = own_layer(graph, node, uses, |layer| matches!(layer, Operation::Dense(_)))?;
    let layer = node.args[position];
    let Operation::Dense(dense) = &graph.node(layer).operation else { return None };

    let dense = match node.operation {
        Operation::Reshape => dense.clone(),
        Operation::Unary(Unary::Clip, [0.0, f32::INFINITY]) => {
            Dense { relu: true, ..dense.clone() }
        }
        Operation::Binary(function) if !dense.relu => {
            let constant = per_column(graph, node.args[1 - position])?;
            let (weights, bias) =
                affine(function, position, &dense.weights, &dense.bias, constant)?;
            Dense { weights, bias, relu: false }
        }
        _ => return None,
    };
    // Nothing uses the old layer now: free its weights.
    graph.nodes[layer.0].operation = Operation::Reshape;
    Some((graph.node(layer).args[0], Operation::Dense(dense)))
}

/// The weights and the bias of a layer with `function` of a constant for each column folded in.
/// `position` says which operand the layer is.
fn affine(
    function: Binary,
    position: usize,
    weights: &[f32],
    bias: &[f32],
    constant: impl Fn(usize) -> f32,
) -> Option<(Vec<f32>, Vec<f32>)> {
    let apply = |values: &[f32]| -> Vec<f32> {
        let columns = (0..bias.len()).cycle();
        values
            .iter()
            .zip(columns)
            .map(|(&x, column)| evaluate::binary(function, x, constant(column)))
            .collect()
    };
    let weights = match (function, position) {
        (Binary::Add, _) | (Binary::Sub, 0) => weights.to_vec(),
        (Binary::Mul, _) | (Binary::Div, 0) => apply(weights),
        _ => return None,
    };
    let bias = apply(bias);
    weights.iter().chain(&bias).all(|x| x.is_finite()).then_some((weights, bias))
}
