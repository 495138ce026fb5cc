//! Operators that pick elements.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::builder::Builder;
use super::call::Call;
use super::constant::steps_between;
use super::tensor::{Data, Tensor, count, distinct_axes, position, to_shape};

/// An axis of the source, and the positions along it to visit.
type Walk = (usize, Vec<usize>);

impl Builder<'_> {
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
        let (table, index_values) = (self.value(&table)?, self.value(indices)?);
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

pub(super) fn slice(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let (starts, ends) = (call.required_integers(1, "starts")?, call.required_integers(2, "ends")?);
    ensure!(starts.len() <= x.rank(), "it has more starts than {:?} has axes", x.shape);
    let axes = match call.integers(3, "axes")? {
        Some(axes) => distinct_axes(axes, x.rank())?,
        None => list(0..starts.len()),
    };
    let ones = vec![1; starts.len()];
    let steps = call.integers(4, "steps")?.unwrap_or(&ones);
    ensure!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
        "its starts, ends, axes and steps differ in number"
    );

    let mut walks = Vec::new();
    for (i, &axis) in axes.iter().enumerate() {
        let (size, step) = (x.shape[axis] as i64, steps[i]);
        // A backward walk ends before the first element at the latest, and starts on the last.
        let (lowest, highest) = if step < 0 { (-1, size - 1) } else { (0, size) };
        let absolute = |bound: i64| if bound < 0 { bound + size } else { bound };
        let start = absolute(starts[i]).max(0).min(highest);
        let end = absolute(ends[i]).max(lowest).min(highest);
        let visits = 0..steps_between(start, end, step)? as i64;
        walks.push((axis, visits.map(|visit| (start + visit * step) as usize).collect()));
    }
    b.take(x, walks)
}

pub(super) fn tile(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, repeats) = (call.input(0)?, to_shape(call.required_integers(1, "repeats")?)?);
    ensure!(repeats.len() == x.rank(), "the repeats {repeats:?} do not fit {:?}", x.shape);
    let shape: Vec<usize> =
        x.shape.iter().zip(repeats).map(|(size, times)| size.saturating_mul(times)).collect();
    count(&shape)?;
    let cycle = |axis: usize| (axis, (0..x.shape[axis]).cycle().take(shape[axis]).collect());
    b.take(x, (0..x.rank()).map(cycle).collect())
}

pub(super) fn split(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let (x, parts) = (call.input(0)?, call.node.output.len());
    let axis = x.axis(call.int("axis")?.unwrap_or(0))?;
    let (size, sizes) = (x.shape[axis], call.integers(1, "split")?);
    let agrees = call.int("num_outputs")?.is_none_or(|number| number == parts as i64)
        && sizes.is_none_or(|sizes| sizes.len() == parts);
    ensure!(parts > 0 && agrees, "its {parts} outputs are not the number of its parts");

    let mut start = 0;
    let mut results = Vec::new();
    for part in 0..parts {
        let left = size - start;
        let length = match sizes {
            Some(sizes) => usize::try_from(sizes[part]).ok().filter(|&length| length <= left),
            None => Some(size.div_ceil(parts).min(left)),
        };
        let length = length.with_context(|| format!("its parts do not add up to {size}"))?;
        results.push(b.take_range(x, axis, start..start + length)?);
        start += length;
    }
    ensure!(start == size, "its parts do not add up to {size}");
    Ok(results)
}
