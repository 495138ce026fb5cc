//! The operators of the `ai.onnx.ml` domain that fill in missing values and encode categories.

use anyhow::{Context, Result, bail, ensure};

use super::call::Call;
use super::constant::decode;
use crate::graph::Binary;
use crate::import::{Builder, Tensor, Type};

/// The list in the attribute that starts with `prefix`, and ends with the name of its type.
fn list(b: &mut Builder, call: &Call, prefix: &str) -> Result<Tensor> {
    let name = |suffix: &str| format!("{prefix}_{suffix}");
    let (integers, floats) = (call.ints(&name("int64s"))?, call.floats(&name("floats"))?);
    let (strings, tensor) = (call.strings(&name("strings"))?, call.tensor(&name("tensor"))?);
    match (integers, floats, strings, tensor) {
        (Some(integers @ [_, ..]), ..) => {
            b.exact(Type::I64, &[integers.len()], integers.iter().copied())
        }
        (_, Some(floats @ [_, ..]), ..) => b.floats(Type::F32, &[floats.len()], floats.to_vec()),
        (_, _, Some(strings @ [_, ..]), _) => b.strings(&[strings.len()], strings),
        (.., Some(tensor)) => {
            decode(b, tensor, call.folder).and_then(|it| b.reshape(&it, &[it.elements()]))
        }
        _ => bail!("it has no {prefix}"),
    }
}

pub(super) fn imputer(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, values) = (call.input(0)?, list(b, call, "imputed_value")?);
    let fits = values.elements() == 1 || x.shape.last() == Some(&values.elements());
    ensure!(fits, "{} imputed values do not fit the shape {:?}", values.elements(), x.shape);
    let (float, integer) = (
        call.float("replaced_value_float")?.unwrap_or(0.0),
        call.int("replaced_value_int64")?.unwrap_or(0),
    );
    let is_missing = if x.ty.is_float() && float.is_nan() {
        b.not_equal(x, x)?
    } else {
        let replaced =
            if x.ty.is_float() { b.number(x.ty, float)? } else { b.exact(x.ty, &[], [integer])? };
        b.binary(Binary::Equal, x, &replaced)?
    };
    let values = b.cast(&values, x.ty)?;
    b.choose(&is_missing, &values, x)
}

pub(super) fn one_hot_encoder(b: &mut Builder, call: &Call) -> Result<Tensor> {
    // Without this, an unknown category is an error. A run cannot fail, so it always gives zeros.
    call.ignore("zeros");
    let categories = list(b, call, "cats")?;
    let x = b.cast(&Tensor { input: None, ..call.input(0)?.clone() }, categories.ty)?;
    let matches = b.matches(&x, &categories, -1)?;
    b.cast(&matches, Type::F32)
}

pub(super) fn label_encoder(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, keys, values) = (call.input(0)?, list(b, call, "keys")?, list(b, call, "values")?);
    ensure!(
        keys.shape == values.shape,
        "it has {} keys and {} values",
        keys.elements(),
        values.elements()
    );
    let (integer, float) =
        (call.int("default_int64")?.unwrap_or(-1), call.float("default_float")?.unwrap_or(-0.0));
    let string = call.string("default_string")?.map_or(b"_Unused".to_vec(), Vec::clone);
    let default = match (call.tensor("default_tensor")?, values.ty) {
        (Some(tensor), _) => decode(b, tensor, call.folder)?,
        (_, Type::String) => b.strings(&[1], &[string])?,
        (_, ty) if ty.is_float() => b.floats(ty, &[1], vec![float])?,
        (_, ty) => b.exact(ty, &[1], [integer])?,
    };
    let default = b.reshape(&default, &[1]).context("its default is not one value")?;

    // The default comes first, and is the best of a row in which no key matches.
    let mut matches = b.matches(x, &keys, -1)?;
    if b.constants(&keys).is_some_and(|keys| keys.iter().any(|key| key.is_nan())) {
        let (x_is_nan, key_is_nan) = (b.not_equal(x, x)?, b.not_equal(&keys, &keys)?);
        let x_is_nan = b.insert_axis(&x_is_nan, -1)?;
        let both = b.binary(Binary::Min, &x_is_nan, &key_is_nan)?;
        matches = b.binary(Binary::Max, &matches, &both)?;
    }
    let always = b.number(Type::Bool, 1.0)?;
    let always = b.expand(&always, &[&x.shape[..], &[1]].concat())?;
    let matches = b.concat(&[&always, &matches], x.rank())?;
    let index = b.arg_max(&matches, x.rank(), true)?;
    let (index, table) = (b.reshape(&index, &x.shape)?, b.concat(&[&default, &values], 0)?);
    b.gather(&table, &index, 0)
}
