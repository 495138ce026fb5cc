//! Picks elements.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::tensor::{Data, count, position, to_shape};
use super::{Builder, Tensor, Type, common_type};
use crate::graph::{Binary, strided};

/// An axis of the source, and the positions along it to visit.
pub(crate) type Walk = (usize, Vec<usize>);

impl Builder {
    /// Elements of the flattened `x`. `indices` is only run for an affordable shape with elements.
    pub fn select(
        &mut self,
        x: &Tensor,
        shape: &[usize],
        indices: impl FnOnce() -> Vec<u32>,
    ) -> Result<Tensor> {
        let elements = count(shape)?;
        // Listing the indices takes a pass for each axis.
        self.spend(elements * shape.len())?;
        match &x.data {
            _ if elements == 0 => self.exact(x.ty, shape, []),
            Data::Exact(values) => {
                let picked = indices().into_iter().filter_map(|i| values.get(i as usize).copied());
                self.exact(x.ty, shape, picked)
            }
            Data::Node(value) => {
                let picked = self.graph.select(*value, indices(), shape)?;
                self.moved(x, picked)
            }
        }
    }

    /// The tensor that has one axis for each walk. The walks must cover each axis of `x` once.
    pub fn walk(&mut self, x: &Tensor, walks: &[Walk]) -> Result<Tensor> {
        let shape: Vec<usize> = walks.iter().map(|(_, positions)| positions.len()).collect();
        // The positions were listed even if the result is empty.
        self.spend(shape.iter().sum())?;
        self.select(x, &shape, || {
            walks.iter().fold(vec![0], |starts, (axis, positions)| {
                let stride: usize = x.shape[axis + 1..].iter().product();
                let from = |start: u32| positions.iter().map(move |i| start + (i * stride) as u32);
                starts.into_iter().flat_map(from).collect()
            })
        })
    }

    /// Only the given positions along some axes, and everything along the others.
    pub fn take(&mut self, x: &Tensor, mut walks: Vec<Walk>) -> Result<Tensor> {
        for (axis, &size) in x.shape.iter().enumerate() {
            if walks.iter().all(|walk| walk.0 != axis) {
                walks.push((axis, (0..size).collect()));
            }
        }
        walks.sort_by_key(|walk| walk.0);
        self.walk(x, &walks)
    }

    pub fn take_range(&mut self, x: &Tensor, axis: usize, range: Range<usize>) -> Result<Tensor> {
        self.take(x, vec![(axis, range.collect())])
    }

    /// The positions of a slice along an axis, whose bounds are as in Python.
    pub fn slice_walk(
        &self,
        x: &Tensor,
        axis: usize,
        [start, end, step]: [i64; 3],
    ) -> Result<Walk> {
        let size = x.shape[axis] as i64;
        // A backward walk ends before the first element at the latest, and starts on the last.
        let (lowest, highest) = if step < 0 { (-1, size - 1) } else { (0, size) };
        let absolute = |bound: i64| if bound < 0 { bound + size } else { bound };
        let (start, end) =
            (absolute(start).max(0).min(highest), absolute(end).max(lowest).min(highest));
        let visits = 0..steps_between(start, end, step)? as i64;
        Ok((axis, visits.map(|visit| (start + visit * step) as usize).collect()))
    }

    pub fn tile(&mut self, x: &Tensor, repeats: &[i64]) -> Result<Tensor> {
        let repeats = to_shape(repeats)?;
        ensure!(repeats.len() == x.rank(), "the repeats {repeats:?} do not fit {:?}", x.shape);
        let shape: Vec<usize> =
            x.shape.iter().zip(repeats).map(|(size, times)| size.saturating_mul(times)).collect();
        count(&shape)?;
        let cycle = |axis: usize| (axis, (0..x.shape[axis]).cycle().take(shape[axis]).collect());
        self.take(x, (0..x.rank()).map(cycle).collect())
    }

    /// Cuts an axis into `parts`, which have these sizes or else are equal but for the last.
    pub fn split(
        &mut self,
        x: &Tensor,
        axis: usize,
        parts: usize,
        sizes: Option<&[i64]>,
    ) -> Result<Vec<Tensor>> {
        let agrees = parts > 0 && sizes.is_none_or(|sizes| sizes.len() == parts);
        ensure!(agrees, "its {parts} outputs are not the number of its parts");
        let (size, mut start, mut results) = (x.shape[axis], 0, Vec::new());
        for part in 0..parts {
            let left = size - start;
            let length = match sizes {
                Some(sizes) => usize::try_from(sizes[part]).ok().filter(|&length| length <= left),
                None => Some(size.div_ceil(parts).min(left)),
            };
            let length = length.with_context(|| format!("its parts do not add up to {size}"))?;
            results.push(self.take_range(x, axis, start..start + length)?);
            start += length;
        }
        ensure!(start == size, "its parts do not add up to {size}");
        Ok(results)
    }

    /// The integers from a start to before a limit, by a step.
    pub fn range(&mut self, inputs: [&Tensor; 3]) -> Result<Tensor> {
        let [Some(&[start]), Some(&[limit]), Some(&[step])] = inputs.map(Tensor::exact) else {
            bail!("its start, limit and delta must be constant integers")
        };
        let length = steps_between(start, limit, step)?;
        let values = std::iter::successors(Some(start), |x| x.checked_add(step)).take(length);
        self.exact(common_type(&inputs)?, &[length], values)
    }

