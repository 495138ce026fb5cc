//! Runs a compiled model on rows of numbers, whatever its tensors' types.

use anyhow::{Result, bail, ensure};
use rlopt::{AlignedBytes, Element, ElementType, Model, Tensor};

/// A model with scratch memory.
pub struct Session<'a> {
    model: Model<'a>,
    inputs: Vec<Tensor<'a>>,
    outputs: Vec<Tensor<'a>>,
    scratch: AlignedBytes,
}

impl<'a> Session<'a> {
    /// Allocates the scratch memory.
    pub fn new(model: Model<'a>) -> Self {
        let scratch = AlignedBytes::zeroed(model.scratch_size());
        Self {
            model,
            inputs: model.inputs().collect(),
            outputs: model.outputs().collect(),
            scratch,
        }
    }

    /// Writes one value for every element of every input, in order, and returns the scratch memory.
    pub fn set<T: Copy + Into<f64>>(&mut self, mut row: &[T]) -> Result<&mut [u8]> {
        let expected: usize = self.inputs.iter().map(Tensor::elements).sum();
        ensure!(row.len() == expected, "a row has {} values, not {expected}", row.len());
        for input in &self.inputs {
            let values =
                row.split_off(..input.elements()).unwrap_or_default().iter().map(|&x| x.into());
            match input.element_type() {
                ElementType::F32 => store(input, &mut self.scratch, values.map(|x| x as f32)),
                ElementType::F64 => store(input, &mut self.scratch, values),
                ElementType::I32 => store(input, &mut self.scratch, values.map(|x| x as i32)),
                ElementType::I64 => store(input, &mut self.scratch, values.map(|x| x as i64)),
                ElementType::U8 => store(input, &mut self.scratch, values.map(|x| x as u8)),
                ElementType::I8 => store(input, &mut self.scratch, values.map(|x| x as i8)),
                other => bail!("unknown element type {}", other.name()),
            }?;
        }
        Ok(&mut self.scratch)
    }

    /// The values of each output for a row of inputs.
    pub fn run<T: Copy + Into<f64>>(&mut self, row: &[T]) -> Result<Vec<Vec<f32>>> {
        self.set(row)?;
        self.model.run(&mut self.scratch)?;
        let read = |output: &Tensor| match output.element_type() {
            ElementType::F32 => load(output, &self.scratch, |x: f32| x),
            ElementType::F64 => load(output, &self.scratch, |x: f64| x as f32),
            ElementType::I32 => load(output, &self.scratch, |x: i32| x as f32),
            ElementType::I64 => load(output, &self.scratch, |x: i64| x as f32),
            ElementType::U8 => load(output, &self.scratch, |x: u8| f32::from(x)),
            ElementType::I8 => load(output, &self.scratch, |x: i8| f32::from(x)),
            other => bail!("unknown element type {}", other.name()),
        };
        self.outputs.iter().map(read).collect()
    }
}

fn store<T: Element>(
    tensor: &Tensor,
    scratch: &mut [u8],
    values: impl Iterator<Item = T>,
) -> Result<()> {
    tensor.view_mut(scratch)?.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
    Ok(())
}

fn load<T: Element>(tensor: &Tensor, scratch: &[u8], convert: fn(T) -> f32) -> Result<Vec<f32>> {
    Ok(tensor.view(scratch)?.iter().copied().map(convert).collect())
}
