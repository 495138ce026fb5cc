//! Dense layers, with their bias, activation and requantization fused.
//!
//! Weights are stored input by input (quad by quad for int8), the outputs side by side. A kernel
//! keeps a block of `R` rows × `T` tiles of sums in registers, and walks the inputs once. It stores
//! whole tiles, row by row in rising order.

use core::marker::PhantomData;

use super::{Kernel, Memory, Simd, extents};
use crate::format::{Op, QUAD, TILE, flags};
use crate::simd::{Blocking, Floats, Tile};

/// Rows that share each load of the weights.
const BLOCK_ROWS: usize = 4;

/// `for index in 0..count`, for a constant count of at most 8. If the compiler left one such loop
/// rolled, the sums that it indexes would live in memory.
macro_rules! unrolled {
    ($index:ident < $count:expr, $body:block) => {
        unrolled!(@ $index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@ $index:ident, $count:expr, $body:block, $($value:literal)*) => {
        $(if const { $value < $count } {
            let $index: usize = const { $value % $count };
            $body
        })*
    };
}

/// A kind of layer, with a kernel for each size of block.
trait Layer<S: Simd> {
    const BLOCKING: Blocking;

    unsafe fn block<const R: usize, const T: usize>(
        simd: S,
        op: &Op,
        memory: Memory,
        row: usize,
        tile: usize,
    );
}

/// Covers a result with blocks.
///
/// Rows are packed, so a row's last tile spills over the start of the next. Going through the
/// tiles from last to first lets the right values land on top.
#[inline(always)]
unsafe fn cover<S: Simd, L: Layer<S>>(simd: S, op: &Op, memory: Memory) {
    // SAFETY: the caller's promise.
    let (rows, cols, _) = unsafe { extents(op) };
    macro_rules! sweep {
        ($row:expr, $height:expr, $widest:expr, $($width:literal)*) => {{
            let mut rest = cols.div_ceil(TILE);
            while rest > 0 {
                // Two middling blocks hide more latency than a wide one and a narrow one.
                let width = match rest {
                    _ if rest <= $widest => rest,
                    _ if rest < 2 * $widest => rest.div_ceil(2),
                    _ => $widest,
                };
                rest -= width;
                match width {
                    $($width if const { $width <= $widest } => {
                        // SAFETY: the block lies within the rows and the tiles.
                        unsafe { L::block::<$height, $width>(simd, op, memory, $row, rest) }
                    })*
                    _ => {}
                }
            }
        }};
    }

    let mut row = 0;
    while L::BLOCKING.block_tiles > 0 && row + BLOCK_ROWS <= rows {
        sweep!(row, BLOCK_ROWS, L::BLOCKING.block_tiles, 1 2 3 4 5);
        row += BLOCK_ROWS;
    }
    while row < rows {
        sweep!(row, 1, L::BLOCKING.row_tiles, 1 2 3 4 5 6 7 8);
        row += 1;
    }
}

/// How a float layer stores its weights: `f32`, or the bits of an `f16`.
pub(super) trait Weight: Sized {
    fn load<F: Floats>(floats: F, weights: &[Self; TILE]) -> F::Tile;
}

impl Weight for f32 {
    #[inline(always)]
    fn load<F: Floats>(floats: F, weights: &[f32; TILE]) -> F::Tile {
        floats.load(weights)
    }
}

impl Weight for u16 {
    #[inline(always)]
    fn load<F: Floats>(floats: F, weights: &[u16; TILE]) -> F::Tile {
        floats.load_f16(weights)
    }
}

#[inline(always)]
pub(super) unsafe fn float<S: Simd, W: Weight>(simd: S, op: &Op, memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe { cover::<S, Float<W>>(simd, op, memory) }
}

struct Float<W, const R: usize = 0, const T: usize = 0>(PhantomData<W>);

impl<S: Simd, W: Weight> Layer<S> for Float<W> {
    const BLOCKING: Blocking = S::FLOAT_BLOCKING;

    #[inline(always)]
    unsafe fn block<const R: usize, const T: usize>(
        simd: S,
        op: &Op,
        memory: Memory,
        row: usize,
        tile: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            // One row gains nothing from more registers, so sets share that code.
            if R == 1 {
                simd.floats().call::<Float<W, R, T>>(op, memory, row, tile);
            } else {
                simd.call::<Float<W, R, T>>(op, memory, row, tile);
            }
        }
    }
}

