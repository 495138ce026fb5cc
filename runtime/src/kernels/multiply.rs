//! The product of two computed matrices. A constant right-hand side makes a dense layer instead.
//!
//! Each element is summed from zero in the order of the depth, so blocking changes no bit.

use super::{Kernel, Memory, Simd, extents};
use crate::format::{Op, TILE};
use crate::simd::Floats;

/// A block's rows and tiles.
const ROWS: usize = 4;
const TILES: usize = 2;

#[inline(always)]
pub(super) unsafe fn run<S: Simd>(simd: S, op: &Op, memory: Memory) {
    let fits =
        (op.rows as usize).is_multiple_of(ROWS) && (op.cols as usize).is_multiple_of(TILES * TILE);
    // SAFETY: the caller's promise.
    unsafe {
        if fits && S::FLOAT_BLOCKING.block_tiles > 0 {
            simd.floats().call::<Blocks>(op, memory, 0, 0);
        } else {
            by_rows(op, memory);
        }
    }
}

/// For a result that whole blocks cover.
struct Blocks;

impl Kernel for Blocks {
    #[inline(always)]
    unsafe fn run<S: Simd>(simd: S, op: &Op, memory: Memory, _: usize, _: usize) {
        let f = simd.floats();
        // SAFETY: every block lies within the operation's spans.
        unsafe {
            let (rows, cols, depth) = extents(op);
            let (left, right) =
                (memory.source::<f32>(op.args[0]), memory.source::<f32>(op.args[1]));
            let out = memory.target::<f32>(op.out);
            for row in (0..rows).step_by(ROWS) {
                for col in (0..cols).step_by(TILES * TILE) {
                    let mut sums = [[f.splat(0.0); TILES]; ROWS];
                    for k in 0..depth {
                        for (r, sums) in sums.iter_mut().enumerate() {
                            let factor = f.splat(*left.add((row + r) * depth + k));
                            for (t, sum) in sums.iter_mut().enumerate() {
                                let values = f.load(&*right.add(k * cols + col + t * TILE).cast());
                                *sum = f.add(*sum, f.mul(factor, values));
                            }
                        }
                    }
                    for (r, sums) in sums.into_iter().enumerate() {
                        for (t, sum) in sums.into_iter().enumerate() {
                            *out.add((row + r) * cols + col + t * TILE).cast() = f.to_array(sum);
                        }
                    }
                }
            }
        }
    }
}

#[inline(never)]
unsafe fn by_rows(op: &Op, memory: Memory) {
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
