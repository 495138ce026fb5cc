//! Convolutions in `f32`. A sum starts as the bias, and takes fused products in the order of the
//! taps and of their runs. The weights of each panel of channels lie together, in that order.
//!
//! A kernel stores whole panels, so a pixel's last one spills over the next pixel. Going through the
//! panels from last to first, and the pixels from first to last, lets the right values land on top.

use super::windows::Windows;
use super::{Kernel, Memory, Step, extents, keep_rolled};
use crate::format::{Op, PANEL, flags};
use crate::simd::scalar::Scalar;
use crate::simd::{Floats, Simd};

pub(super) fn choose<S: Simd>() -> Step {
    if const { S::FUSED_BLOCKING.row_vectors > 0 } {
        whole_layer::<S>
    } else {
        whole_layer::<Scalar>
    }
}

unsafe fn whole_layer<S: Simd>(op: &Op, memory: Memory, _: usize, _: usize) {
    let mut rest = (op.cols as usize).div_ceil(PANEL);
    while rest > 0 {
        // Each block fills the set's registers as far as it can.
        let (panels, kernel): (usize, Step) = if const { S::Floats::LANES == PANEL } {
            match rest {
                1 => (1, S::call::<Channels<8, 1>>),
                2 | 3 => (2, S::call::<Channels<8, 2>>),
                _ => (4, S::call::<Channels<6, 4>>),
            }
        } else if const { S::FUSED_BLOCKING.block_vectors > 0 } {
            (1, S::call::<Channels<6, 2>>)
        } else {
            (1, S::call::<Channels<1, 2>>)
        };
        rest -= panels;
        // SAFETY: the caller's promise, and these panels exist.
        unsafe { kernel(op, memory, 0, rest * PANEL) };
    }
}

/// Computes `T` vectors of channels of every pixel, for `R` pixels at a time.
struct Channels<const R: usize, const T: usize>;

impl<S: Simd, const R: usize, const T: usize> Kernel<S> for Channels<R, T> {
    #[inline(always)]
    unsafe fn run(simd: S, op: &Op, memory: Memory, _: usize, first: usize) {
        let (f, lanes) = (simd.floats(), S::Floats::LANES);
        // SAFETY: the windows lie within the input. The constants are padded to whole panels, and
        // the result and the residual have one to spare.
        unsafe {
            let (_, cols, run) = extents(op);
            let mut windows = Windows::new(op, memory);
            let Op { out, args: [input, _, weights, bias, residual], params, flags, .. } = *op;
            let panel_size = windows.taps.len() * run * PANEL;
            let weights = memory.weights::<f32>(weights).add(first / PANEL * panel_size);
            let vector = |t: usize| t * lanes / PANEL * panel_size + t * lanes % PANEL;
            let (input, bias) =
                (memory.source::<f32>(input), memory.weights::<f32>(bias).add(first));

            while let Some(pixels) = windows.block::<R>() {
                let (mut sums, mut starts) = ([[f.splat(0.0); T]; R], [input; R]);
                unrolled!(r < R, {
                    starts[r] = input.add(pixels[r].window);
                    unrolled!(t < T, { sums[r][t] = f.load(bias.add(t * lanes)) });
                });
                let mut weights = weights;
                for &tap in windows.taps {
                    for at in tap as usize..tap as usize + run {
                        let mut loaded = [f.splat(0.0); T];
                        unrolled!(t < T, { loaded[t] = f.load(weights.add(vector(t))) });
                        unrolled!(r < R, {
                            let value = f.splat(*starts[r].add(at));
                            unrolled!(t < T, {
                                sums[r][t] = f.mul_add(value, loaded[t], sums[r][t])
                            });
                        });
                        weights = weights.add(PANEL);
                        keep_rolled();
                    }
                }

                if flags & flags::RESIDUAL != 0 {
                    unrolled!(r < R, {
                        let residual =
                            memory.source::<f32>(residual).add(pixels[r].index * cols + first);
                        unrolled!(t < T, {
                            sums[r][t] = f.add(sums[r][t], f.load(residual.add(t * lanes)))
                        });
                    });
                }
                unrolled!(r < R, {
                    let out = memory.target::<f32>(out).add(pixels[r].index * cols + first);
                    unrolled!(t < T, { f.store(out.add(t * lanes), f.clamp(sums[r][t], params)) });
                });
            }
        }
    }
}
