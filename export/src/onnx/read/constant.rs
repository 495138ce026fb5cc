//! Stored tensors in each of their encodings, and the operators that make constants.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::call::Call;
use super::files;
use crate::import::Builder;
use crate::import::builder::element_bits;
use crate::import::tensor::{Tensor, Type, count, to_shape};
use crate::onnx::proto::{self, data_type};

pub(super) fn element_type(code: i64) -> Result<Type> {
    Ok(match i32::try_from(code) {
        Ok(data_type::BOOL) => Type::Bool,
        Ok(data_type::INT8) => Type::I8,
        Ok(data_type::INT16) => Type::I16,
        Ok(data_type::INT32) => Type::I32,
        Ok(data_type::INT64) => Type::I64,
        Ok(data_type::UINT8) => Type::U8,
        Ok(data_type::UINT16) => Type::U16,
        Ok(data_type::UINT32) => Type::U32,
        Ok(data_type::UINT64) => Type::U64,
        Ok(data_type::FLOAT16) => Type::F16,
        Ok(data_type::BFLOAT16) => Type::Bf16,
        Ok(data_type::FLOAT) => Type::F32,
        Ok(data_type::DOUBLE) => Type::F64,
        Ok(data_type::STRING) => Type::String,
        _ => bail!("the element type {code} is not supported"),
    })
}

pub(super) fn decode(
    b: &mut Builder,
    stored: &proto::Tensor,
    folder: Option<&Path>,
) -> Result<Tensor> {
    let (ty, shape) = (element_type(stored.data_type.into())?, to_shape(&stored.dims)?);
    if ty == Type::String {
        return b.strings(&shape, &stored.string_data);
    }
    let bits = bits(b, stored, folder)?;
    b.stored(ty, &shape, bits.into_iter())
}

/// The numbers in an attribute, which unlike a tensor's are not rounded to `f32`.
pub(super) fn doubles(
    b: &mut Builder,
    stored: &proto::Tensor,
    folder: Option<&Path>,
) -> Result<Vec<f64>> {
    let convert: fn(u64) -> f64 = match element_type(stored.data_type.into())? {
        Type::F64 => f64::from_bits,
        Type::F32 => |bits| f32::from_bits(bits as u32).into(),
        Type::U8 => |bits| (bits as u8).into(),
        other => bail!("an attribute of {other} is not supported"),
    };
    Ok(bits(b, stored, folder)?.into_iter().map(convert).collect())
}

/// Each element's bits, of which only the type's own width counts.
fn bits(b: &mut Builder, stored: &proto::Tensor, folder: Option<&Path>) -> Result<Vec<u64>> {
    let (ty, shape) = (element_type(stored.data_type.into())?, to_shape(&stored.dims)?);
    let elements = count(&shape)?;
    b.spend(elements)?;
    let size = elements * ty.size();
    let raw = match stored.data_location {
        proto::EXTERNAL => Cow::Owned(files::external(folder, &stored.external_data, size)?),
        _ => Cow::Borrowed(&stored.raw_data),
    };
    ensure!(raw.is_empty() || raw.len() == size, "{} bytes do not fill {shape:?}", raw.len());

    let bits: Box<dyn ExactSizeIterator<Item = u64>> = match ty {
        _ if !raw.is_empty() => Box::new(element_bits(&raw, ty.size())),
        Type::F32 => Box::new(stored.float_data.iter().map(|x| x.to_bits().into())),
        Type::F64 => Box::new(stored.double_data.iter().map(|x| x.to_bits())),
        Type::I64 => Box::new(stored.int64_data.iter().map(|&x| x as u64)),
        Type::U32 | Type::U64 => Box::new(stored.uint64_data.iter().copied()),
        _ => Box::new(stored.int32_data.iter().map(|&x| x as u64)),
    };
    ensure!(bits.len() == elements, "{} values do not fill {shape:?}", bits.len());
    Ok(bits.collect())
}

pub(super) fn constant(b: &mut Builder, call: &Call) -> Result<Tensor> {
    if let Some(stored) = call.tensor("value")? {
        decode(b, stored, call.folder)
    } else if let Some(value) = call.float("value_float")? {
        b.floats(Type::F32, &[], vec![value])
    } else if let Some(values) = call.floats("value_floats")? {
        b.floats(Type::F32, &[values.len()], values.to_vec())
    } else if let Some(value) = call.int("value_int")? {
        b.exact(Type::I64, &[], [value])
    } else if let Some(values) = call.ints("value_ints")? {
        b.exact(Type::I64, &[values.len()], values.iter().copied())
    } else if let Some(values) = call.strings("value_strings")? {
        b.strings(&[values.len()], values)
    } else {
        call.finish()?;
        bail!("it has no value")
    }
}

pub(super) fn of_shape(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let shape = to_shape(call.required_integers(0, "shape")?)?;
    let value = match call.tensor("value")? {
        Some(stored) => decode(b, stored, call.folder)?,
        None => b.floats(Type::F32, &[], vec![0.0])?,
    };
    let value = b.reshape(&value, &[])?;
    b.expand(&value, &shape)
}

pub(super) fn range(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let inputs = [call.input(0)?, call.input(1)?, call.input(2)?];
    b.range(inputs)
}
