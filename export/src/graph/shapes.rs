//! Shapes, and the indices of their elements.

use anyhow::{Result, ensure};
use rlopt::format::MAX_RANK;

use super::MAX_ELEMENTS;

/// The number of elements in a shape, which must be within the limits.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= 2 * MAX_RANK, "a value has more than {} dimensions", 2 * MAX_RANK);
    let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    ensure!(count > 0, "the shape {shape:?} is empty");
    ensure!(count <= MAX_ELEMENTS, "the shape {shape:?} has more than {MAX_ELEMENTS} elements");
    Ok(count)
}

/// The shape that both broadcast to.
pub fn common_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*size == other || *size == 1 || other == 1, "cannot broadcast {a:?} with {b:?}");
        *size = other.max(*size);
    }
    element_count(&shape)?;
    Ok(shape)
}

/// For each element of `to`, the element of `from` that broadcasting puts there.
pub(crate) fn broadcast_indices(from: &[usize], to: &[usize]) -> Vec<u32> {
    let mut steps = vec![0; to.len()];
    let mut stride = 1;
    for (step, &size) in steps.iter_mut().rev().zip(from.iter().rev()) {
        *step = if size == 1 { 0 } else { stride };
        stride *= size;
    }
    strided(to, &steps)
}

/// The offsets of a walk over `shape` that moves by `steps[axis]` along each axis.
pub(crate) fn strided(shape: &[usize], steps: &[usize]) -> Vec<u32> {
    shape.iter().zip(steps).fold(vec![0], |starts, (&size, &step)| {
        starts.iter().flat_map(|start| (0..size).map(move |i| start + (i * step) as u32)).collect()
    })
}

/// Whether each index is one more than the one before it.
pub(crate) fn is_run(indices: &[u32]) -> bool {
    indices.windows(2).all(|pair| pair[0] + 1 == pair[1])
}
