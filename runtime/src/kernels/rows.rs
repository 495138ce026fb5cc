//! Functions of whole rows. A row is summed from left to right, in every kernel set.

use super::{Kernel, Memory, Simd, extents};
use crate::format::{Op, RowFunction, TILE};
use crate::simd::Floats;
use crate::{argmax, math};

#[inline(always)]
pub(super) unsafe fn run<S: Simd>(simd: S, op: &Op, memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        match RowFunction::from_code(op.variant) {
            Some(RowFunction::Softmax | RowFunction::LogSoftmax) => {
                simd.floats().call::<Exponentials>(op, memory, 0, 0);
            }
            Some(_) => {}
            None => return,
        }
        each_row(op, memory);
    }
}

/// The first half of a softmax: the exponential of each element less its row's largest.
struct Exponentials;

impl Kernel for Exponentials {
    #[inline(always)]
    unsafe fn run<S: Simd>(simd: S, op: &Op, memory: Memory, _: usize, _: usize) {
        let f = simd.floats();
        // SAFETY: these are the operation's spans.
        let (input, out, cols): (&[f32], &mut [f32], _) = unsafe {
            let (rows, cols, _) = extents(op);
            (memory.read(op.args[0], rows * cols), memory.write(op.out, rows * cols), cols)
        };
        for (input, out) in input.chunks_exact(cols).zip(out.chunks_exact_mut(cols)) {
            let ((tiles, rest), mut lanes) =
                (input.as_chunks::<TILE>(), f.splat(f32::NEG_INFINITY));
            for tile in tiles {
                lanes = f.max(f.load(tile), lanes);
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

#[inline(never)]
unsafe fn each_row(op: &Op, memory: Memory) {
    let Some(function) = RowFunction::from_code(op.variant) else { return };
    // SAFETY: each slice is a row of one of the operation's spans.
    unsafe {
        let (rows, cols, _) = extents(op);
        let width = if function.reduces() { 1 } else { cols };
        for row in 0..rows {
            let input = memory.read(op.args[0] + 4 * (row * cols) as u32, cols);
            let out = memory.write(op.out + 4 * (row * width) as u32, width);
            match function {
                RowFunction::ArgMax => out.fill(argmax(input).unwrap_or(0) as u32 as f32),
                RowFunction::Sum => out.fill(input.iter().sum()),
                RowFunction::Normalize => normalize(input, out, op.params[0]),
                RowFunction::Softmax => softmax(input, out, false),
                RowFunction::LogSoftmax => softmax(input, out, true),
            }
        }
    }
}

#[inline(never)]
fn normalize(input: &[f32], out: &mut [f32], epsilon: f32) {
    let count = input.len() as f32;
    let mean = input.iter().sum::<f32>() / count;
    let variance = input.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / count;
    let scale = 1.0 / libm::sqrtf(variance + epsilon);
    out.iter_mut().zip(input).for_each(|(out, x)| *out = (x - mean) * scale);
}

/// `out` holds the [`Exponentials`].
#[inline(never)]
fn softmax(input: &[f32], out: &mut [f32], logarithm: bool) {
    let total: f32 = out.iter().sum();
    if logarithm {
        let (largest, total) = (largest(input), libm::logf(total));
        out.iter_mut().zip(input).for_each(|(out, x)| *out = x - largest - total);
    } else {
        out.iter_mut().for_each(|out| *out /= total);
    }
}
