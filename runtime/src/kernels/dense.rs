//! Dense layers, with their bias, activation and requantization fused.
//!
//! Weights are stored input by input (quad by quad for int8), the outputs side by side. A kernel
//! keeps a block of `R` rows × `T` tiles of sums in registers, and walks the inputs once.

use super::{Memory, Simd, extents};
use crate::format::{Op, QUAD, TILE, flags};
use crate::simd::{Blocking, Floats, Tile};

/// Rows that share each load of the weights.
const BLOCK_ROWS: usize = 4;

/// A layer that can compute any block of its result.
trait Layer {
    const BLOCKING: Blocking;

    /// Stores whole tiles, row by row in rising order.
    unsafe fn block<const R: usize, const T: usize>(&self, row: usize, tile: usize);
}

/// Covers a result with blocks.
///
/// Rows are packed, so a row's last tile spills over the start of the next. Going through the
/// tiles from last to first lets the right values land on top.
#[inline(always)]
unsafe fn cover<L: Layer>(layer: &L, rows: usize, tiles: usize) {
    macro_rules! sweep {
        ($row:expr, $height:expr, $widest:expr, $($width:literal)*) => {{
            let mut rest = tiles;
            while rest > 0 {
                // Two middling blocks hide more latency than a wide one and a narrow one.
                let width = match rest {
                    _ if rest <= $widest => rest,
                    _ if rest < 2 * $widest => rest.div_ceil(2),
                    _ => $widest,
                };
                rest -= width;
                match width {
                    // SAFETY: the block lies within the rows and the tiles.
                    $($width if $width <= $widest => unsafe { layer.block::<$height, $width>($row, rest) },)*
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

struct Float<S, W> {
    simd: S,
    cols: usize,
    depth: usize,
    input: *const f32,
    weights: *const [W; TILE],
    bias: *const [f32; TILE],
    floor: f32,
    out: *mut f32,
}

#[inline(always)]
pub(super) unsafe fn float<S: Simd, W: Weight>(simd: S, op: &Op, memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        let (rows, cols, depth) = extents(op);
        let layer = Float::<S, W> {
            simd,
            cols,
            depth,
            input: memory.source(op.args[0]),
            weights: memory.source(op.args[1]),
            bias: memory.source(op.args[2]),
            floor: op.params[0],
            out: memory.target(op.out),
        };
        cover(&layer, rows, cols.div_ceil(TILE));
    }
}

impl<S: Simd, W: Weight> Layer for Float<S, W> {
    const BLOCKING: Blocking = S::FLOAT_BLOCKING;

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the indices also address memory")]
    unsafe fn block<const R: usize, const T: usize>(&self, row: usize, tile: usize) {
        let f = self.simd.floats();
        // SAFETY: the weights and the bias are padded to whole tiles, and the result has one spare.
        unsafe {
            let input = self.input.add(row * self.depth);
            let mut weights = self.weights.add(tile);
            let mut sums = [[f.splat(0.0); T]; R];
            for t in 0..T {
                for r in 0..R {
                    sums[r][t] = f.load(&*self.bias.add(tile + t));
                }
            }
            for k in 0..self.depth {
                for t in 0..T {
                    let weight = W::load(f, &*weights.add(t));
                    for r in 0..R {
                        let value = f.splat(*input.add(r * self.depth + k));
                        sums[r][t] = f.add(sums[r][t], f.mul(value, weight));
                    }
                }
                weights = weights.wrapping_add(self.cols.div_ceil(TILE));
            }
            for r in 0..R {
                let out = self.out.add((row + r) * self.cols + tile * TILE);
                for t in 0..T {
                    *out.add(t * TILE).cast() = f.to_array(f.max(f.splat(self.floor), sums[r][t]));
                }
            }
        }
    }
}

struct Int8<'a, S> {
    simd: S,
    op: &'a Op,
    cols: usize,
    depth: usize,
    input: *const i16,
    weights: *const [i8; TILE * QUAD],
    bias: *const [f32; TILE],
    scales: *const [f32; TILE],
    memory: Memory,
}

#[inline(always)]
pub(super) unsafe fn int8<S: Simd>(simd: S, op: &Op, memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        let (rows, cols, depth) = extents(op);
        let layer = Int8 {
            simd,
            op,
            cols,
            depth,
            input: memory.source(op.args[0]),
            weights: memory.source(op.args[1]),
            bias: memory.source(op.args[2]),
            scales: memory.source(op.args[3]),
            memory,
        };
        cover(&layer, rows, cols.div_ceil(TILE));
    }
}

impl<S: Simd> Layer for Int8<'_, S> {
    const BLOCKING: Blocking = S::INT_BLOCKING;

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the indices also address memory")]
    unsafe fn block<const R: usize, const T: usize>(&self, row: usize, tile: usize) {
        let simd = self.simd;
        // SAFETY: as for floats. The input has a quad to spare, which meets weights of zero.
        unsafe {
            let input = self.input.add(row * self.depth);
            let mut weights = self.weights.add(tile);
            let mut sums = [[simd.zero(); T]; R];
            for step in 0..self.depth.div_ceil(QUAD) {
                for t in 0..T {
                    let weight = simd.weights(&*weights.add(t));
                    for r in 0..R {
                        let quad = simd.quad(&*input.add(r * self.depth + step * QUAD).cast());
                        sums[r][t] = simd.dot(sums[r][t], weight, quad);
                    }
                }
                weights = weights.wrapping_add(self.cols.div_ceil(TILE));
            }
            for r in 0..R {
                self.finish(&sums[r], row + r, tile);
            }
        }
    }
}

impl<S: Simd> Int8<'_, S> {
    /// Scales, biases, clamps and stores `T` tiles of one row.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the index also addresses memory")]
    unsafe fn finish<const T: usize>(&self, sums: &[S::Sums; T], row: usize, tile: usize) {
        let (f, op) = (self.simd.floats(), self.op);
        let [floor, ceiling] = op.params;
        let at = row * self.cols + tile * TILE;
        // SAFETY: the caller's block lies within the layer.
        unsafe {
            let mut values: [Tile<S>; T] = [f.splat(0.0); T];
            for t in 0..T {
                values[t] =
                    f.mul(self.simd.to_floats(sums[t]), f.load(&*self.scales.add(tile + t)));
            }
            if op.flags & flags::ROW_SCALES != 0 {
                let scale = f.splat(*self.memory.source::<f32>(op.args[4]).add(row));
                for t in 0..T {
                    values[t] = f.mul(values[t], scale);
                }
            }
            for t in 0..T {
                let biased = f.add(values[t], f.load(&*self.bias.add(tile + t)));
                values[t] = f.max(biased, f.splat(floor));
            }
            if op.flags & flags::REQUANTIZE == 0 {
                let out = self.memory.target::<f32>(op.out).add(at);
                for t in 0..T {
                    *out.add(t * TILE).cast() = f.to_array(values[t]);
                }
            } else {
                let out = self.memory.target::<i16>(op.out).add(at);
                for t in 0..T {
                    *out.add(t * TILE).cast() = f.to_i16(f.min(values[t], f.splat(ceiling)));
                }
            }
        }
    }
}
