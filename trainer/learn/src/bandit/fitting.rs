//! Gradient descent with early stopping, on rows that differ in their numbers of options.

use rand::RngExt;
use tch::Tensor;

use crate::adam::Adam;
use crate::{Network, Random, Trainable, tensors};

const MINIBATCH: usize = 256;
const LEARNING_RATE: f64 = 5e-3;
/// A fit passes over its rows this often, within these numbers of steps.
const EPOCHS: usize = 80;
const STEPS: [usize; 2] = [600, 6000];
/// It is judged this many times.
const CHECKS: usize = 20;
/// The score of an option that a row does not have. Its probability is zero, but its logarithm finite.
const NO_OPTION: f64 = -1e4;

/// The mean loss of some rows.
pub(super) type Loss<'a, R> = &'a dyn Fn(&Network, &[&R]) -> Tensor;

pub(super) struct Fitting<'a> {
    /// A fit that is late ends at its next check.
    pub is_late: &'a dyn Fn() -> bool,
    /// The share of the usual learning rate.
    pub rate: f64,
}

impl Fitting<'_> {
    /// Trains on the first rows, and returns the network as it was when its loss on the second ones
    /// was least.
    pub fn minimise<R>(
        &self,
        network: Network,
        [training, stopping]: [&[R]; 2],
        loss: Loss<R>,
        random: &mut Random,
    ) -> Network {
        let judge = |network: &Network| {
            let total =
                |rows: &[&R]| vec![loss(network, rows).double_value(&[]) * rows.len() as f64];
            in_batches(stopping, total).into_iter().sum()
        };
        self.descend(network, training, loss, &judge, random)
    }

    /// Trains on the rows, and returns the network as it was when `judge` gave the least.
    pub fn descend<R>(
        &self,
        network: Network,
        rows: &[R],
        loss: Loss<R>,
        judge: &dyn Fn(&Network) -> f64,
        random: &mut Random,
    ) -> Network {
        let steps = (EPOCHS * rows.len() / MINIBATCH).clamp(STEPS[0], STEPS[1]);
        // The parameters of a duplicate do not track gradients.
        network.parameters().iter().for_each(|it| drop(it.set_requires_grad(true)));
        let (mut adam, mut best) = (Adam::new(&network), (judge(&network), network.duplicate()));
        for step in 1..=steps {
            let minibatch =
                Vec::from_iter((0..MINIBATCH).map(|_| &rows[random.random_range(0..rows.len())]));
            let rate = self.rate * LEARNING_RATE * (1.0 - (step - 1) as f64 / steps as f64);
            adam.step(&network, &loss(&network, &minibatch), rate);
            if (step * CHECKS) % steps < CHECKS {
                let verdict = judge(&network);
                if verdict < best.0 {
                    best = (verdict, network.duplicate());
                }
                if (self.is_late)() {
                    break;
                }
            }
        }
        best.1
    }
}

/// Applies `work` to a few rows at a time, without gradients, and joins its results.
pub(super) fn in_batches<'a, R, T>(rows: &'a [R], work: impl Fn(&[&'a R]) -> Vec<T>) -> Vec<T> {
    tch::no_grad(|| rows.chunks(MINIBATCH).flat_map(|rows| work(&Vec::from_iter(rows))).collect())
}

/// A matrix whose shorter rows are filled up.
pub(super) fn padded(rows: impl Iterator<Item = Vec<f32>>, filling: f32) -> Tensor {
    let rows = Vec::from_iter(rows);
    let width = rows.iter().map(Vec::len).max().unwrap_or(1);
    let filled = |row: Vec<f32>| row.into_iter().chain(std::iter::repeat(filling)).take(width);
    tensors::rows(&Vec::from_iter(rows.into_iter().flat_map(filled)), width)
}

/// A network's outputs for some decisions.
pub(super) struct Scores {
    /// A row for each decision: the outputs for its inputs, or for each of its candidates' in turn.
    pub values: Tensor,
    /// It is 1 where a decision has such an output, and 0 where its row is filled up.
    pub mask: Tensor,
}

impl Scores {
    pub fn new(network: &Network, inputs: &[&[f32]]) -> Self {
        let shape = network.shape();
        let counts = inputs.iter().map(|inputs| inputs.len() / shape.features * shape.outputs);
        let mask = padded(counts.map(|count| vec![1.0; count]), 0.0);
        let outputs = network.forward(&network.inputs(&inputs.concat()));
        Self { values: mask.full_like(NO_OPTION).masked_scatter(&mask.gt(0.0), &outputs), mask }
    }

    /// One output of each decision, as a column.
    pub fn at(&self, indices: impl Iterator<Item = usize>) -> Tensor {
        let indices = Vec::from_iter(indices.map(|index| index as f32));
        self.values.gather(1, &tensors::rows(&indices, 1).to_kind(tch::Kind::Int64), false)
    }

    /// The mean output of each decision, as a column.
    pub fn mean(&self) -> Tensor {
        let sum = |values: &Tensor| values.sum_dim_intlist(1, true, tch::Kind::Float);
        sum(&(&self.values * &self.mask)) / sum(&self.mask)
    }
}

/// Each decision's outputs, without gradients.
pub(super) fn outputs_of(network: &Network, inputs: &[&[f32]]) -> Vec<Vec<f32>> {
    let (shape, mut outputs) = (network.shape(), network.outputs(&inputs.concat()).into_iter());
    let count = |inputs: &[f32]| inputs.len() / shape.features * shape.outputs;
    inputs.iter().map(|inputs| outputs.by_ref().take(count(inputs)).collect()).collect()
}
