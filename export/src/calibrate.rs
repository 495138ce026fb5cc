//! What the inputs of each dense layer look like on real data.

use std::collections::HashMap;

use anyhow::Result;

use crate::Row;
use crate::graph::{Graph, Node, Operation, Value};

/// More rows than this are thinned out evenly: they would cost time and change little.
pub(crate) const MAX_ROWS: usize = 16_384;
/// No more of a value's elements than this are kept as samples.
const MAX_SAMPLED: usize = 1 << 22;
/// Wider layers get no covariance, whose size and cost are quadratic.
const MAX_COVARIANCE_DEPTH: usize = 1024;

/// Statistics of one layer's inputs.
pub(crate) struct Statistics {
    count: f64,
    /// The largest magnitude of each input.
    pub largest: Vec<f32>,
    sums: Vec<f64>,
    products: Vec<f64>,
}

impl Statistics {
    pub fn new(depth: usize) -> Self {
        let products = if depth <= MAX_COVARIANCE_DEPTH { depth * depth } else { 0 };
        Self {
            count: 0.0,
            largest: vec![0.0; depth],
            sums: vec![0.0; depth],
            products: vec![0.0; products],
        }
    }

    pub fn add(&mut self, inputs: &[f32]) {
        self.count += 1.0;
        for ((largest, sum), &x) in self.largest.iter_mut().zip(&mut self.sums).zip(inputs) {
            *largest = largest.max(x.abs());
            *sum += f64::from(x);
        }
        for (products, &x) in
            self.products.chunks_mut(inputs.len()).zip(inputs).filter(|(_, x)| **x != 0.0)
        {
            products
                .iter_mut()
                .zip(inputs)
                .for_each(|(sum, &y)| *sum += f64::from(x) * f64::from(y));
        }
    }

    pub fn mean(&self, input: usize) -> f64 {
        self.sums[input] / self.count
    }

    /// Row by row, unless the layer is too wide.
    pub fn covariance(&self) -> Option<Vec<f64>> {
        let depth = self.sums.len();
        let centred = |(i, sum): (usize, &f64)| {
            sum / self.count - self.mean(i / depth) * self.mean(i % depth)
        };
        (!self.products.is_empty()).then(|| self.products.iter().enumerate().map(centred).collect())
    }
}

/// At most `limit` of the rows, evenly spaced.
pub(crate) fn thinned(rows: &[Row], limit: usize) -> impl Iterator<Item = &Row> {
    rows.iter().step_by(rows.len().div_ceil(limit).max(1))
}

/// Statistics by the index of the layer's node. Inputs with a NaN or an infinity are left out.
pub(crate) fn calibrate(graph: &Graph, rows: &[Row]) -> Result<HashMap<usize, Statistics>> {
    let mut statistics = HashMap::new();
    for row in thinned(rows, MAX_ROWS) {
        let values = graph.evaluate_nodes(row)?;
        for (index, node) in
            graph.nodes.iter().enumerate().filter(|(index, _)| !values[*index].is_empty())
        {
            let Operation::Dense(dense) = &node.operation else { continue };
            for inputs in values[node.args[0].0].chunks(dense.depth()) {
                if inputs.iter().all(|x| x.is_finite()) {
                    statistics
                        .entry(index)
                        .or_insert_with(|| Statistics::new(inputs.len()))
                        .add(inputs);
                }
            }
        }
    }
    Ok(statistics)
}

/// For each of some values, its rows one after another. Those with a NaN or an infinity are left out.
pub(crate) fn sample(graph: &Graph, wanted: &[Value], rows: &[Row]) -> Result<Vec<Vec<f32>>> {
    let mut samples = vec![Vec::new(); wanted.len()];
    if wanted.is_empty() {
        return Ok(samples);
    }
    // The quantizer computes the later layers' values from the samples, and keeps those too.
    let kept: usize = wanted.iter().map(|&value| graph.elements(value)).sum();
    let layers = graph.nodes.iter().filter(|node| matches!(node.operation, Operation::Dense(_)));
    let largest = layers.map(Node::elements).fold(kept, usize::max);
    let count = (MAX_SAMPLED / largest).clamp(1, MAX_ROWS);
    for row in thinned(rows, count) {
        let values = graph.evaluate_nodes(row)?;
        for (samples, &value) in samples.iter_mut().zip(wanted) {
            let rows = values[value.0].chunks(graph.node(value).cols());
            samples.extend(rows.filter(|row| row.iter().all(|x| x.is_finite())).flatten());
        }
    }
    Ok(samples)
}
