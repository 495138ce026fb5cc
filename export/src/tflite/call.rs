//! An operator's inputs and options.

use anyhow::{Context, Result, bail};

use super::flatbuffer::Table;
use super::schema::{Operator, StoredTensor};
use crate::graph::Unary;
use crate::import::{Builder, Tensor};

pub(super) struct Call<'a> {
    pub operator: &'a Operator<'a>,
    pub inputs: Vec<Option<Tensor>>,
    /// Its first output, as the file describes it.
    pub result: StoredTensor<'a>,
}

impl Call<'_> {
    pub fn options(&self) -> Table<'_> {
        self.operator.options
    }

    /// The 32-bit option with this number.
    pub fn int(&self, field: usize) -> Result<i64> {
        self.options().number::<i32>(field).map(i64::from)
    }

    pub fn optional(&self, index: usize) -> Option<&Tensor> {
        self.inputs.get(index)?.as_ref()
    }

    pub fn input(&self, index: usize) -> Result<&Tensor> {
        self.optional(index).with_context(|| format!("its input {index} is missing"))
    }

    pub fn all_inputs(&self) -> Result<Vec<&Tensor>> {
        (0..self.inputs.len()).map(|index| self.input(index)).collect()
    }

    pub fn integers(&self, index: usize) -> Result<&[i64]> {
        self.input(index)?
            .exact()
            .with_context(|| format!("its input {index} must be constant integers"))
    }

    pub fn integer(&self, index: usize) -> Result<i64> {
        match self.integers(index)? {
            &[integer] => Ok(integer),
            _ => bail!("its input {index} must be a single integer"),
        }
    }

    /// Applies the activation that the option with this number names.
    pub fn activate(&self, b: &mut Builder, x: &Tensor, field: usize) -> Result<Tensor> {
        let [low, high] = match self.options().number::<i8>(field)? {
            0 => return Ok(x.clone()),
            1 => [0.0, f32::INFINITY],
            2 => [-1.0, 1.0],
            3 => [0.0, 6.0],
            4 => return b.map(x, |b, x| b.apply(Unary::Tanh, x)),
            other => bail!("the fused activation {other} is not supported"),
        };
        let value = b.value(x)?;
        let clipped = b.clip(value, low, high)?;
        b.tensor(x.ty, clipped)
    }
}
