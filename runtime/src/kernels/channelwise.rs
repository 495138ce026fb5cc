//! Windows that keep the channels apart: depthwise convolutions and pooling. Weights are stored tap
//! by tap, with the channels side by side.
//!
//! The result is stored in the order that [`super::conv`] explains.

use core::array::from_fn;

use super::levels::to_level;
use super::windows::Windows;
use super::{Kernel, Memory, Step, extents, keep_rolled};
use crate::format::{Op, PANEL, flags};
use crate::simd::scalar::Scalar;
use crate::simd::{Floats, Set, Simd, Vector};

/// Pixels that share each load of the weights.
const PIXELS: usize = 4;

pub(super) fn depthwise<S: Simd>() -> Step {
    if const { S::FUSED_BLOCKING.row_vectors > 0 } {
        S::call::<Depthwise>
    } else {
        Scalar::call::<Depthwise>
    }
}

pub(super) fn pool<S: Simd>(op: &Op) -> Step {
    if op.flags & flags::MAXIMUM == 0 { S::call::<Pool<false>> } else { S::call::<Pool<true>> }
}

/// How a window's values become a result, for the vector of channels from `first` on.
trait Reduction {
    type Element;

    unsafe fn load<F: Floats>(f: F, values: *const Self::Element) -> Vector<F>;
    unsafe fn start<F: Floats>(f: F, op: &Op, memory: Memory, first: usize) -> Vector<F>;
    /// `weights` is not valid for a reduction that has none.
    unsafe fn add<F: Floats>(
        f: F,
        sum: Vector<F>,
        values: Vector<F>,
        weights: *const Self::Element,
    ) -> Vector<F>;
    /// Stores the result at the element `at`.
    unsafe fn finish<F: Floats>(
        f: F,
        op: &Op,
        memory: Memory,
        sum: Vector<F>,
        first: usize,
        at: usize,
    );
}

impl<S: Simd, K: Reduction> Kernel<S> for K {
    #[inline(always)]
    unsafe fn run(simd: S, op: &Op, memory: Memory, _: usize, _: usize) {
        let (f, lanes) = (simd.floats(), S::Floats::LANES);
        // SAFETY: the windows lie within the input, with each run rounded up to panels. The
        // constants are padded likewise, and the result has a panel to spare.
        unsafe {
            // A copy cannot change with the stores, so its fields stay in registers.
            let (op, (_, cols, _)) = (&{ *op }, extents(op));
            for first in (0..cols.div_ceil(lanes)).rev().map(|vector| vector * lanes) {
                let mut windows = Windows::new(op, memory);
                let input = memory.source::<K::Element>(op.args[0]).add(first);
                while let Some(pixels) = windows.block::<PIXELS>() {
                    let mut sums = [K::start(f, op, memory, first); PIXELS];
                    let mut weights = memory.weights::<K::Element>(op.args[2]).wrapping_add(first);
                    for &tap in windows.taps {
                        unrolled!(r < PIXELS, {
                            let values = K::load(f, input.add(pixels[r].window + tap as usize));
                            sums[r] = K::add(f, sums[r], values, weights);
                        });
                        weights = weights.wrapping_add(cols.next_multiple_of(PANEL));
                        keep_rolled();
                    }
                    unrolled!(r < PIXELS, {
                        K::finish(f, op, memory, sums[r], first, pixels[r].index * cols + first)
                    });
                }
            }
        }
    }
}

struct Depthwise;

#[expect(unsafe_op_in_unsafe_fn, reason = "each method has the safety of the kernel that calls it")]
impl Reduction for Depthwise {
    type Element = f32;

    #[inline(always)]
    unsafe fn load<F: Floats>(f: F, values: *const f32) -> Vector<F> {
        f.load(values)
    }
    #[inline(always)]
    unsafe fn start<F: Floats>(f: F, op: &Op, memory: Memory, first: usize) -> Vector<F> {
        f.load(memory.weights::<f32>(op.args[3]).add(first))
    }
    #[inline(always)]
    unsafe fn add<F: Floats>(
        f: F,
        sum: Vector<F>,
        values: Vector<F>,
        weights: *const f32,
    ) -> Vector<F> {
        f.mul_add(values, f.load(weights), sum)
    }
    #[inline(always)]
    unsafe fn finish<F: Floats>(
        f: F,
        op: &Op,
        memory: Memory,
        sum: Vector<F>,
        _: usize,
        at: usize,
    ) {
        f.store(memory.target::<f32>(op.out).add(at), f.clamp(sum, op.params))
    }
}

struct Pool<const MAXIMUM: bool>;

#[expect(unsafe_op_in_unsafe_fn, reason = "each method has the safety of the kernel that calls it")]
impl<const MAXIMUM: bool> Reduction for Pool<MAXIMUM> {
    type Element = f32;

    #[inline(always)]
    unsafe fn load<F: Floats>(f: F, values: *const f32) -> Vector<F> {
        f.load(values)
    }
    #[inline(always)]
    unsafe fn start<F: Floats>(f: F, _: &Op, _: Memory, _: usize) -> Vector<F> {
        f.splat(if MAXIMUM { f32::NEG_INFINITY } else { 0.0 })
    }
    #[inline(always)]
    unsafe fn add<F: Floats>(f: F, sum: Vector<F>, values: Vector<F>, _: *const f32) -> Vector<F> {
        if MAXIMUM { f.max(values, sum) } else { f.add(sum, values) }
    }
    #[inline(always)]
    unsafe fn finish<F: Floats>(
        f: F,
        op: &Op,
        memory: Memory,
        sum: Vector<F>,
        _: usize,
        at: usize,
    ) {
        f.store(memory.target::<f32>(op.out).add(at), sum)
    }
}

/// A depthwise convolution on levels. The writer keeps its sums under 2²⁴, where floats are exact.
pub(super) struct Quantized;

#[expect(unsafe_op_in_unsafe_fn, reason = "each method has the safety of the kernel that calls it")]
impl Reduction for Quantized {
    type Element = i16;

    #[inline(always)]
    unsafe fn load<F: Floats>(f: F, values: *const i16) -> Vector<F> {
        let floats: [f32; PANEL] = from_fn(|lane| (*values.add(lane % F::LANES)).into());
        f.load(floats.as_ptr())
    }
    #[inline(always)]
    unsafe fn start<F: Floats>(f: F, _: &Op, _: Memory, _: usize) -> Vector<F> {
        f.splat(0.0)
    }
    #[inline(always)]
    unsafe fn add<F: Floats>(
        f: F,
        sum: Vector<F>,
        values: Vector<F>,
        weights: *const i16,
    ) -> Vector<F> {
        f.add(sum, f.mul(values, Self::load(f, weights)))
    }
    #[inline(always)]
    unsafe fn finish<F: Floats>(
        f: F,
        op: &Op,
        memory: Memory,
        sum: Vector<F>,
        first: usize,
        at: usize,
    ) {
        let (bias, scales) = (memory.weights::<f32>(op.args[3]), memory.weights::<f32>(op.args[4]));
        let value = f.mul(f.add(sum, f.load(bias.add(first))), f.load(scales.add(first)));
        let value = f.clamp(value, op.params);
        if op.flags & flags::REQUANTIZE == 0 {
            return f.store(memory.target::<f32>(op.out).add(at), value);
        }
        let mut floats = [0.0; PANEL];
        f.store(floats.as_mut_ptr(), value);
        let levels = floats.map(to_level);
        memory.target::<i16>(op.out).add(at).copy_from_nonoverlapping(levels.as_ptr(), F::LANES);
    }
}
