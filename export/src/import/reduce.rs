//! Functions along axes. The graph works along the last one, so the others are moved there.

use anyhow::{Result, ensure};

use super::arithmetic::check_arithmetic;
use super::shape::without;
use super::tensor::Data;
use super::{Builder, Tensor, Type, quantiles};
use crate::graph::{Binary, RowFunction, Unary, Window};

#[derive(Clone, Copy)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    L1,
    L2,
    SumSquare,
    Pairwise(Binary),
}

impl Builder {
    /// Reduces distinct `axes` to size 1.
    pub fn reduce(&mut self, reduction: Reduction, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        let reduced = match self.reduce_pixels(reduction, x, axes)? {
            Some(reduced) => reduced,
            None => self.rows(x, axes).and_then(|rows| self.reduce_rows(reduction, &rows))?,
        };
        let reduced = self.reshape(&reduced, &with_ones(&x.shape, axes))?;
        self.follow_reduction(reduction, x, axes, &reduced);
        Ok(reduced)
    }

    /// The same, without the axes unless they are kept.
    pub fn reduce_keeping(
        &mut self,
        reduction: Reduction,
        x: &Tensor,
        axes: &[usize],
        keep: bool,
    ) -> Result<Tensor> {
        let reduced = self.reduce(reduction, x, axes)?;
        if keep { Ok(reduced) } else { self.reshape(&reduced, &without(&x.shape, axes)) }
    }

    /// The mean of each channel of an image as a pooling, which needs no transposition.
    fn reduce_pixels(
        &mut self,
        reduction: Reduction,
        x: &Tensor,
        axes: &[usize],
    ) -> Result<Option<Tensor>> {
        let (Reduction::Mean, Data::Node(value), true) = (reduction, &x.data, x.ty.is_float())
        else {
            return Ok(None);
        };
        let stored = self.graph.stored_channels_last(*value);
        let pixel_axes = if stored.is_some() { 2..x.rank() } else { 1..x.rank().max(1) - 1 };
        let pixels: usize = axes.iter().map(|&axis| x.shape[axis]).product();
        let window = Window { size: [1, pixels], ..Window::POINT };
        if axes.is_empty()
            || pixel_axes.len() != axes.len()
            || !axes.iter().all(|axis| pixel_axes.contains(axis))
            || window.check().is_err()
        {
            return Ok(None);
        }
        self.value(x)?;
        let shape = [x.shape[0], 1, pixels, x.elements() / x.shape[0] / pixels];
        let line = self.graph.reshape(stored.unwrap_or(*value), &shape)?;
        let mut mean = self.average_pool(line, window, Default::default(), Default::default())?;
        if stored.is_some() {
            mean = self.graph.channels_first(mean)?;
        }
        self.tensor(x.ty, mean).map(Some)
    }

    /// The position of the largest element along an axis, which is left with size 1.
    pub fn arg_max(&mut self, x: &Tensor, axis: usize, last_wins: bool) -> Result<Tensor> {
        let (size, mut rows) = (x.shape[axis], self.rows(x, &[axis])?);
        if last_wins {
            rows = self.take(&rows, vec![(x.rank() - 1, (0..size).rev().collect())])?;
        }
        let rows = self.value(&rows)?;
        let mut index = self.graph.row(RowFunction::ArgMax, 0.0, rows)?;
        if last_wins {
            index = self.number_with(Binary::Sub, (size - 1) as f32, index)?;
        }
        let index = self.tensor(Type::I64, index)?;
        self.reshape(&index, &with_ones(&x.shape, &[axis]))
    }

    /// A function that keeps the shape, over distinct `axes` taken as one.
    pub fn along_axes(
        &mut self,
        function: RowFunction,
        epsilon: f32,
        x: &Tensor,
        axes: &[usize],
    ) -> Result<Tensor> {
        let rows = self.rows(x, axes)?;
        let result = self.along_rows(function, epsilon, &rows)?;
        let order = axes_last(x.rank(), axes);
        let result =
            self.reshape(&result, &Vec::from_iter(order.iter().map(|&axis| x.shape[axis])))?;
        let mut back: Vec<usize> = (0..x.rank()).collect();
        back.sort_by_key(|&place| order[place]);
        self.transpose(&result, &back)
    }

    /// The other axes in their order, then `axes` merged into one.
    fn rows(&mut self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        ensure!(x.elements() > 0, "the shape {:?} is empty", x.shape);
        let moved = self.transpose(x, &axes_last(x.rank(), axes))?;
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
                Ok(Tensor { whole: x.whole, ..self.tensor(x.ty, sum)? })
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
}

/// The order of the axes that puts some at the end.
fn axes_last(rank: usize, axes: &[usize]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rank).collect();
    order.sort_by_key(|axis| axes.contains(axis));
    order
}

fn with_ones(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    let size = |(axis, &size): (usize, &usize)| if axes.contains(&axis) { 1 } else { size };
    shape.iter().enumerate().map(size).collect()
}
