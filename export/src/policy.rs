//! The graph of a policy: named integer features, their quantiles, and dense layers.

use anyhow::Result;
use rlopt::ElementType;

use crate::Graph;
use crate::graph::{Binary, Dense, RowFunction, Unary};

/// The name of the output that holds a score for each action.
pub const LOGITS: &str = "logits";

/// Builds a policy. Each feature becomes `x`, the share of its `boundaries` that are ≤ its value.
/// The first layer takes every `x`, then every `x²`, then every `√x` if it has room for them. The
/// outputs are [`LOGITS`] and, under the name `decision`, the index of the largest.
pub fn graph(
    features: &[String],
    boundaries: &[Vec<f32>],
    layers: Vec<Dense>,
    decision: &str,
) -> Result<Graph> {
    let mut graph = Graph::default();
    let inputs: Result<Vec<_>> =
        features.iter().map(|name| graph.input(name, ElementType::I64, &[1])).collect();
    let row = graph.concat(&inputs?, 0)?;
    let row = graph.reshape(row, &[1, features.len()])?;

    let counts = graph.bucketize(row, boundaries.to_vec())?;
    let totals = boundaries.iter().map(|boundaries| boundaries.len().max(1) as f32).collect();
    let totals = graph.constant(totals, &[features.len()])?;
    let x = graph.binary(Binary::Div, counts, totals)?;
    let mut powers = vec![x, graph.binary(Binary::Mul, x, x)?];
    if layers
        .first()
        .is_some_and(|first| first.weights.len() == 3 * features.len() * first.bias.len())
    {
        powers.push(graph.unary(Unary::Sqrt, [0.0; 2], x)?);
    }
    let normalised = graph.concat(&powers, 1)?;

    let logits = layers.into_iter().try_fold(normalised, |x, layer| graph.dense(x, layer))?;
    let best = graph.row(RowFunction::ArgMax, 0.0, logits)?;
    let best = graph.reshape(best, &[1])?;
    graph.output(LOGITS, ElementType::F32, logits)?;
    graph.output(decision, ElementType::I64, best)?;
    Ok(graph)
}
