//! Matrix products.

use anyhow::{Context, Result, bail, ensure};

use super::arithmetic::broadcast;
use super::tensor::Data;
use super::{Builder, Tensor, common_type};
use crate::graph::{Binary, Dense, Filter, Recurrent, Window};

impl Builder {
    /// The elements of a float constant.
    pub fn constants(&self, x: &Tensor) -> Option<&[f32]> {
        match x.data {
            Data::Node(value) => self.graph.as_constant(value),
            Data::Exact(_) => None,
        }
    }

    /// The elements of a tensor that must be a float constant. An error calls it `name`.
    pub fn parameter(&self, x: &Tensor, name: &str) -> Result<Vec<f32>> {
        Ok(self
            .constants(x)
            .with_context(|| format!("its {name} must be constant floats"))?
            .to_vec())
    }

    /// A layer whose weights are a constant of the shape `[inputs, outputs]`. It computes with
    /// integers if both they and `x` are quantized.
    pub fn linear(&mut self, x: &Tensor, weights: &Tensor, bias: Vec<f32>) -> Result<Tensor> {
        let value = self.float_value(x)?;
        let Some(scales) = weights.scales_along(1).filter(|_| self.graph.scaling(value).is_some())
        else {
            return self.dense(x, self.parameter(weights, "weights")?, bias);
        };
        let (depth, mut shape) = (weights.shape[0], x.shape.clone());
        ensure!(shape.pop() == Some(depth), "cannot multiply {:?} by {:?}", x.shape, weights.shape);
        shape.push(bias.len());
        let by_output = self.transpose(weights, &[1, 0])?;
        let filter = Filter {
            weights: self.parameter(&by_output, "weights")?,
            bias,
            groups: 1,
            scales: Some(scales),
        };
        let line = self.graph.reshape(value, &[1, 1, x.elements() / depth, depth])?;
        let result = self.graph.convolve(line, &filter, Window::POINT, Default::default())?;
        let result = self.graph.reshape(result, &shape)?;
        self.tensor(x.ty, result)
    }

    pub fn dense(&mut self, x: &Tensor, weights: Vec<f32>, bias: Vec<f32>) -> Result<Tensor> {
        let value = self.float_value(x)?;
        if self.constants(x).is_some() {
            self.spend(x.elements().saturating_mul(bias.len()))?;
        }
        let result = self.graph.dense(value, Dense { weights, bias, relu: false })?;
        self.tensor(x.ty, result)
    }

    /// See [`crate::Graph::recurrent`]. Each of the `states` is one row for each sequence.
    pub fn recurrent(
        &mut self,
        x: &Tensor,
        states: &[&Tensor],
        layer: Recurrent,
    ) -> Result<Tensor> {
        self.spend(layer.input_weights.len() + layer.state_weights.len())?;
        let state = self.concat(states, 1)?;
        let (steps, state) = (self.float_value(x)?, self.float_value(&state)?);
        let result = self.graph.recurrent(steps, state, layer)?;
        self.tensor(x.ty, result)
    }

    /// NumPy's `matmul`.
    pub fn matmul(&mut self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let ty = common_type(&[a, b])?;
        let mismatch = || format!("cannot multiply {:?} by {:?}", a.shape, b.shape);
        // A vector is a matrix of one row on the left, or one column on the right.
        let (left_batch, rows, depth) = match &a.shape[..] {
            [] => bail!(mismatch()),
            [depth] => (&[][..], None, *depth),
            [batch @ .., rows, depth] => (batch, Some(*rows), *depth),
        };
        let (right_batch, cols) = match &b.shape[..] {
            [size] if *size == depth => (&[][..], None),
            [batch @ .., size, cols] if *size == depth => (batch, Some(*cols)),
            _ => bail!(mismatch()),
        };
        let batch = broadcast(left_batch, right_batch).with_context(mismatch)?;
        let shape = [&batch, rows.as_slice(), cols.as_slice()].concat();
        let (rows, cols) = (rows.unwrap_or(1), cols.unwrap_or(1));

        if self.constants(b).is_some_and(|weights| weights.len() == depth * cols) {
            let weights = self.reshape(b, &[depth, cols])?;
            let product = self.linear(a, &weights, vec![0.0; cols])?;
            return self.reshape(&product, &shape);
        }
        let mut operand = |x: &Tensor, own_batch: &[usize], matrix: [usize; 2]| {
            let x = self.reshape(x, &[own_batch, &matrix].concat())?;
            let x = self.expand(&x, &[&batch[..], &matrix].concat())?;
            self.float_value(&x)
        };
        let left = operand(a, left_batch, [rows, depth])?;
        let right = operand(b, right_batch, [depth, cols])?;
        if self.constants(a).and(self.constants(b)).is_some() {
            self.spend(self.graph.elements(left).saturating_mul(cols))?;
        }
        let product = self.graph.matmul(left, right)?;
        let product = self.graph.reshape(product, &shape)?;
        self.tensor(ty, product)
    }

    pub fn scale(&mut self, x: &Tensor, factor: f32) -> Result<Tensor> {
        if factor == 1.0 && x.ty.is_float() {
            return Ok(x.clone());
        }
        let value = self.float_value(x)?;
        let scaled = self.with_number(Binary::Mul, value, factor)?;
        self.tensor(x.ty, scaled)
    }

    /// `function(x, operand)` in the shape of `x`; left out if `operand` is all `neutral`.
    pub fn adjust(
        &mut self,
        function: Binary,
        x: &Tensor,
        operand: &Tensor,
        neutral: f32,
    ) -> Result<Tensor> {
        let fits = broadcast(&x.shape, &operand.shape)? == x.shape;
        ensure!(fits, "cannot broadcast {:?} to {:?}", operand.shape, x.shape);
        if self.uniform(operand) == Some(neutral) {
            return Ok(x.clone());
        }
        let operand = self.cast(operand, x.ty)?;
        self.binary(function, x, &operand)
    }
}
