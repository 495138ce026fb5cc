//! Convolutions and dense layers of networks that came quantized, on levels and `i8` weights. The
//! weights of each tile of channels lie together, quad by quad, and each run is padded to quads.
//!
//! The result is stored in the order that [`super::conv`] explains.

use super::windows::Windows;
use super::{Kernel, Memory, Step, extents, keep_rolled};
use crate::format::{Op, PANEL, QUAD, TILE, flags};
use crate::simd::{Floats, Simd, Tiles};

pub(super) unsafe fn whole_layer<S: Simd>(op: &Op, memory: Memory, _: usize, _: usize) {
    let mut rest = (op.cols as usize).div_ceil(TILE);
    if const { S::Floats::LANES == PANEL } {
        rest = rest.next_multiple_of(PANEL / TILE);
    }
    while rest > 0 {
        let (tiles, kernel): (usize, Step) = if const { S::Floats::LANES == PANEL } {
            match (op.rows, rest) {
                (1, 4..) => (4, S::call::<Channels<1, 4>>),
                (_, 4..) => (4, S::call::<Channels<6, 4>>),
                _ => (2, S::call::<Channels<8, 2>>),
            }
        } else if const { S::INT_BLOCKING.block_vectors > 0 } && op.rows > 1 {
            (1, S::call::<Channels<4, 1>>)
        } else {
            (1, S::call::<Channels<1, 1>>)
        };
        rest -= tiles;
        // SAFETY: the caller's promise, and these tiles lie within whole panels.
        unsafe { kernel(op, memory, 0, rest * TILE) };
    }
}

/// Computes `T` tiles of channels of every pixel, for `R` pixels at a time.
struct Channels<const R: usize, const T: usize>;

impl<S: Simd, const R: usize, const T: usize> Kernel<S> for Channels<R, T> {
    #[inline(always)]
    unsafe fn run(simd: S, op: &Op, memory: Memory, _: usize, first: usize) {
        let f = simd.tiles();
        // SAFETY: the windows lie within the input, with each run rounded up to quads. The constants
        // are padded to whole panels, and the result has one to spare.
        unsafe {
            let (_, cols, run) = extents(op);
            let mut windows = Windows::new(op, memory);
            let Op { out, args: [input, _, weights, bias, scales], params, flags, .. } = *op;
            let (quads, tile) = (run.div_ceil(QUAD), first / TILE);
            let tile_size = windows.taps.len() * quads;
            let weights = memory.weights::<[i8; TILE * QUAD]>(weights).add(tile * tile_size);
            let [bias, scales] =
                [bias, scales].map(|it| memory.weights::<[f32; TILE]>(it).add(tile));
            let input = memory.source::<i16>(input);

            while let Some(pixels) = windows.block::<R>() {
                let (mut sums, mut starts) = ([[simd.zero(); T]; R], [input; R]);
                unrolled!(r < R, { starts[r] = input.add(pixels[r].window) });
                let mut weights = weights;
                for &tap in windows.taps {
                    for quad in 0..quads {
                        let mut loaded = [simd.weights(&*weights); T];
                        unrolled!(t < T, {
                            loaded[t] = simd.weights(&*weights.add(t * tile_size))
                        });
                        unrolled!(r < R, {
                            let levels =
                                simd.quad(&*starts[r].add(tap as usize + quad * QUAD).cast());
                            unrolled!(t < T, {
                                sums[r][t] = simd.dot(sums[r][t], loaded[t], levels)
                            });
                        });
                        weights = weights.add(1);
                        keep_rolled();
                    }
                }

                unrolled!(r < R, {
                    unrolled!(t < T, {
                        let sum = f.add(simd.to_floats(sums[r][t]), f.load_tile(&*bias.add(t)));
                        let value = f.mul(sum, f.load_tile(&*scales.add(t)));
                        let at = pixels[r].index * cols + first + t * TILE;
                        if flags & flags::REQUANTIZE == 0 {
                            f.store(memory.target::<f32>(out).add(at), f.clamp(value, params));
                        } else {
                            // In this order, the bounds take the place of a NaN.
                            let value = f.min(f.max(value, f.splat(params[0])), f.splat(params[1]));
                            *memory.target::<i16>(out).add(at).cast() = f.to_i16(value);
                        }
                    });
                });
            }
        }
    }
}
