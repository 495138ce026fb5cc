//! Operators that keep every element and change the arrangement.

use anyhow::{Context, Result, ensure};

use super::arithmetic::broadcast;
use super::builder::Builder;
use super::call::Call;
use super::tensor::{Data, Tensor, Type, check_rank, common_type, count, distinct_axes, to_shape};
use crate::graph::broadcast_indices;

impl Builder<'_> {
    pub fn reshape(&mut self, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
        ensure!(count(shape)? == x.elements(), "cannot reshape {:?} to {shape:?}", x.shape);
        match x.data {
            Data::Exact(_) => Ok(Tensor { shape: shape.to_vec(), ..x.clone() }),
            Data::Node(value) => self.graph.reshape(value, shape).and_then(|y| self.moved(x, y)),
        }
    }

    /// `shape` must be one that `x` broadcasts to.
    pub fn expand(&mut self, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let elements = count(shape)?;
        ensure!(broadcast(&x.shape, shape)? == shape, "cannot expand {:?} to {shape:?}", x.shape);
        if elements == x.elements() {
            return self.reshape(x, shape);
        }
        self.select(x, shape, || broadcast_indices(&x.shape, shape))
    }

    /// Axis `i` of the result is axis `order[i]` of `x`. `order` must hold each axis once.
    pub fn transpose(&mut self, x: &Tensor, order: &[usize]) -> Result<Tensor> {
        if order.is_sorted() {
            return Ok(x.clone());
        }
        let walks = order.iter().map(|&axis| (axis, (0..x.shape[axis]).collect()));
        self.walk(x, &walks.collect::<Vec<_>>())
    }
}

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
    check_rank(given.len())?;
    let zero_copies = !call.flag("allowzero", false)?;
    let inferred = given.iter().position(|&size| size == -1);
    let size = |(axis, &size): (usize, &i64)| match size {
        0 if zero_copies => x.shape.get(axis).map_or(0, |&size| size as i64),
        _ if inferred == Some(axis) => 1,
        _ => size,
    };
    let mut shape = to_shape(&given.iter().enumerate().map(size).collect::<Vec<_>>())?;
    if let Some(axis) = inferred {
        let size = x.elements().checked_div(count(&shape)?);
        shape[axis] = size.with_context(|| format!("cannot reshape {:?} to {given:?}", x.shape))?;
    }
    b.reshape(x, &shape)
}

/// A matrix of the axes before `axis`, by the rest.
pub(super) fn as_matrix(b: &mut Builder, x: &Tensor, axis: usize) -> Result<Tensor> {
    let (outer, inner) = x.shape.split_at(axis);
    b.reshape(x, &[outer.iter().product(), inner.iter().product()])
}

pub(super) fn flatten(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, axis) = (call.input(0)?, call.int("axis")?.unwrap_or(1));
    as_matrix(b, x, if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? })
}

/// The dimensions other than `axes`.
pub(super) fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    let kept = shape.iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
    kept.map(|(_, &size)| size).collect()
}

pub(super) fn squeeze(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let axes = match call.integers(1, "axes")? {
        None | Some([]) => (0..x.rank()).filter(|&axis| x.shape[axis] == 1).collect(),
        Some(axes) => distinct_axes(axes, x.rank())?,
    };
    b.reshape(x, &without(&x.shape, &axes))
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
    let order = match call.ints("perm")? {
        Some(order) => distinct_axes(order, x.rank())?,
        None => (0..x.rank()).rev().collect(),
    };
    ensure!(order.len() == x.rank(), "{order:?} is not an order of the axes of {:?}", x.shape);
    b.transpose(x, &order)
}

pub(super) fn expand(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, shape) = (call.input(0)?, to_shape(call.required_integers(1, "shape")?)?);
    b.expand(x, &broadcast(&x.shape, &shape)?)
}

pub(super) fn concat(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (first, mut parts) = (call.input(0)?, call.all_inputs()?);
    let ty = common_type(&parts)?;
    let axis = first.axis(call.int("axis")?.context("it has no axis")?)?;
    let mut shape = first.shape.clone();
    for part in parts.iter().skip(1) {
        let fits = part.rank() == first.rank()
            && without(&part.shape, &[axis]) == without(&first.shape, &[axis]);
        ensure!(fits, "cannot concatenate {:?} and {:?} on axis {axis}", first.shape, part.shape);
        shape[axis] = shape[axis].saturating_add(part.shape[axis]);
    }
    count(&shape)?;
    parts.retain(|part| part.elements() > 0);

    if let Some(exact) = parts.iter().map(|part| part.exact()).collect::<Option<Vec<_>>>() {
        let outer: usize = if parts.is_empty() { 0 } else { shape[..axis].iter().product() };
        let pieces = |index: usize| {
            exact.iter().flat_map(move |part| part.chunks(part.len() / outer).nth(index))
        };
        return b.exact(ty, &shape, (0..outer).flat_map(pieces).flatten().copied());
    }
    let values = parts.iter().map(|part| b.value(part)).collect::<Result<Vec<_>>>()?;
    let joined = b.graph.concat(&values, axis)?;
    Ok(Tensor { whole: parts.iter().all(|part| part.whole), ..b.tensor(ty, joined)? })
}
