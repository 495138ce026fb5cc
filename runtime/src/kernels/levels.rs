//! Between floats and the levels of a quantized network.

use core::array::from_fn;

use super::{Kernel, Memory, extents, keep_rolled};
use crate::format::{LevelFunction, Op, PANEL};
use crate::math::ROUNDER;

/// Rounds a value within the range of levels.
#[inline(always)]
pub(super) fn to_level(value: f32) -> i16 {
    (value + ROUNDER).to_bits() as i16
}

pub(super) struct Levels;

impl<S> Kernel<S> for Levels {
    #[inline(always)]
    unsafe fn run(_: S, op: &Op, memory: Memory, _: usize, _: usize) {
        let [low, high] = op.params;
        // NaN becomes the lowest level.
        let level = |x: f32| {
            let x = if x > low { x } else { low };
            to_level(if x < high { x } else { high })
        };
        // SAFETY: the spans have the element types of this function.
        unsafe {
            let [a, b]: [f32; 2] = *memory.weights(op.args[2]);
            match LevelFunction::from_code(op.variant) {
                Some(LevelFunction::Quantize) => panels(op, memory, 0, |x: f32, _| level(x / a)),
                Some(LevelFunction::Dequantize) => {
                    panels(op, memory, 0, |x: i16, _| f32::from(x) * a + b)
                }
                Some(LevelFunction::Add) => {
                    panels(op, memory, 1, |x: i16, y| level(f32::from(x) * a + f32::from(y) * b))
                }
                None => {}
            }
        }
    }
}

/// Writes `function` of the elements of the first argument and of the argument `second`.
#[inline(always)]
unsafe fn panels<A: Copy, B>(op: &Op, memory: Memory, second: usize, function: impl Fn(A, A) -> B) {
    let [first, second] = [op.args[0], op.args[second]].map(|it| memory.source::<[A; PANEL]>(it));
    let out = memory.target::<[B; PANEL]>(op.out);
    // SAFETY: the spans are whole panels.
    unsafe {
        let (rows, cols, _) = extents(op);
        for panel in 0..(rows * cols).div_ceil(PANEL) {
            let (first, second) = (*first.add(panel), *second.add(panel));
            *out.add(panel) = from_fn(|lane| function(first[lane], second[lane]));
            keep_rolled();
        }
    }
}
