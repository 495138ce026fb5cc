//! Operators along axes. The graph works along the last one, so the others are moved there.

use anyhow::{Result, ensure};

use super::arithmetic::check_arithmetic;
use super::builder::Builder;
use super::call::Call;
use super::quantiles;
use super::shape::{as_matrix, without};
use super::tensor::{Tensor, Type, distinct_axes};
use crate::graph::{Binary, RowFunction, Unary};

#[derive(Clone, Copy)]
pub(super) enum Reduction {
    Sum,
    Mean,
    L1,
    L2,
    SumSquare,
    Pairwise(Binary),
}

impl Builder<'_> {
    /// Reduces distinct `axes` to size 1.
    pub fn reduce(&mut self, reduction: Reduction, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        let rows = self.rows(x, axes)?;
        let reduced = self.reduce_rows(reduction, &rows)?;
        self.reshape(&reduced, &with_ones(&x.shape, axes))
    }

    /// The other axes in their order, then `axes` merged into one.
    fn rows(&mut self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        ensure!(x.elements() > 0, "the shape {:?} is empty", x.shape);
        let mut order: Vec<usize> = (0..x.rank()).collect();
        order.sort_by_key(|axis| axes.contains(axis));
        let moved = self.transpose(x, &order)?;
        let mut shape = without(&x.shape, axes);
        shape.push(axes.iter().map(|&axis| x.shape[axis]).product());
        if shape == moved.shape { Ok(moved) } else { self.reshape(&moved, &shape) }
    }

    fn reduce_rows(&mut self, reduction: Reduction, x: &Tensor) -> Result<Tensor> {
        match reduction {
            Reduction::Sum if x.exact().is_some() => self.pairwise(Binary::Add, x),
            Reduction::Sum => {
                check_arithmetic(x.ty)?;
                let value = self.value(x)?;
                let sum = match quantiles::count(self, x)? {
                    Some(count) => count,
                    None => self.graph.row(RowFunction::Sum, 0.0, value)?,
                };
                self.moved(x, sum)
            }
            Reduction::Mean => {
                let sum = self.reduce_rows(Reduction::Sum, x)?;
                // Without the axis of size 1, the division can be folded into a look-up.
                let sum = self.reshape(&sum, &x.shape[..x.rank() - 1])?;
                let size = self.number(x.ty, (x.elements() / sum.elements()) as f32)?;
                self.binary(Binary::Div, &sum, &size)
            }
            Reduction::L1 => self.abs(x).and_then(|sizes| self.reduce_rows(Reduction::Sum, &sizes)),
            Reduction::SumSquare => {
                let squares = self.binary(Binary::Mul, x, x)?;
                self.reduce_rows(Reduction::Sum, &squares)
            }
            Reduction::L2 => {
                let sum = self.reduce_rows(Reduction::SumSquare, x)?;
                let sum = self.float_value(&sum)?;
                let root = self.apply(Unary::Sqrt, sum)?;
                self.tensor(x.ty, root)
            }
            Reduction::Pairwise(function) => self.pairwise(function, x),
        }
    }

    /// Combines the halves of the last axis, so that the number of nodes is logarithmic.
    fn pairwise(&mut self, function: Binary, x: &Tensor) -> Result<Tensor> {
        let axis = x.axis(-1)?;
        let (size, half) = (x.shape[axis], x.shape[axis] / 2);
        if half == 0 {
            return Ok(x.clone());
        }
        let left = self.take_range(x, axis, 0..half)?;
        let right = self.take_range(x, axis, half..2 * half)?;
        let pairs = self.binary(function, &left, &right)?;
        let result = self.pairwise(function, &pairs)?;
        if size == 2 * half {
            return Ok(result);
        }
        let odd = self.take_range(x, axis, size - 1..size)?;
        self.binary(function, &result, &odd)
    }

    /// A function over the last axis that keeps the shape.
    pub fn along_rows(
        &mut self,
        function: RowFunction,
        epsilon: f32,
        x: &Tensor,
    ) -> Result<Tensor> {
        let value = self.float_value(x)?;
        let result = self.graph.row(function, epsilon, value)?;
        self.tensor(x.ty, result)
    }

    /// The same over all the axes from `axis` on, taken as one.
    pub fn along_tail(
        &mut self,
        function: RowFunction,
        epsilon: f32,
        x: &Tensor,
        axis: usize,
    ) -> Result<Tensor> {
        let rows = if axis + 1 == x.rank() { x.clone() } else { as_matrix(self, x, axis)? };
        let result = self.along_rows(function, epsilon, &rows)?;
        self.reshape(&result, &x.shape)
    }
}

fn with_ones(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    let size = |(axis, &size): (usize, &usize)| if axes.contains(&axis) { 1 } else { size };
    shape.iter().enumerate().map(size).collect()
}

fn reduced_shape(call: &Call, x: &Tensor, axes: &[usize]) -> Result<Vec<usize>> {
    let keep = call.flag("keepdims", true)?;
    Ok(if keep { with_ones(&x.shape, axes) } else { without(&x.shape, axes) })
}

pub(super) fn reduce(b: &mut Builder, call: &Call, reduction: Reduction) -> Result<Tensor> {
    let x = call.input(0)?;
    let axes = match (call.integers(1, "axes")?, call.flag("noop_with_empty_axes", false)?) {
        (None | Some([]), false) => (0..x.rank()).collect(),
        (axes, _) => distinct_axes(axes.unwrap_or_default(), x.rank())?,
    };
    let reduced = b.reduce(reduction, x, &axes)?;
    b.reshape(&reduced, &reduced_shape(call, x, &axes)?)
}

pub(super) fn arg_max(b: &mut Builder, call: &Call, x: &Tensor) -> Result<Tensor> {
    let axis = x.axis(call.int("axis")?.unwrap_or(0))?;
    let (size, last_wins) = (x.shape[axis], call.flag("select_last_index", false)?);
    let mut rows = b.rows(x, &[axis])?;
    if last_wins {
        rows = b.take(&rows, vec![(x.rank() - 1, (0..size).rev().collect())])?;
    }
    let rows = b.value(&rows)?;
    let mut index = b.graph.row(RowFunction::ArgMax, 0.0, rows)?;
    if last_wins {
        index = b.number_with(Binary::Sub, (size - 1) as f32, index)?;
    }
    let index = b.tensor(Type::I64, index)?;
    b.reshape(&index, &reduced_shape(call, x, &[axis])?)
}

pub(super) fn softmax(b: &mut Builder, call: &Call, function: RowFunction) -> Result<Tensor> {
    let (x, axis) = (call.input(0)?, call.int("axis")?);
    if call.opset < 13 {
        return b.along_tail(function, 0.0, x, x.axis(axis.unwrap_or(1))?);
    }
    // Swapping two axes is its own inverse.
    let mut order: Vec<usize> = (0..x.rank()).collect();
    order.swap(x.axis(axis.unwrap_or(-1))?, x.axis(-1)?);
    let rows = b.transpose(x, &order)?;
    let result = b.along_rows(function, 0.0, &rows)?;
    b.transpose(&result, &order)
}
