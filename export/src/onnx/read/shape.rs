//! Operators that keep every element and change the arrangement.

use anyhow::{Context, Result};

use super::call::Call;
use crate::import::Builder;
use crate::import::arithmetic::broadcast;
use crate::import::tensor::{Tensor, Type, check_rank, distinct_axes, to_shape};

pub(super) fn shape(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let rank = x.rank() as i64;
    let bound = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let (start, end) = (call.int("start")?.unwrap_or(0), call.int("end")?.unwrap_or(rank));
    let sizes = x.shape.get(bound(start)..bound(end)).unwrap_or_default();
    b.exact(Type::I64, &[sizes.len()], sizes.iter().map(|&size| size as i64))
}

pub(super) fn reshape(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, given) = (call.input(0)?, call.required_integers(1, "shape")?);
    let zero_copies = !call.flag("allowzero", false)?;
    let size = |(axis, &size): (usize, &i64)| match size {
        0 if zero_copies => x.shape.get(axis).map_or(0, |&size| size as i64),
        _ => size,
    };
    b.reshape_inferring(x, &given.iter().enumerate().map(size).collect::<Vec<_>>())
}

pub(super) fn flatten(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, axis) = (call.input(0)?, call.int("axis")?.unwrap_or(1));
    let (outer, inner) =
        x.shape.split_at(if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? });
    b.reshape(x, &[outer.iter().product(), inner.iter().product()])
}

pub(super) fn unsqueeze(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, axes) = (call.input(0)?, call.required_integers(1, "axes")?);
    let rank = x.rank() + axes.len();
    check_rank(rank)?;
    let mut axes = distinct_axes(axes, rank)?;
    axes.sort_unstable();
    let mut shape = x.shape.clone();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    b.reshape(x, &shape)
}

pub(super) fn transpose(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let reversed: Vec<i64> = (0..x.rank() as i64).rev().collect();
    b.permute(x, call.ints("perm")?.unwrap_or(&reversed))
}

pub(super) fn expand(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, shape) = (call.input(0)?, to_shape(call.required_integers(1, "shape")?)?);
    b.expand(x, &broadcast(&x.shape, &shape)?)
}

pub(super) fn concat(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (first, parts) = (call.input(0)?, call.all_inputs()?);
    let axis = first.axis(call.int("axis")?.context("it has no axis")?)?;
    b.concat(&parts, axis)
}
