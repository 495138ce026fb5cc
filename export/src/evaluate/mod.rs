//! What each node means: a plain interpreter that shares no arithmetic with the runtime.
//!
//! It folds constants, gathers calibration statistics, and is the tests' reference.

mod layers;

use anyhow::{Result, ensure};

use crate::graph::{
    Binary, Dense, Graph, Node, Operation, RowFunction, Unary, batch_pixels_channels,
    broadcast_indices, channels_first_indices, strided,
};
pub(crate) use layers::level;

impl Graph {
    /// The number of values in a [`crate::Row`].
    pub fn row_size(&self) -> usize {
        self.inputs().iter().map(|port| self.elements(port.value)).sum()
    }

    /// The outputs for one row of inputs, before conversion to their element types.
    pub fn evaluate(&self, row: &[f32]) -> Result<Vec<Vec<f32>>> {
        let values = self.evaluate_nodes(row)?;
        Ok(self.outputs().iter().map(|port| values[port.value.0].clone()).collect())
    }

    /// The value of every node that an output needs; the others are empty.
    pub(crate) fn evaluate_nodes(&self, mut row: &[f32]) -> Result<Vec<Vec<f32>>> {
        ensure!(
            row.len() == self.row_size(),
            "a row has {} values, not {}",
            row.len(),
            self.row_size()
        );
        let mut values: Vec<Vec<f32>> = Vec::with_capacity(self.nodes.len());
        for (this, uses) in self.nodes.iter().zip(self.uses()) {
            let value = if let Operation::Input { .. } = this.operation {
                row.split_off(..this.elements()).unwrap_or_default().to_vec()
            } else if uses == 0 {
                Vec::new()
            } else {
                node(
                    self,
                    this,
                    &this.args.iter().map(|arg| &values[arg.0][..]).collect::<Vec<_>>(),
                )
            };
            values.push(value);
        }
        Ok(values)
    }
}

pub(crate) fn node(graph: &Graph, node: &Node, args: &[&[f32]]) -> Vec<f32> {
    let arg = |index: usize| graph.node(node.args[index]);
    let rows = || args[0].chunks(arg(0).cols());
    let pick = |indices: &[u32]| indices.iter().map(|&index| args[0][index as usize]).collect();
    match &node.operation {
        Operation::Input { .. } => Vec::new(),
        Operation::Constant(values) => values.clone(),
        Operation::Bucketize(boundaries) => (args[0].iter().zip(boundaries.iter().cycle()))
            .map(|(x, boundaries)| {
                boundaries.iter().filter(|&boundary| boundary <= x).count() as f32
            })
            .collect(),
        Operation::Lookup(steps) => {
            rows().flat_map(|row| steps.iter().map(|s| s.at(row[s.column]))).collect()
        }
        Operation::Dense(layer) => rows().flat_map(|row| dense(layer, row)).collect(),
        Operation::Unary(function, params) => {
            args[0].iter().map(|&x| unary(*function, *params, x)).collect()
        }
        Operation::Binary(function) => {
            let [a, b] = [0, 1].map(|index| broadcast_indices(&arg(index).shape, &node.shape));
            a.iter()
                .zip(b)
                .map(|(&a, b)| binary(*function, args[0][a as usize], args[1][b as usize]))
                .collect()
        }
        Operation::Where => {
            (0..node.elements()).map(|i| args[if args[0][i] == 0.0 { 2 } else { 1 }][i]).collect()
        }
        Operation::Row(function, epsilon) => {
            rows().flat_map(|x| row(*function, *epsilon, x)).collect()
        }
        Operation::Reshape => args[0].to_vec(),
        Operation::Concat(axis) => {
            let outer: usize = node.shape[..*axis].iter().product();
            let piece = |index: usize| {
                args.iter().flat_map(move |part| {
                    &part[index * (part.len() / outer)..][..part.len() / outer]
                })
            };
            (0..outer).flat_map(piece).copied().collect()
        }
        Operation::Select(indices) => pick(indices),
        Operation::Gather => {
            let slices = arg(0).shape[0];
            let size = args[0].len() / slices;
            let slice = |&index: &f32| {
                let index = if index < 0.0 { index + slices as f32 } else { index };
                &args[0][(index as usize).min(slices - 1) * size..][..size]
            };
            args[1].iter().flat_map(slice).copied().collect()
        }
        Operation::MatMul => {
            let (cols, height) = (node.cols(), node.shape[node.shape.len() - 2]);
            let matrix = arg(0).cols() * cols;
            let product = |(index, row)| {
                accumulate(vec![0.0; cols], row, &args[1][index / height * matrix..][..matrix])
            };
            rows().enumerate().flat_map(product).collect()
        }
        Operation::ChannelsFirst => pick(&channels_first_indices(&arg(0).shape)),
        Operation::ChannelsLast => {
            let [batch, pixels, channels] = batch_pixels_channels(&node.shape);
            pick(&strided(&[batch, pixels, channels], &[pixels * channels, 1, pixels]))
        }
        &Operation::Pad(padding, filling) => layers::pad(args[0], &arg(0).shape, padding, filling),
        Operation::Conv(conv) => {
            layers::convolve(conv, args[0], &arg(0).shape, args.get(1).copied())
        }
        &Operation::Pool { window, maximum } => {
            layers::pool(args[0], &arg(0).shape, window, maximum)
        }
        &Operation::Quantize { scale, range } => {
            args[0].iter().map(|x| level(x / scale, range)).collect()
        }
        Operation::Dequantize(scaling) => {
            args[0].iter().map(|x| x * scaling.scale + scaling.offset).collect()
        }
        &Operation::AddLevels { factors: [a, b], range } => {
            args[0].iter().zip(args[1]).map(|(x, y)| level(x * a + y * b, range)).collect()
        }
        Operation::Recurrent(layer) => {
            let [inputs, states] =
                [args[0], args[1]].map(|all| all.chunks(all.len() / node.shape[0]));
            inputs
                .zip(states)
                .flat_map(|(inputs, state)| layers::recurrent(layer, inputs, state))
                .collect()
        }
        Operation::Forest(forest) => rows().flat_map(|row| layers::forest(forest, row)).collect(),
    }
}

