//! Keeps every element, and changes the arrangement.

use anyhow::{Context, Result, ensure};

use super::arithmetic::broadcast;
use super::tensor::{Data, Scales, count, distinct_axes, to_shape};
use super::{Builder, Tensor, common_type};
use crate::graph::broadcast_indices;

impl Builder {
    pub fn reshape(&mut self, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
        ensure!(count(shape)? == x.elements(), "cannot reshape {:?} to {shape:?}", x.shape);
        match x.data {
            _ if x.shape == shape => Ok(x.clone()),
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
        let moved = |scales: &Scales| Scales {
            axis: order.iter().position(|&axis| axis == scales.axis).unwrap_or(0),
            ..scales.clone()
        };
        Ok(Tensor {
            scales: x.scales.as_ref().map(moved),
            ..self.walk(x, &walks.collect::<Vec<_>>())?
        })
    }

    /// Reshapes to sizes of which one may be −1, for whatever is left.
    pub fn reshape_inferring(&mut self, x: &Tensor, given: &[i64]) -> Result<Tensor> {
        let inferred = given.iter().position(|&size| size == -1);
        let size = |(axis, &size): (usize, &i64)| if inferred == Some(axis) { 1 } else { size };
        let mut shape = to_shape(&given.iter().enumerate().map(size).collect::<Vec<_>>())?;
        if let Some(axis) = inferred {
            let size = x.elements().checked_div(count(&shape)?);
            shape[axis] =
                size.with_context(|| format!("cannot reshape {:?} to {given:?}", x.shape))?;
        }
        self.reshape(x, &shape)
    }

    /// Adds an axis of size 1, which may count from the end of the result.
    pub fn insert_axis(&mut self, x: &Tensor, axis: i64) -> Result<Tensor> {
        let mut shape = x.shape.clone();
        shape.insert(distinct_axes(&[axis], x.rank() + 1)?[0], 1);
        self.reshape(x, &shape)
    }

    /// Removes axes of size 1, or all of those if none is named.
    pub fn squeeze(&mut self, x: &Tensor, axes: &[i64]) -> Result<Tensor> {
        let axes = match axes {
            [] => (0..x.rank()).filter(|&axis| x.shape[axis] == 1).collect(),
            _ => distinct_axes(axes, x.rank())?,
        };
        self.reshape(x, &without(&x.shape, &axes))
    }

    /// As [`Self::transpose`], for an order from a file.
    pub fn permute(&mut self, x: &Tensor, order: &[i64]) -> Result<Tensor> {
        let order = distinct_axes(order, x.rank())?;
        ensure!(order.len() == x.rank(), "{order:?} is not an order of the axes of {:?}", x.shape);
        self.transpose(x, &order)
    }

    /// `axis` must be one of the first part's.
    pub fn concat(&mut self, parts: &[&Tensor], axis: usize) -> Result<Tensor> {
        let ty = common_type(parts)?;
        let (first, mut parts) = (parts[0], parts.to_vec());
        let mut shape = first.shape.clone();
        for part in parts.iter().skip(1) {
            let fits = part.rank() == first.rank()
                && without(&part.shape, &[axis]) == without(&first.shape, &[axis]);
            ensure!(
                fits,
                "cannot concatenate {:?} and {:?} on axis {axis}",
                first.shape,
                part.shape
            );
            shape[axis] = shape[axis].saturating_add(part.shape[axis]);
        }
        count(&shape)?;
        parts.retain(|part| part.elements() > 0);

        if let Some(exact) = parts.iter().map(|part| part.exact()).collect::<Option<Vec<_>>>() {
            let outer: usize = if parts.is_empty() { 0 } else { shape[..axis].iter().product() };
            let pieces = |index: usize| {
                exact.iter().flat_map(move |part| part.chunks(part.len() / outer).nth(index))
            };
            return self.exact(ty, &shape, (0..outer).flat_map(pieces).flatten().copied());
        }
        let values =
            parts.iter().map(|part| self.value_to_move(part)).collect::<Result<Vec<_>>>()?;
        let joined = self.graph.concat(&values, axis)?;
        let (whole, input) = (parts.iter().all(|part| part.whole), self.common_input(&parts));
        Ok(Tensor { whole, input, ..self.tensor(ty, joined)? })
    }
}

/// The dimensions other than `axes`.
pub(crate) fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    let kept = shape.iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
    kept.map(|(_, &size)| size).collect()
}
