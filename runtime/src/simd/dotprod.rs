//! NEON with Arm's dot product. `sdot` multiplies bytes, so each activation is split into two,
//! `256 × high + low`, which are summed apart.

use core::arch::aarch64::*;
use core::arch::asm;

use bytemuck::cast;
use wide::f32x8;

use super::portable::Portable;
use super::{Blocking, Simd};
use crate::format::{NODE, QUAD, TILE};

#[derive(Clone, Copy)]
pub(crate) struct Dotprod(());

impl Dotprod {
    /// # Safety
    ///
    /// The CPU supports [`crate::Isa::Dotprod`].
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }
}

/// In assembly, because the intrinsic is not in stable Rust.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the instruction is enabled, and touches only these registers.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {a:v}.16b, {b:v}.16b",
            sums = inout(vreg) sums, a = in(vreg) a, b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl Simd for Dotprod {
    type Floats = Portable;
    /// The low bytes' sums and the high bytes', for each half of the tile.
    type Sums = [[int32x4_t; 2]; 2];
    type Weights = [int8x16_t; 2];
    /// The low bytes and the high bytes, each four times over.
    type Quad = [int8x16_t; 2];

    const FLOAT_BLOCKING: Blocking = Blocking { row_tiles: 8, block_tiles: 2 };
    const INT_BLOCKING: Blocking = Blocking { row_tiles: 5, block_tiles: 1 };

    call_with!("dotprod");

    #[inline(always)]
    fn floats(self) -> Portable {
        Portable
    }
    #[inline(always)]
    fn count_at_most(self, keys: &[f32; NODE], value: f32) -> usize {
        Portable.count_at_most(keys, value)
    }

    intrinsics! {
        fn zero(self) -> Self::Sums { [[vdupq_n_s32(0); 2]; 2] }
        fn weights(self, weights: &[i8; TILE * QUAD]) -> Self::Weights {
            [vld1q_s8(weights.as_ptr()), vld1q_s8(weights.as_ptr().add(16))]
        }
        fn quad(self, activations: &[i16; QUAD]) -> Self::Quad {
            let values = vreinterpretq_s16_s64(vdupq_n_s64(cast(*activations)));
            // Read as signed, a low byte borrows from the high one; adding 128 pays it back.
            let carried = vreinterpretq_s8_s16(vaddq_s16(values, vdupq_n_s16(128)));
            let values = vreinterpretq_s8_s16(values);
            [vuzp1q_s8(values, values), vuzp2q_s8(carried, carried)]
        }
        fn dot(self, sums: Self::Sums, weights: Self::Weights, quad: Self::Quad) -> Self::Sums {
            [
                [sdot(sums[0][0], weights[0], quad[0]), sdot(sums[0][1], weights[0], quad[1])],
                [sdot(sums[1][0], weights[1], quad[0]), sdot(sums[1][1], weights[1], quad[1])],
            ]
        }
        fn to_floats(self, sums: Self::Sums) -> f32x8 {
            let half = |[low, high]: [int32x4_t; 2]| vcvtq_f32_s32(vaddq_s32(low, vshlq_n_s32::<8>(high)));
            core::mem::transmute::<[float32x4_t; 2], f32x8>([half(sums[0]), half(sums[1])])
        }
    }
}