impl<W: Weight, const R: usize, const T: usize> Kernel for Float<W, R, T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(simd: S, op: &Op, memory: Memory, row: usize, tile: usize) {
        let f = simd.floats();
        // SAFETY: the weights and the bias are padded to whole tiles, and the input and the
        // result have one to spare.
        unsafe {
            let (rows, cols, depth) = extents(op);
            let input = memory.source::<f32>(op.args[0]).add(row * depth);
            let weights = memory.weights::<[W; TILE]>(op.args[1]).add(tile);
            let bias = memory.weights::<[f32; TILE]>(op.args[2]).add(tile);
            let mut sums = [[f.splat(0.0); T]; R];
            unrolled!(r < R, {
                unrolled!(t < T, { sums[r][t] = f.load(&*bias.add(t)) });
            });

            macro_rules! add_input {
                ($k:expr) => {
                    unrolled!(t < T, {
                        let weight = W::load(f, &*weights.add($k * cols.div_ceil(TILE) + t));
                        unrolled!(r < R, {
                            let value = f.splat(*input.add(r * depth + $k));
                            sums[r][t] = f.add(sums[r][t], f.mul(value, weight));
                        });
                    })
                };
            }
            // Skipping can turn a sum of −0 into +0, so every kernel set must skip alike: only in
            // layers of one row, where none of them uses taller blocks.
            if R == 1 && rows == 1 && op.flags & flags::SPARSE != 0 {
                for start in (0..depth).step_by(u64::BITS as usize) {
                    let mut pending =
                        nonzero(f, input.add(start), (depth - start).min(u64::BITS as usize));
                    while pending != 0 {
                        let k = start + pending.trailing_zeros() as usize;
                        add_input!(k);
                        pending &= pending - 1;
                    }
                }
            } else {
                for k in 0..depth {
                    add_input!(k);
                }
            }

            let (out, floor) =
                (memory.target::<f32>(op.out).add(row * cols + tile * TILE), f.splat(op.params[0]));
            unrolled!(r < R, {
                unrolled!(t < T, {
                    *out.add(r * cols + t * TILE).cast() = f.to_array(f.max(floor, sums[r][t]))
                });
            });
        }
    }
}

/// A bit for each of 1 to 64 values that is not zero. Reads whole tiles.
#[inline(always)]
unsafe fn nonzero<F: Floats>(f: F, values: *const f32, count: usize) -> u64 {
    let mut bits = 0;
    for at in (0..count).step_by(TILE) {
        // SAFETY: the caller's values have a tile to spare.
        bits |= u64::from(f.nonzero(f.load(unsafe { &*values.add(at).cast() }))) << at;
    }
    bits & (u64::MAX >> (u64::BITS as usize - count))
}

#[inline(always)]
pub(super) unsafe fn int8<S: Simd>(simd: S, op: &Op, memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe { cover::<S, Int8>(simd, op, memory) }
}

struct Int8<const R: usize = 0, const T: usize = 0>;

impl<S: Simd> Layer<S> for Int8 {
    const BLOCKING: Blocking = S::INT_BLOCKING;

    #[inline(always)]
    unsafe fn block<const R: usize, const T: usize>(
        simd: S,
        op: &Op,
        memory: Memory,
        row: usize,
        tile: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe { simd.call::<Int8<R, T>>(op, memory, row, tile) }
    }
}

impl<const R: usize, const T: usize> Kernel for Int8<R, T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(simd: S, op: &Op, memory: Memory, row: usize, tile: usize) {
        let f = simd.floats();
        // SAFETY: as for floats. The input has a quad to spare, which meets weights of zero.
        unsafe {
            let (_, cols, depth) = extents(op);
            let input = memory.source::<i16>(op.args[0]).add(row * depth);
            let mut weights = memory.weights::<[i8; TILE * QUAD]>(op.args[1]).add(tile);
            let mut sums = [[simd.zero(); T]; R];
            for step in 0..depth.div_ceil(QUAD) {
                unrolled!(t < T, {
                    let weight = simd.weights(&*weights.add(t));
                    unrolled!(r < R, {
                        let quad = simd.quad(&*input.add(r * depth + step * QUAD).cast());
                        sums[r][t] = simd.dot(sums[r][t], weight, quad);
                    });
                });
                weights = weights.wrapping_add(cols.div_ceil(TILE));
            }

            // Read before the stores, which the compiler must assume could change it.
            let Op {
                flags,
                out,
                args: [_, _, bias, scales, row_scales],
                params: [floor, ceiling],
                ..
            } = *op;
            let [bias, scales] =
                [bias, scales].map(|address| memory.weights::<[f32; TILE]>(address).add(tile));
            unrolled!(r < R, {
                let mut values: [Tile<S>; T] = [f.splat(0.0); T];
                unrolled!(t < T, {
                    values[t] = f.mul(simd.to_floats(sums[r][t]), f.load(&*scales.add(t)))
                });
                if flags & flags::ROW_SCALES != 0 {
                    let scale = f.splat(*memory.source::<f32>(row_scales).add(row + r));
                    unrolled!(t < T, { values[t] = f.mul(values[t], scale) });
                }
                unrolled!(t < T, {
                    values[t] = f.max(f.add(values[t], f.load(&*bias.add(t))), f.splat(floor))
                });
                let at = (row + r) * cols + tile * TILE;
                if flags & flags::REQUANTIZE == 0 {
                    let out = memory.target::<f32>(out).add(at);
                    unrolled!(t < T, { *out.add(t * TILE).cast() = f.to_array(values[t]) });
                } else {
                    let out = memory.target::<i16>(out).add(at);
                    unrolled!(t < T, {
                        *out.add(t * TILE).cast() = f.to_i16(f.min(values[t], f.splat(ceiling)))
                    });
                }
            });
        }
    }
}
