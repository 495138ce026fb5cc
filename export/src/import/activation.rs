//! Functions of one number that the runtime lacks, made of those that it has.

use anyhow::Result;

use super::{Builder, Tensor};
use crate::graph::{Binary, Unary, Value};

impl Builder {
    /// A function of the elements of a float tensor.
    pub fn map(
        &mut self,
        x: &Tensor,
        function: impl FnOnce(&mut Self, Value) -> Result<Value>,
    ) -> Result<Tensor> {
        let value = self.float_value(x)?;
        let result = function(self, value)?;
        self.tensor(x.ty, result)
    }

    pub fn prelu(&mut self, x: Value, slope: &Tensor) -> Result<Value> {
        let slope = self.float_value(slope)?;
        let scaled = self.graph.binary(Binary::Mul, x, slope)?;
        self.when_negative(x, scaled)
    }

    pub fn elu(&mut self, x: Value, alpha: f32) -> Result<Value> {
        let exponential = self.apply(Unary::Exp, x)?;
        let shifted = self.with_number(Binary::Sub, exponential, 1.0)?;
        let scaled = self.with_number(Binary::Mul, shifted, alpha)?;
        self.when_negative(x, scaled)
    }

    fn when_negative(&mut self, x: Value, replacement: Value) -> Result<Value> {
        let negative = self.with_number(Binary::Less, x, 0.0)?;
        self.graph.choose(negative, replacement, x)
    }

    /// `max(x, 0) + log(1 + exp(-|x|))`, in which the exponential cannot overflow.
    pub fn softplus(&mut self, x: Value) -> Result<Value> {
        let magnitude = self.apply(Unary::Abs, x)?;
        let negated = self.with_number(Binary::Mul, magnitude, -1.0)?;
        let exponential = self.apply(Unary::Exp, negated)?;
        let (correction, ramp) = (self.apply(Unary::Log1p, exponential)?, self.graph.relu(x)?);
        self.graph.binary(Binary::Add, ramp, correction)
    }

    pub fn hard_sigmoid(&mut self, x: Value, alpha: f32, beta: f32) -> Result<Value> {
        let scaled = self.with_number(Binary::Mul, x, alpha)?;
        let shifted = self.with_number(Binary::Add, scaled, beta)?;
        self.clip(shifted, 0.0, 1.0)
    }

    pub fn floor(&mut self, x: Value) -> Result<Value> {
        let whole = self.apply(Unary::Truncate, x)?;
        let went_up = self.graph.binary(Binary::Less, x, whole)?;
        self.graph.binary(Binary::Sub, whole, went_up)
    }

    pub fn ceil(&mut self, x: Value) -> Result<Value> {
        let whole = self.apply(Unary::Truncate, x)?;
        let went_down = self.graph.binary(Binary::Less, whole, x)?;
        self.graph.binary(Binary::Add, whole, went_down)
    }

    pub fn sign(&mut self, x: Value) -> Result<Value> {
        let positive = self.number_with(Binary::Less, 0.0, x)?;
        let negative = self.with_number(Binary::Less, x, 0.0)?;
        self.graph.binary(Binary::Sub, positive, negative)
    }
}
