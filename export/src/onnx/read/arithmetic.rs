//! Elementwise operators that take integers as well as floats.

use anyhow::{Result, ensure};

use super::call::Call;
use crate::graph::Binary;
use crate::import::Builder;
use crate::import::tensor::Tensor;

pub(super) fn mean(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let sum = b.fold(Binary::Add, &call.all_inputs()?)?;
    let count = b.number(sum.ty, call.node.input.len() as f32)?;
    b.binary(Binary::Div, &sum, &count)
}

pub(super) fn clip(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let (low, high) = (call.optional(1), call.optional(2));
    let number = |input: Option<&Tensor>, name: &str, default: f32| -> Result<Option<f32>> {
        let Some(input) = input else { return Ok(call.float(name)?.or(Some(default))) };
        ensure!(input.elements() == 1, "its {name} is not a single number");
        Ok(b.uniform(input))
    };
    let numbers = (number(low, "min", f32::NEG_INFINITY)?, number(high, "max", f32::INFINITY)?);
    let has_attributes = !call.node.attribute.is_empty();
    if let (Some(low), Some(high)) = numbers
        && (x.exact().is_none() || has_attributes)
    {
        let value = b.value(x)?;
        let clipped = b.clip(value, low.min(high), high)?;
        return b.tensor(x.ty, clipped);
    }
    ensure!(!has_attributes, "it has bounds in both attributes and inputs");
    let mut result = x.clone();
    for (function, bound) in [(Binary::Max, low), (Binary::Min, high)] {
        if let Some(bound) = bound {
            let bound = b.reshape(bound, &[])?;
            result = b.binary(function, &result, &bound)?;
        }
    }
    Ok(result)
}