fn accumulate(mut sums: Vec<f32>, row: &[f32], matrix: &[f32]) -> Vec<f32> {
    for (x, weights) in row.iter().zip(matrix.chunks(sums.len())) {
        sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += x * weight);
    }
    sums
}

pub(crate) fn dense(layer: &Dense, row: &[f32]) -> impl Iterator<Item = f32> {
    let sums = accumulate(layer.bias.clone(), row, &layer.weights);
    sums.into_iter().map(|sum| if layer.relu && sum < 0.0 { 0.0 } else { sum })
}

pub(crate) fn unary(function: Unary, params: [f32; 2], x: f32) -> f32 {
    use std::f64::consts::{FRAC_2_PI, SQRT_2};
    let ([first, second], x) = (params.map(f64::from), f64::from(x));
    let result = match function {
        Unary::Clip if x.is_nan() => x,
        Unary::Clip => x.max(first).min(second),
        Unary::LeakyRelu if x < 0.0 => x * first,
        Unary::LeakyRelu => x,
        Unary::Tanh => libm::tanh(x),
        Unary::Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
        Unary::Gelu => 0.5 * x * (1.0 + libm::erf(x / SQRT_2)),
        Unary::GeluTanh => {
            0.5 * x * (1.0 + libm::tanh(FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)))
        }
        Unary::Erf => libm::erf(x),
        Unary::Exp => libm::exp(x),
        Unary::Log => libm::log(x),
        Unary::Sqrt => x.sqrt(),
        Unary::Abs => x.abs(),
        Unary::Truncate => x.trunc(),
        Unary::Silu => x / (1.0 + libm::exp(-x)),
        Unary::Round => x.round_ties_even(),
        Unary::Log1p => libm::log1p(x),
        Unary::HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
    };
    result as f32
}

pub(crate) fn binary(function: Binary, a: f32, b: f32) -> f32 {
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Min | Binary::Max if a.is_nan() || b.is_nan() => f32::NAN,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::Less => f32::from(a < b),
        Binary::LessOrEqual => f32::from(a <= b),
        Binary::Equal => f32::from(a == b),
    }
}

fn row(function: RowFunction, epsilon: f32, row: &[f32]) -> Vec<f32> {
    let values = || row.iter().map(|&x| f64::from(x));
    let mapped = |function: &dyn Fn(f64) -> f64| values().map(|x| function(x) as f32).collect();
    let largest = values().fold(f64::NEG_INFINITY, f64::max);
    match function {
        RowFunction::Sum => vec![values().sum::<f64>() as f32],
        RowFunction::ArgMax => vec![values().position(|x| x == largest).unwrap_or(0) as f32],
        RowFunction::Normalize => {
            let mean = values().sum::<f64>() / row.len() as f64;
            let variance = values().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
            mapped(&|x| (x - mean) / (variance + f64::from(epsilon)).sqrt())
        }
        RowFunction::Softmax | RowFunction::CoarseLogSoftmax | RowFunction::LogSoftmax => {
            // The largest term is left out of the sum, so that it does not swamp the others.
            let first = values().position(|x| x == largest && x.is_finite());
            let others = values().enumerate().filter(|(at, _)| Some(*at) != first);
            let total = libm::log1p(others.map(|(_, x)| libm::exp(x - largest)).sum());
            match function {
                RowFunction::Softmax => mapped(&|x| libm::exp(x - largest - total)),
                _ => mapped(&|x| x - largest - total),
            }
        }
    }
}
