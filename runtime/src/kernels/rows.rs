//! Functions of whole rows. A row is summed from left to right, in every kernel set.

use core::array::from_fn;

use super::{Kernel, Memory, Step, extents};
use crate::format::{Op, RowFunction, TILE};
use crate::simd::{Floats, Simd, Tiles};
use crate::{argmax, math};

pub(super) fn choose<S: Simd>(op: &Op) -> Step {
    match RowFunction::from_code(op.variant) {
        Some(RowFunction::ArgMax) => largest_of_each,
        Some(function) if function.is_softmax() => any_softmax::<S>,
        _ => each_row,
    }
}

unsafe fn largest_of_each(op: &Op, memory: Memory, _: usize, _: usize) {
    // SAFETY: each row lies within the operation's spans.
    unsafe {
        let (rows, cols, _) = extents(op);
        for (row, out) in memory.write::<f32>(op.out, rows).iter_mut().enumerate() {
            let input = memory.read(op.args[0] + 4 * (row * cols) as u32, cols);
            *out = argmax(input).unwrap_or(0) as u32 as f32;
        }
    }
}

unsafe fn any_softmax<S: Simd>(op: &Op, memory: Memory, _: usize, _: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        S::call::<Exponentials>(op, memory, 0, 0);
        if op.variant == RowFunction::LogSoftmax as u32 {
            // The largest exponential is 1, beside which the sum of small ones would be rounded away.
            let (rows, cols, _) = extents(op);
            for row in memory.write::<f32>(op.out, rows * cols).chunks_exact_mut(cols) {
                if let Some(largest) = row.iter_mut().find(|exponential| **exponential == 1.0) {
                    *largest = 0.0;
                }
            }
        }
        each_row(op, memory, 0, 0);
    }
}

/// The first half of a softmax: the exponential of each element less its row's largest.
struct Exponentials;

impl<S: Simd> Kernel<S> for Exponentials {
    #[inline(always)]
    unsafe fn run(simd: S, op: &Op, memory: Memory, _: usize, _: usize) {
        let f = simd.tiles();
        // SAFETY: these are the operation's spans.
        let (input, out, cols): (&[f32], &mut [f32], _) = unsafe {
            let (rows, cols, _) = extents(op);
            (memory.read(op.args[0], rows * cols), memory.write(op.out, rows * cols), cols)
        };
        for (input, out) in input.chunks_exact(cols).zip(out.chunks_exact_mut(cols)) {
            let ((tiles, rest), mut lanes) =
                (input.as_chunks::<TILE>(), f.splat(f32::NEG_INFINITY));
            for tile in tiles {
                lanes = f.max(f.load_tile(tile), lanes);
            }
            let (a, b) = (largest(&f.to_array(lanes)), largest(rest));
            let most = if a > b { a } else { b };
            for (out, x) in out.iter_mut().zip(input) {
                *out = x - most;
            }
        }
        for out in out {
            *out = math::exp(*out);
        }
    }
}

#[inline(always)]
fn largest(values: &[f32]) -> f32 {
    values.iter().fold(f32::NEG_INFINITY, |most, &x| if x > most { x } else { most })
}

/// Rows that are summed side by side, since each sum must wait for its last addition.
const GROUP: usize = 4;

/// Every function but the argmax, which needs no sum.
#[inline(never)]
unsafe fn each_row(op: &Op, memory: Memory, _: usize, _: usize) {
    let Some(function) = RowFunction::from_code(op.variant) else { return };
    // SAFETY: each slice is a row of one of the operation's spans. `summed` is not used once a
    // row is written.
    unsafe {
        let (rows, cols, _) = extents(op);
        let width = if function.reduces() { 1 } else { cols };
        let read = |address: u32, row: usize| memory.read(address + 4 * (row * cols) as u32, cols);
        let address = if function.is_softmax() { op.out } else { op.args[0] };
        for first in (0..rows).step_by(GROUP) {
            let summed = from_fn(|index| read(address, (first + index).min(rows - 1)));
            let (totals, mut squares) = (sums(summed, |_, x| x), [0.0; GROUP]);
            if matches!(function, RowFunction::Normalize) {
                let means = totals.map(|total| total / cols as f32);
                squares = sums(summed, |row, x| (x - means[row]) * (x - means[row]));
            }
            for ((row, total), squares) in (first..rows).zip(totals).zip(squares) {
                let input = read(op.args[0], row);
                let out = memory.write(op.out + 4 * (row * width) as u32, width);
                match function {
                    RowFunction::ArgMax => {}
                    RowFunction::Sum => out.fill(total),
                    RowFunction::Normalize => normalize(input, out, total, squares, op.params[0]),
                    RowFunction::Softmax => out.iter_mut().for_each(|out| *out /= total),
                    RowFunction::CoarseLogSoftmax => log_softmax(input, out, libm::logf(total)),
                    RowFunction::LogSoftmax => log_softmax(input, out, libm::log1pf(total)),
                }
            }
        }
    }
}

/// Each row's sum of `term` of its index and its elements.
#[inline(always)]
fn sums([a, b, c, d]: [&[f32]; GROUP], term: impl Fn(usize, f32) -> f32) -> [f32; GROUP] {
    let columns = a.iter().zip(b).zip(c).zip(d).map(|(((&a, &b), &c), &d)| [a, b, c, d]);
    columns.fold([-0.0; GROUP], |sums, column| from_fn(|row| sums[row] + term(row, column[row])))
}

/// `squares` is the sum of the squared differences from the mean.
#[inline(never)]
fn normalize(input: &[f32], out: &mut [f32], total: f32, squares: f32, epsilon: f32) {
    let count = input.len() as f32;
    let (mean, scale) = (total / count, 1.0 / libm::sqrtf(squares / count + epsilon));
    out.iter_mut().zip(input).for_each(|(out, x)| *out = (x - mean) * scale);
}

/// `logarithm` is that of the sum of the [`Exponentials`].
#[inline(never)]
fn log_softmax(input: &[f32], out: &mut [f32], logarithm: f32) {
    let largest = largest(input);
    out.iter_mut().zip(input).for_each(|(out, x)| *out = x - largest - logarithm);
}
