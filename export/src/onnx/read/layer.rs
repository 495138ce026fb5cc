//! Matrix products and normalisation.

use anyhow::{Context, Result, bail, ensure};

use super::arithmetic::broadcast;
use super::builder::Builder;
use super::call::Call;
use super::tensor::{Data, Tensor, common_type};
use crate::graph::{Binary, Dense, RowFunction, Unary};

const DEFAULT_EPSILON: f32 = 1e-5;

impl Builder<'_> {
    /// The elements of a float constant.
    fn constants(&self, x: &Tensor) -> Option<&[f32]> {
        match x.data {
            Data::Node(value) => self.graph.as_constant(value),
            Data::Exact(_) => None,
        }
    }

    pub fn dense(&mut self, x: &Tensor, weights: Vec<f32>, bias: Vec<f32>) -> Result<Tensor> {
        let value = self.float_value(x)?;
        if self.constants(x).is_some() {
            self.spend(x.elements().saturating_mul(bias.len()))?;
        }
        let result = self.graph.dense(value, Dense { weights, bias, relu: false })?;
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

        if let Some(weights) = self.constants(b).filter(|weights| weights.len() == depth * cols) {
            let product = self.dense(a, weights.to_vec(), vec![0.0; cols])?;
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

    fn scale(&mut self, x: &Tensor, factor: f32) -> Result<Tensor> {
        let value = self.float_value(x)?;
        let scaled = self.with_number(Binary::Mul, value, factor)?;
        self.tensor(x.ty, scaled)
    }

    /// `function(x, operand)` in the shape of `x`; left out if `operand` is all `neutral`.
    fn adjust(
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

pub(super) fn gemm(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let mut matrix = |index: usize, transposed: &str| {
        let x = call.input(index)?;
        ensure!(x.rank() == 2, "its input {index} has the shape {:?}, not a matrix's", x.shape);
        b.transpose(x, if call.flag(transposed, false)? { &[1, 0] } else { &[0, 1] })
    };
    let (left, right) = (matrix(0, "transA")?, matrix(1, "transB")?);
    let right = b.scale(&right, call.float("alpha")?.unwrap_or(1.0))?;
    let beta = call.float("beta")?.unwrap_or(1.0);
    let Some(offset) = call.optional(2) else { return b.matmul(&left, &right) };
    let offset = b.scale(offset, beta)?;

    // The optimizer would fold an addition into the layer too, but lose the sign of a zero bias.
    let cols = right.shape[1];
    if let (Some(weights), Some(bias)) = (b.constants(&right), b.constants(&offset))
        && (offset.shape == [cols] || offset.shape == [1, cols])
    {
        common_type(&[&left, &right, &offset])?;
        return b.dense(&left, weights.to_vec(), bias.to_vec());
    }
    let product = b.matmul(&left, &right)?;
    b.adjust(Binary::Add, &product, &offset, 0.0)
}

pub(super) fn layer_normalization(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let axis = x.axis(call.int("axis")?.unwrap_or(-1))?;
    let epsilon = call.float("epsilon")?.unwrap_or(DEFAULT_EPSILON);
    call.ignore("stash_type");
    let normal = b.along_tail(RowFunction::Normalize, epsilon, x, axis)?;
    let scaled = b.adjust(Binary::Mul, &normal, call.input(1)?, 1.0)?;
    match call.optional(2) {
        Some(bias) => b.adjust(Binary::Add, &scaled, bias, 0.0),
        None => Ok(scaled),
    }
}

pub(super) fn batch_normalization(b: &mut Builder, call: &Call) -> Result<Tensor> {
    // Before operator set 14, only the outputs for the statistics tell the mode.
    let has_statistics = call.node.output.iter().skip(1).any(|name| !name.is_empty());
    let training = call.flag("training_mode", false)? || has_statistics;
    ensure!(!training, "training mode is not supported");
    ensure!(call.flag("spatial", true)?, "spatial = 0 is not supported");
    call.ignore("momentum");

    let x = call.input(0)?;
    let mut shape = vec![1; x.rank().saturating_sub(1)];
    if let Some(channels) = shape.first_mut() {
        *channels = x.shape[1];
    }
    let mut per_channel = |index: usize| {
        let parameter = b.reshape(call.input(index)?, &shape)?;
        b.float_value(&parameter)
    };
    let (scale, bias) = (per_channel(1)?, per_channel(2)?);
    let (mean, variance) = (per_channel(3)?, per_channel(4)?);
    let epsilon = call.float("epsilon")?.unwrap_or(DEFAULT_EPSILON);
    let variance = b.with_number(Binary::Add, variance, epsilon)?;
    let deviation = b.apply(Unary::Sqrt, variance)?;
    let factor = b.graph.binary(Binary::Div, scale, deviation)?;

    let value = b.float_value(x)?;
    let steps = [(Binary::Sub, mean), (Binary::Mul, factor), (Binary::Add, bias)];
    let result = steps.into_iter().try_fold(value, |x, (step, y)| b.graph.binary(step, x, y))?;
    b.tensor(x.ty, result)
}
