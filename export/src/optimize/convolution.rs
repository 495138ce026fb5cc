//! Folds what follows a convolution into it, and keeps the sum of quantized values in levels.

use crate::evaluate;
use crate::graph::{Binary, Conv, Graph, Node, Operation, Unary, Value};

use super::{affine, own_layer, per_column};

/// A convolution absorbs its only use, if that is a shift, a scale, the addition of a residual, a
/// clipping or a rounding to levels. They must come in that order.
pub(super) fn into_conv(
    graph: &mut Graph,
    index: usize,
    uses: &[usize],
) -> Option<(Vec<Value>, Operation)> {
    let node = &graph.nodes[index];
    let position = own_layer(graph, node, uses, |layer| matches!(layer, Operation::Conv(_)))?;
    let layer = node.args[position];
    let Node { operation: Operation::Conv(conv), args, .. } = graph.node(layer) else {
        return None;
    };
    let mut args = args.clone();
    let is_linear = conv.clip.iter().all(|bound| bound.is_infinite())
        && conv.clip[0] < conv.clip[1]
        && args.len() == 1;

    let conv = match node.operation {
        Operation::Reshape => conv.clone(),
        Operation::Unary(Unary::Clip, bounds) if !conv.rounds => Conv {
            clip: conv.clip.map(|it| evaluate::unary(Unary::Clip, bounds, it)),
            ..conv.clone()
        },
        Operation::Quantize { scale, range } if !conv.rounds => {
            let scales: Vec<f32> = conv.scales.as_ref()?.iter().map(|own| own / scale).collect();
            scales.iter().all(|scale| scale.is_finite()).then_some(())?;
            let clip = conv.clip.map(|bound| evaluate::level(bound / scale, range));
            Conv { scales: Some(scales), clip, rounds: true, ..conv.clone() }
        }
        Operation::Binary(function) if is_linear && conv.scales.is_none() => {
            let other = node.args[1 - position];
            if let Some(constant) = per_column(graph, other) {
                let (weights, bias) =
                    affine(function, position, &conv.weights, &conv.bias, constant)?;
                Conv { weights, bias, scales: None, ..*conv }
            } else {
                let is_residual =
                    graph.as_constant(other).is_none() && graph.elements(other) == node.elements();
                (function == Binary::Add && is_residual && !conv.is_depthwise).then_some(())?;
                args.push(other);
                conv.clone()
            }
        }
        _ => return None,
    };
    // Nothing uses the old layer now: free its weights.
    graph.nodes[layer.0].operation = Operation::Reshape;
    Some((args, Operation::Conv(conv)))
}

/// The levels of a sum of two quantized values, which may be clipped first.
pub(super) fn into_level_sum(graph: &Graph, node: &Node) -> Option<(Vec<Value>, Operation)> {
    let Operation::Quantize { scale, mut range } = node.operation else { return None };
    let mut sum = graph.node(node.args[0]);
    if let Operation::Unary(Unary::Clip, bounds) = sum.operation {
        range = bounds.map(|bound| evaluate::level(bound / scale, range));
        sum = graph.node(sum.args[0]);
    }
    let (Operation::Binary(Binary::Add), &[a, b]) = (&sum.operation, &sum.args[..]) else {
        return None;
    };
    let factor = |x: Value| {
        let scaling =
            graph.scaling(x).filter(|it| it.offset == 0.0 && graph.shape(x) == node.shape)?;
        Some(scaling.scale / scale).filter(|factor| factor.is_finite())
    };
    let factors = [factor(a)?, factor(b)?];
    Some(([a, b].map(|x| graph.node(x).args[0]).into(), Operation::AddLevels { factors, range }))
}