    /// Adds an axis that says which of the `categories`, a list of constants, each element equals.
    pub fn matches(&mut self, x: &Tensor, categories: &Tensor, axis: i64) -> Result<Tensor> {
        // An input that `f32` rounds is larger than any constant that it holds exactly.
        let x = self.insert_axis(&Tensor { input: None, ..x.clone() }, axis)?;
        let mut shape = vec![1; x.rank()];
        shape[x.axis(axis)?] = categories.elements();
        let categories = self.reshape(categories, &shape)?;
        self.binary(Binary::Equal, &x, &categories)
    }

    /// Adds an axis of `depth` positions, which has `on` at each element's own and `off` elsewhere.
    pub fn one_hot(
        &mut self,
        indices: &Tensor,
        depth: i64,
        axis: i64,
        [off, on]: [&Tensor; 2],
    ) -> Result<Tensor> {
        let positions = self.exact(Type::I64, &to_shape(&[depth])?, 0..depth)?;
        let indices = self.cast(indices, Type::I64)?;
        let is_own = self.matches(&indices, &positions, axis)?;
        let (off, on) = (self.reshape(off, &[])?, self.reshape(on, &[])?);
        self.choose(&is_own, &on, &off)
    }

    /// Slices of `x`, whose positions along its first axes are the rows of `indices`.
    pub fn gather_nd(&mut self, x: &Tensor, indices: &Tensor) -> Result<Tensor> {
        let (&axes, leading) = indices.shape.split_last().context("its indices are a scalar")?;
        ensure!(
            (1..=x.rank()).contains(&axes),
            "indices of {:?} do not fit {:?}",
            indices.shape,
            x.shape
        );
        let mut flat = self.number(indices.ty, 0.0)?;
        for (axis, &size) in x.shape[..axes].iter().enumerate() {
            let own = self.take_range(indices, leading.len(), axis..axis + 1)?;
            let (own, size) =
                (self.positions(&own, size)?, self.exact(indices.ty, &[], [size as i64])?);
            let before = self.binary(Binary::Mul, &flat, &size)?;
            flat = self.binary(Binary::Add, &before, &own)?;
        }
        let slices =
            self.reshape(x, &[&[x.shape[..axes].iter().product()], &x.shape[axes..]].concat())?;
        let flat = self.reshape(&flat, leading)?;
        self.gather(&slices, &flat, 0)
    }

    /// For each of the `indices`, the element of `x` that is at its own place but for `axis`.
    pub fn gather_elements(&mut self, x: &Tensor, indices: &Tensor, axis: usize) -> Result<Tensor> {
        let fits = indices.rank() == x.rank()
            && (0..x.rank()).all(|it| it == axis || indices.shape[it] <= x.shape[it]);
        ensure!(fits, "indices of {:?} do not fit {:?}", indices.shape, x.shape);
        let stride = |axis: usize| x.shape[axis + 1..].iter().product::<usize>();
        let steps: Vec<usize> =
            (0..x.rank()).map(|it| if it == axis { 0 } else { stride(it) }).collect();
        let starts = self.exact(
            indices.ty,
            &indices.shape,
            strided(&indices.shape, &steps).into_iter().map(i64::from),
        )?;
        let (own, step) = (
            self.positions(indices, x.shape[axis])?,
            self.exact(indices.ty, &[], [stride(axis) as i64])?,
        );
        let offsets = self.binary(Binary::Mul, &own, &step)?;
        let (flat, all) =
            (self.binary(Binary::Add, &starts, &offsets)?, self.reshape(x, &[x.elements()])?);
        self.gather(&all, &flat, 0)
    }

    /// Indices along an axis of this size, without the negative ones that count from its end.
    pub fn positions(&mut self, indices: &Tensor, size: usize) -> Result<Tensor> {
        // An index that `f32` would round is out of range.
        let indices = Tensor { input: None, ..indices.clone() };
        let (zero, size) =
            (self.number(indices.ty, 0.0)?, self.exact(indices.ty, &[], [size as i64])?);
        let (is_negative, wrapped) = (
            self.binary(Binary::Less, &indices, &zero)?,
            self.binary(Binary::Add, &indices, &size)?,
        );
        self.choose(&is_negative, &wrapped, &indices)
    }

    pub fn gather(&mut self, x: &Tensor, indices: &Tensor, axis: usize) -> Result<Tensor> {
        ensure!(!indices.ty.is_float(), "its indices are {}", indices.ty);
        let size = x.shape[axis];
        if let Some(constants) = indices.exact() {
            let checked = |&index: &i64| {
                position(index, size)
                    .with_context(|| format!("the index {index} is out of range for size {size}"))
            };
            let positions = constants.iter().map(checked).collect::<Result<_>>()?;
            let picked = self.take(x, vec![(axis, positions)])?;
            let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
            return self.reshape(&picked, &shape);
        }
        // The graph gathers along the first axis, so `axis` goes there and the result's come back.
        let order: Vec<usize> = [axis..axis + 1, 0..axis, axis + 1..x.rank()].map(list).concat();
        let table = self.transpose(x, &order)?;
        let (table, index_values) = (self.value_to_move(&table)?, self.value_to_move(indices)?);
        let gathered = self.graph.gather(table, index_values)?;
        let gathered = self.moved(x, gathered)?;
        let (added, rank) = (indices.rank(), gathered.rank());
        let order = [added..added + axis, 0..added, added + axis..rank].map(list).concat();
        self.transpose(&gathered, &order)
    }
}

fn list(range: Range<usize>) -> Vec<usize> {
    range.collect()
}

/// How many of `start`, `start + step` and so on come before `end`.
fn steps_between(start: i64, end: i64, step: i64) -> Result<usize> {
    ensure!(step != 0, "its step is zero");
    let distance = if (end > start) == (step > 0) { end.abs_diff(start) } else { 0 };
    distance.div_ceil(step.unsigned_abs()).try_into().context("the range is too long")
}
