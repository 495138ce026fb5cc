//! 128-bit vectors through `wide`: SSE2 on x86-64, NEON on AArch64.

use bytemuck::cast;
use wide::{f32x4, f32x8, i8x16, i16x8, i16x16, i32x4, i32x8};

use super::scalar::Scalar;
use super::{Blocking, Floats, Simd};
use crate::format::{NODE, QUAD, TILE};

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Floats for Portable {
    type Tile = f32x8;

    #[inline(always)]
    fn splat(self, value: f32) -> f32x8 {
        f32x8::splat(value)
    }
    #[inline(always)]
    fn load(self, values: &[f32; TILE]) -> f32x8 {
        cast(*values)
    }
    #[inline(always)]
    fn load_f16(self, bits: &[u16; TILE]) -> f32x8 {
        cast(Scalar.load_f16(bits))
    }
    #[inline(always)]
    fn to_array(self, tile: f32x8) -> [f32; TILE] {
        cast(tile)
    }
    #[inline(always)]
    fn to_i16(self, tile: f32x8) -> [i16; TILE] {
        cast(i16x8::from_i32x8_saturate(tile.fast_round_int()))
    }
    #[inline(always)]
    fn add(self, a: f32x8, b: f32x8) -> f32x8 {
        a + b
    }
    #[inline(always)]
    fn mul(self, a: f32x8, b: f32x8) -> f32x8 {
        a * b
    }
    // `wide`'s own `fast_max` and `fast_min` treat NaN and −0 differently on each architecture.
    #[inline(always)]
    fn max(self, a: f32x8, b: f32x8) -> f32x8 {
        a.simd_gt(b).select(a, b)
    }
    #[inline(always)]
    fn min(self, a: f32x8, b: f32x8) -> f32x8 {
        a.simd_lt(b).select(a, b)
    }
    #[inline(always)]
    fn nonzero(self, tile: f32x8) -> u8 {
        !tile.simd_eq(f32x8::ZERO).to_bitmask() as u8
    }
    #[inline(always)]
    fn nan_to_zero(self, tile: f32x8) -> f32x8 {
        tile & tile.simd_eq(tile)
    }
}

impl Simd for Portable {
    type Floats = Self;
    /// Two partial sums for each output.
    type Sums = [i32x4; 4];
    type Weights = [i16x8; 4];
    type Quad = i16x8;

    const FLOAT_BLOCKING: Blocking = Blocking { row_tiles: 5, block_tiles: 1 };
    const INT_BLOCKING: Blocking = Blocking { row_tiles: 2, block_tiles: 1 };

    call_with!();

    #[inline(always)]
    fn floats(self) -> Self {
        self
    }
    #[inline(always)]
    fn zero(self) -> Self::Sums {
        [i32x4::ZERO; 4]
    }
    #[inline(always)]
    fn weights(self, weights: &[i8; TILE * QUAD]) -> Self::Weights {
        let [low, high]: [i8x16; 2] = cast(*weights);
        cast([i16x16::from_i8x16(low), i16x16::from_i8x16(high)])
    }
    #[inline(always)]
    fn quad(self, activations: &[i16; QUAD]) -> i16x8 {
        cast([*activations; 2])
    }
    #[inline(always)]
    fn dot(self, sums: Self::Sums, weights: Self::Weights, quad: i16x8) -> Self::Sums {
        core::array::from_fn(|i| sums[i] + weights[i].dot(quad))
    }
    #[inline(always)]
    fn to_floats(self, sums: Self::Sums) -> f32x8 {
        let pairs: [[i32; 2]; TILE] = cast(sums);
        let half = |which: usize| i32x8::from_array(core::array::from_fn(|i| pairs[i][which]));
        (half(0) + half(1)).round_float()
    }
    #[inline(always)]
    fn count_at_most(self, keys: &[f32; NODE], value: f32) -> usize {
        let keys: [f32x4; 4] = cast(*keys);
        // A true lane is −1.
        let lanes = |i: usize| cast::<_, i32x4>(keys[i].simd_le(f32x4::splat(value)));
        -(lanes(0) + lanes(1) + lanes(2) + lanes(3)).reduce_add() as usize
    }
}
