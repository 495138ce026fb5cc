//! Decisions to learn from.

use rand::seq::SliceRandom;
use tch::Tensor;

use crate::{Quantiles, Random};

/// Decisions, with their features already normalised.
#[derive(Default)]
pub struct Batch {
    inputs: Vec<f32>,
    actions: Vec<i64>,
    advantages: Vec<f32>,
}

/// A batch in libtorch, with a row for each decision.
pub(crate) struct Tensors {
    pub inputs: Tensor,
    pub actions: Tensor,
    pub advantages: Tensor,
}

impl Batch {
    /// Adds a decision, and how much better it turned out than its baseline, in any unit.
    pub fn push(&mut self, quantiles: &Quantiles, features: &[f32], action: u32, advantage: f32) {
        quantiles.normalise(features, &mut self.inputs);
        self.actions.push(action.into());
        self.advantages.push(advantage);
    }

    /// The number of decisions.
    pub fn decisions(&self) -> usize {
        self.actions.len()
    }

    /// Each decision's inputs, action and advantage.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[f32], i64, f32)> {
        let width = self.inputs.len() / self.decisions().max(1);
        (0..self.decisions())
            .map(move |i| (&self.inputs[i * width..][..width], self.actions[i], self.advantages[i]))
    }

    /// The batch must not be empty.
    pub(crate) fn tensors(&self) -> Tensors {
        let rows = |tensor: Tensor| tensor.reshape([self.decisions() as i64, -1]);
        Tensors {
            inputs: rows(Tensor::from_slice(&self.inputs)),
            actions: rows(Tensor::from_slice(&self.actions)),
            advantages: rows(Tensor::from_slice(&self.advantages)),
        }
    }

    /// The decisions' indices, shuffled and dealt into `count` parts.
    pub(crate) fn deal(&self, count: usize, random: &mut Random) -> Vec<Tensor> {
        let mut order: Vec<i64> = (0..self.decisions() as i64).collect();
        order.shuffle(random);
        order.chunks(order.len().div_ceil(count)).map(Tensor::from_slice).collect()
    }
}
