//! Quantized values.
//!
//! A level is a quantized integer less its zero point. A quantized value is a `Dequantize` node over
//! its levels, by which a layer that follows knows that it can compute with integers.

use anyhow::{Result, ensure};

use super::{Binary, Graph, Operation, Value};

/// No level of an 8-bit value is larger.
pub const MAX_LEVEL: f32 = 255.0;

/// How levels stand for numbers: `level × scale + offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaling {
    /// The distance between two levels.
    pub scale: f32,
    /// The number at level zero.
    pub offset: f32,
    /// The lowest level and the highest.
    pub range: [f32; 2],
}

impl Graph {
    /// Rounds `x` to the nearest of the levels of `from`, and gives what that stands for in `to`.
    pub fn requantize(&mut self, x: Value, from: Scaling, to: Scaling) -> Result<Value> {
        for Scaling { scale, offset, range: [low, high] } in [from, to] {
            ensure!(scale.is_normal() && scale > 0.0, "the scale {scale} is not a positive number");
            let fits = -MAX_LEVEL <= low && low <= high && high <= MAX_LEVEL && offset.is_finite();
            ensure!(fits, "the levels from {low} to {high} are not those of 8 bits");
        }
        if let Some(inner) = self.stored_channels_last(x) {
            let result = self.requantize(inner, from, to)?;
            return self.channels_first(result);
        }
        let is_same = |given: Scaling| {
            (given.scale, given.offset) == (from.scale, from.offset)
                && from.range[0] <= given.range[0]
                && given.range[1] <= from.range[1]
        };
        let shape = self.shape(x).to_vec();
        let levels = if self.scaling(x).is_some_and(is_same) {
            self.node(x).args[0]
        } else {
            let mut x = x;
            if from.offset != 0.0 {
                let offset = self.constant(vec![from.offset], &[])?;
                x = self.binary(Binary::Sub, x, offset)?;
            }
            self.push(Operation::Quantize { scale: from.scale, range: from.range }, &[x], &shape)?
        };
        self.push(Operation::Dequantize(to), &[levels], &shape)
    }

    /// The scaling of a quantized value. Its levels are its node's argument.
    pub(crate) fn scaling(&self, x: Value) -> Option<Scaling> {
        match self.node(x).operation {
            Operation::Dequantize(scaling) => Some(scaling),
            _ => None,
        }
    }

    /// Applies a function that only picks and moves elements. A quantized value stays one.
    pub(super) fn move_elements(
        &mut self,
        x: Value,
        function: impl FnOnce(&mut Self, Value) -> Result<Value>,
    ) -> Result<Value> {
        let Some(scaling) = self.scaling(x) else { return function(self, x) };
        let levels = function(self, self.node(x).args[0])?;
        let shape = self.shape(levels).to_vec();
        self.push(Operation::Dequantize(scaling), &[levels], &shape)
    }

    /// Whether the network came with quantized values.
    pub fn is_quantized(&self) -> bool {
        self.needed_nodes().any(|node| matches!(node.operation, Operation::Dequantize(_)))
    }
}
