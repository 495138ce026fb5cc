//! Stored tensors in each of their encodings, and the operators that make constants.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};

use super::builder::Builder;
use super::call::Call;
use super::files;
use super::tensor::{Tensor, Type, common_type, count, to_shape};
use crate::onnx::proto;

pub(super) fn decode(b: &mut Builder, stored: &proto::Tensor) -> Result<Tensor> {
    let ty = Type::from_code(stored.data_type.into())?;
    let shape = to_shape(&stored.dims)?;
    let elements = count(&shape)?;
    b.spend(elements)?;
    let size = elements * ty.size();
    let raw = match stored.data_location {
        proto::EXTERNAL => Cow::Owned(files::external(b.folder, &stored.external_data, size)?),
        _ => Cow::Borrowed(&stored.raw_data),
    };
    ensure!(raw.is_empty() || raw.len() == size, "{} bytes do not fill {shape:?}", raw.len());

    // Each element's bits, of which only the type's own width counts.
    let bits: Box<dyn ExactSizeIterator<Item = u64>> = match ty {
        _ if !raw.is_empty() => Box::new(raw.chunks(ty.size()).map(little_endian)),
        Type::F32 => Box::new(stored.float_data.iter().map(|x| x.to_bits().into())),
        Type::F64 => Box::new(stored.double_data.iter().map(|x| x.to_bits())),
        Type::I64 => Box::new(stored.int64_data.iter().map(|&x| x as u64)),
        Type::U32 | Type::U64 => Box::new(stored.uint64_data.iter().copied()),
        _ => Box::new(stored.int32_data.iter().map(|&x| x as u64)),
    };
    ensure!(bits.len() == elements, "{} values do not fill {shape:?}", bits.len());
    let float: fn(u64) -> f32 = match ty {
        Type::F16 => |bits| f16::from_bits(bits as u16).to_f32(),
        Type::Bf16 => |bits| bf16::from_bits(bits as u16).to_f32(),
        Type::F32 => |bits| f32::from_bits(bits as u32),
        Type::F64 => |bits| f64::from_bits(bits) as f32,
        _ => return b.exact(ty, &shape, bits.map(|bits| bits as i64)),
    };
    b.floats(ty, &shape, bits.map(float).collect())
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

pub(super) fn constant(b: &mut Builder, call: &Call) -> Result<Tensor> {
    if let Some(stored) = call.tensor("value")? {
        decode(b, stored)
    } else if let Some(value) = call.float("value_float")? {
        b.floats(Type::F32, &[], vec![value])
    } else if let Some(values) = call.floats("value_floats")? {
        b.floats(Type::F32, &[values.len()], values.to_vec())
    } else if let Some(value) = call.int("value_int")? {
        b.exact(Type::I64, &[], [value])
    } else if let Some(values) = call.ints("value_ints")? {
        b.exact(Type::I64, &[values.len()], values.iter().copied())
    } else {
        call.finish()?;
        bail!("it has no value")
    }
}

pub(super) fn of_shape(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let shape = to_shape(call.required_integers(0, "shape")?)?;
    let value = match call.tensor("value")? {
        Some(stored) => decode(b, stored)?,
        None => b.floats(Type::F32, &[], vec![0.0])?,
    };
    let value = b.reshape(&value, &[])?;
    b.expand(&value, &shape)
}

pub(super) fn range(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let inputs = [call.input(0)?, call.input(1)?, call.input(2)?];
    let [Some(&[start]), Some(&[limit]), Some(&[step])] = inputs.map(Tensor::exact) else {
        bail!("its start, limit and delta must be constant integers")
    };
    let length = steps_between(start, limit, step)?;
    let values = std::iter::successors(Some(start), |x| x.checked_add(step)).take(length);
    b.exact(common_type(&inputs)?, &[length], values)
}

/// How many of `start`, `start + step` and so on come before `end`.
pub(super) fn steps_between(start: i64, end: i64, step: i64) -> Result<usize> {
    ensure!(step != 0, "its step is zero");
    let distance = if (end > start) == (step > 0) { end.abs_diff(start) } else { 0 };
    distance.div_ceil(step.unsigned_abs()).try_into().context("the range is too long")
}
