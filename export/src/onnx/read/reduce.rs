//! Operators along axes.

use anyhow::Result;

use super::call::Call;
use crate::graph::{Binary, RowFunction, Unary};
use crate::import::shape::without;
use crate::import::tensor::distinct_axes;
use crate::import::{Builder, Reduction, Tensor};

fn axes(call: &Call, x: &Tensor) -> Result<Vec<usize>> {
    match (call.integers(1, "axes")?, call.flag("noop_with_empty_axes", false)?) {
        (None | Some([]), false) => Ok((0..x.rank()).collect()),
        (axes, _) => distinct_axes(axes.unwrap_or_default(), x.rank()),
    }
}

pub(super) fn reduce(b: &mut Builder, call: &Call, reduction: Reduction) -> Result<Tensor> {
    let x = call.input(0)?;
    b.reduce_keeping(reduction, x, &axes(call, x)?, call.flag("keepdims", true)?)
}

/// Over all axes but the batch and the channels.
pub(super) fn global_pool(b: &mut Builder, x: &Tensor, reduction: Reduction) -> Result<Tensor> {
    b.reduce(reduction, x, &Vec::from_iter(2..x.rank()))
}

pub(super) fn arg_max(b: &mut Builder, call: &Call, x: &Tensor) -> Result<Tensor> {
    let axis = call.int("axis")?.unwrap_or(0);
    let index = b.arg_max(x, x.axis(axis)?, call.flag("select_last_index", false)?)?;
    if call.flag("keepdims", true)? { Ok(index) } else { b.squeeze(&index, &[axis]) }
}

/// `opset` says which of its two meanings the axis has.
pub(super) fn softmax(
    b: &mut Builder,
    call: &Call,
    x: &Tensor,
    opset: i64,
    function: RowFunction,
) -> Result<Tensor> {
    let axes = match call.int("axis")? {
        axis if opset < 13 => (x.axis(axis.unwrap_or(1))?..x.rank()).collect(),
        axis => vec![x.axis(axis.unwrap_or(-1))?],
    };
    b.along_axes(function, 0.0, x, &axes)
}

/// The largest element is taken out first, so that no exponential overflows.
pub(super) fn log_sum_exp(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, axes) = (call.input(0)?, axes(call, call.input(0)?)?);
    let largest = b.reduce(Reduction::Pairwise(Binary::Max), x, &axes)?;
    // An infinite one would make NaN of itself.
    let largest = b.map(&largest, |b, largest| b.clip(largest, f32::MIN, f32::MAX))?;
    let shifted = b.binary(Binary::Sub, x, &largest)?;
    let exponentials = b.map(&shifted, |b, x| b.apply(Unary::Exp, x))?;
    let sum = b.reduce(Reduction::Sum, &exponentials, &axes)?;
    let logarithm = b.map(&sum, |b, sum| b.apply(Unary::Log, sum))?;
    let result = b.binary(Binary::Add, &logarithm, &largest)?;
    if call.flag("keepdims", true)? {
        Ok(result)
    } else {
        b.reshape(&result, &without(&x.shape, &axes))
    }
}
