//! The graph of a policy: named features, their quantiles, and dense layers.

use anyhow::{Result, ensure};
use rlopt::ElementType;
use serde::{Deserialize, Serialize};

use crate::graph::{Binary, Dense, RowFunction, Unary, Value};
use crate::{Graph, encoder};

/// The name of the output that holds a score for each action.
pub const LOGITS: &str = "logits";
/// The name of the output that holds the standard deviation with which a number is sampled.
pub const SPREAD: &str = "spread";
/// The name of the input that is zero where there is no candidate.
pub const MASK: &str = "mask";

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
    let row = row_of_inputs(&mut graph, features, ElementType::I64)?;
    let logits = network(&mut graph, row, None, boundaries, layers)?;
    choose(&mut graph, logits, decision)?;
    Ok(graph)
}

/// A policy that gives one number for each row of its inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scorer {
    /// The rows in one run. With an encoder there is one.
    pub rows: usize,
    /// Whether the rows are candidates to choose from. If not, the number is the action.
    pub chooses: bool,
    /// What turns a row's tokens into more inputs of the first layer. Its layers come first.
    pub encoder: Option<encoder::Shape>,
}

impl Scorer {
    /// As [`graph`], but each input is an `f32` for each row, and a feature may be named several
    /// times. A candidate that is masked gets a logit of −∞.
    pub fn graph(
        &self,
        features: &[String],
        boundaries: &[Vec<f32>],
        mut layers: Vec<Dense>,
        decision: &str,
    ) -> Result<Graph> {
        let (mut graph, rows) = (Graph::default(), self.rows);
        let (mut inputs, mut columns) = (Vec::new(), Vec::new());
        for name in features {
            let known = graph.inputs().iter().position(|port| port.name == *name);
            columns.push(known.unwrap_or(inputs.len()));
            if known.is_none() {
                inputs.push(graph.input(name, ElementType::F32, &[rows])?);
            }
        }
        let all = graph.concat(&inputs, 0)?;
        let places = (0..rows).flat_map(|row| columns.iter().map(move |x| (x * rows + row) as u32));
        let table = graph.select(all, places.collect(), &[rows, features.len()])?;

        let mut encoding = None;
        if let Some(shape) = &self.encoder {
            ensure!(layers.len() > shape.sizes().len(), "the encoder's layers are missing");
            let own = layers.split_off(shape.sizes().len());
            encoding = Some(shape.add_to(&mut graph, std::mem::replace(&mut layers, own))?[1]);
        }
        let scores = network(&mut graph, table, encoding, boundaries, layers)?;
        let scores = graph.reshape(scores, &[1, rows])?;
        if self.chooses {
            let mask = graph.input(MASK, ElementType::F32, &[rows])?;
            let never = graph.constant(vec![f32::NEG_INFINITY], &[1])?;
            let logits = graph.choose(mask, scores, never)?;
            choose(&mut graph, logits, decision)?;
        } else {
            graph.output(decision, ElementType::F32, scores)?;
        }
        Ok(graph)
    }
}

/// A policy for a problem of the user's own. Its inputs are an `f32` for each feature. A choice among
/// candidates takes a run for each, and has their score as its one logit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostPolicy {
    /// Whether it chooses among candidates.
    pub has_candidates: bool,
    /// If the action is a number, how it follows from the network's output.
    pub number: Option<NumberScale>,
}

/// The network's output `x` stands for the number `centre + spread × x`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NumberScale {
    /// The number for an output of zero.
    pub centre: f32,
    /// The standard deviation with which the number is first sampled.
    pub spread: f32,
}

impl NumberScale {
    /// The scale around some numbers, of which there must be one. Without a `spread`, it is half
    /// their standard deviation. If they are all equal, it is a quarter of that number, or else 1.
    pub fn around(numbers: &[f32], spread: Option<f32>) -> Self {
        let mean = |value: &dyn Fn(f64) -> f64| {
            numbers.iter().map(|&number| value(number.into())).sum::<f64>() / numbers.len() as f64
        };
        let centre = mean(&|number| number);
        let deviation = mean(&|number| (number - centre).powi(2)).sqrt();
        let varies = numbers.iter().any(|&number| number != numbers[0]);
        let usual = if varies { deviation / 2.0 } else { centre.abs() / 4.0 } as f32;
        let usual = if usual.is_normal() { usual } else { 1.0 };
        Self { centre: centre as f32, spread: spread.unwrap_or(usual) }
    }

    /// The network's output that stands for a number.
    pub fn output_for(self, number: f32) -> f32 {
        (number - self.centre) / self.spread
    }
}

impl HostPolicy {
    /// As [`graph`]. For a number, [`LOGITS`] is the number itself, and [`SPREAD`] is `noise` times the scale's.
    pub fn graph(
        &self,
        features: &[String],
        boundaries: &[Vec<f32>],
        layers: Vec<Dense>,
        decision: &str,
        noise: f64,
    ) -> Result<Graph> {
        let mut graph = Graph::default();
        let row = row_of_inputs(&mut graph, features, ElementType::F32)?;
        let logits = network(&mut graph, row, None, boundaries, layers)?;
        if let Some(NumberScale { centre, spread }) = self.number {
            let [centre, spread, sampled] = [centre, spread, spread * noise as f32]
                .map(|value| graph.constant(vec![value], &[1]));
            let distance = graph.binary(Binary::Mul, logits, spread?)?;
            let number = graph.binary(Binary::Add, distance, centre?)?;
            graph.output(LOGITS, ElementType::F32, number)?;
            graph.output(SPREAD, ElementType::F32, sampled?)?;
        } else if self.has_candidates {
            graph.output(LOGITS, ElementType::F32, logits)?;
        } else {
            choose(&mut graph, logits, decision)?;
        }
        Ok(graph)
    }
}

/// Adds an input of one element for each feature, and returns them all as a row.
fn row_of_inputs(
    graph: &mut Graph,
    features: &[String],
    element_type: ElementType,
) -> Result<Value> {
    let inputs: Result<Vec<_>> =
        features.iter().map(|name| graph.input(name, element_type, &[1])).collect();
    let row = graph.concat(&inputs?, 0)?;
    graph.reshape(row, &[1, features.len()])
}

fn network(
    graph: &mut Graph,
    features: Value,
    encoding: Option<Value>,
    boundaries: &[Vec<f32>],
    layers: Vec<Dense>,
) -> Result<Value> {
    let counts = graph.bucketize(features, boundaries.to_vec())?;
    let totals = boundaries.iter().map(|boundaries| boundaries.len().max(1) as f32).collect();
    let totals = graph.constant(totals, &[boundaries.len()])?;
    let x = graph.binary(Binary::Div, counts, totals)?;
    let mut powers = vec![x, graph.binary(Binary::Mul, x, x)?];
    let with_roots = 3 * boundaries.len() + encoding.map_or(0, |value| graph.elements(value));
    if layers.first().is_some_and(|first| first.weights.len() == with_roots * first.bias.len()) {
        powers.push(graph.unary(Unary::Sqrt, [0.0; 2], x)?);
    }
    let normalised = graph.concat(&powers, 1)?;
    let all = graph.concat(&Vec::from_iter([normalised].into_iter().chain(encoding)), 1)?;
    layers.into_iter().try_fold(all, |x, layer| graph.dense(x, layer))
}

fn choose(graph: &mut Graph, logits: Value, decision: &str) -> Result<()> {
    let best = graph.row(RowFunction::ArgMax, 0.0, logits)?;
    let best = graph.reshape(best, &[1])?;
    graph.output(LOGITS, ElementType::F32, logits)?;
    graph.output(decision, ElementType::I64, best)
}
