//! A replay buffer: past decisions, for an algorithm to learn from again.

use anyhow::{Result, ensure};
use tch::Tensor;

use crate::{Arrays, Shape, array, tensors};

/// Each decision is a row of numbers that starts with its action. The algorithm chooses the rest.
pub(crate) struct ReplayBuffer {
    /// Its array's name in a checkpoint.
    name: &'static str,
    width: usize,
    shape: Shape,
    values: Vec<f32>,
}

impl ReplayBuffer {
    /// An empty buffer for rows of an action and `width` more numbers.
    pub fn new(name: &'static str, shape: &Shape, width: usize) -> Self {
        Self { name, width: 1 + width, shape: shape.clone(), values: Vec::new() }
    }

    pub fn push(&mut self, action: f32, parts: &[&[f32]]) {
        self.values.push(action);
        parts.iter().for_each(|part| self.values.extend(*part));
    }

    /// Forgets the oldest rows.
    pub fn truncate(&mut self, capacity: usize) {
        self.values.drain(..self.values.len().saturating_sub(capacity * self.width));
    }

    pub fn retain(&mut self, keep: impl Fn(&[f32]) -> bool) {
        self.values = self.rows().filter(|row| keep(row)).flatten().copied().collect();
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.values.chunks(self.width)
    }

    /// A matrix of the rows with these indices.
    pub fn select(&self, rows: impl Iterator<Item = usize>) -> Tensor {
        let mut values = Vec::new();
        rows.for_each(|row| values.extend(&self.values[row * self.width..][..self.width]));
        tensors::rows(&values, self.width)
    }

    pub fn save(&self, arrays: &mut Arrays) {
        arrays.insert(self.name.into(), self.values.clone());
    }

    pub fn load(&mut self, arrays: &Arrays) -> Result<()> {
        self.values = array(arrays, self.name)?.into();
        let is_valid = |row: &[f32]| {
            row.len() == self.width && self.shape.action.is_valid(row[0], self.shape.outputs)
        };
        ensure!(self.rows().all(is_valid), "the array {} is invalid", self.name);
        Ok(())
    }
}
