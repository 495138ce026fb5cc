//! Runs an ONNX file in tract, as a second opinion on what the file means.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tract_onnx::prelude::*;

use crate::Row;
use crate::compare::Answers;

/// An ONNX model, optimized by tract.
pub struct Tract {
    /// The plan, for callers that bring their own tensors.
    pub plan: Arc<TypedRunnableModel>,
}

impl Tract {
    /// Loads a file whose shapes are all known.
    pub fn load(mut file: &[u8]) -> Result<Self> {
        Ok(Self {
            plan: tract_onnx::onnx()
                .model_for_read(&mut file)?
                .into_optimized()?
                .into_runnable()?,
        })
    }

    /// A row as the model's input tensors.
    pub fn tensors(&self, mut row: &[f32]) -> Result<TVec<TValue>> {
        let model = self.plan.model();
        let mut tensors = TVec::new();
        for index in 0..model.inputs.len() {
            let fact = model.input_fact(index)?;
            let shape = fact.shape.as_concrete().context("an input has a symbolic shape")?;
            let values =
                row.split_off(..shape.iter().product::<usize>()).context("the row is too short")?;
            tensors.push(
                Tensor::from_shape(shape, values)?.cast_to_dt(fact.datum_type)?.into_owned().into(),
            );
        }
        ensure!(row.is_empty(), "the row is too long");
        Ok(tensors)
    }

    /// The outputs for every row.
    pub fn answers(&self, rows: &[Row]) -> Result<Answers> {
        let mut state = self.plan.spawn()?;
        let floats = |output: &TValue| {
            Ok(output.cast_to::<f32>()?.to_plain_array_view::<f32>()?.iter().copied().collect())
        };
        rows.iter().map(|row| state.run(self.tensors(row)?)?.iter().map(floats).collect()).collect()
    }
}
