//! Functions of whole rows. All kernel sets share this code.

use super::{Memory, extents};
use crate::format::{Op, RowFunction};
use crate::{argmax, math};

#[inline(never)]
pub(super) unsafe fn run(op: &Op, memory: Memory) {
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

#[inline(never)]
fn softmax(input: &[f32], out: &mut [f32], logarithm: bool) {
    let largest = input.iter().fold(f32::NEG_INFINITY, |most, &x| if x > most { x } else { most });
    out.iter_mut().zip(input).for_each(|(out, x)| *out = math::exp(x - largest));
    let total: f32 = out.iter().sum();
    if logarithm {
        let total = libm::logf(total);
        out.iter_mut().zip(input).for_each(|(out, x)| *out = x - largest - total);
    } else {
        out.iter_mut().for_each(|out| *out /= total);
    }
}

/// The product of two computed matrices. A constant right-hand side makes a dense layer instead.
#[inline(never)]
pub(super) unsafe fn multiply(op: &Op, memory: Memory) {
    // SAFETY: these are the operation's spans.
    let (left, right, out, cols, depth): (&[f32], &[f32], &mut [f32], _, _) = unsafe {
        let (rows, cols, depth) = extents(op);
        let left = memory.read(op.args[0], rows * depth);
        (
            left,
            memory.read(op.args[1], depth * cols),
            memory.write(op.out, rows * cols),
            cols,
            depth,
        )
    };
    for (out, left) in out.chunks_exact_mut(cols).zip(left.chunks_exact(depth)) {
        out.fill(0.0);
        for (factor, right) in left.iter().zip(right.chunks_exact(cols)) {
            out.iter_mut().zip(right).for_each(|(out, value)| *out += factor * value);
        }
    }
}
