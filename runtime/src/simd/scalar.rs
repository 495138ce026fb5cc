//! Plain Rust: the definition that the other sets must match, and the set for microcontrollers.

use core::array::from_fn;

use super::{Blocking, Floats, Simd};
use crate::format::{NODE, QUAD, TILE};
use crate::math::ROUNDER;

#[derive(Clone, Copy)]
pub(crate) struct Scalar;

impl Floats for Scalar {
    type Tile = [f32; TILE];

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Tile {
        [value; TILE]
    }
    #[inline(always)]
    fn load(self, values: &[f32; TILE]) -> Self::Tile {
        *values
    }
    #[inline(always)]
    fn load_f16(self, bits: &[u16; TILE]) -> Self::Tile {
        from_fn(|i| widen_f16(bits[i]))
    }
    #[inline(always)]
    fn to_array(self, tile: Self::Tile) -> [f32; TILE] {
        tile
    }
    #[inline(always)]
    fn to_i16(self, tile: Self::Tile) -> [i16; TILE] {
        from_fn(|i| (tile[i] + ROUNDER).to_bits() as i16)
    }
    #[inline(always)]
    fn add(self, a: Self::Tile, b: Self::Tile) -> Self::Tile {
        from_fn(|i| a[i] + b[i])
    }
    #[inline(always)]
    fn mul(self, a: Self::Tile, b: Self::Tile) -> Self::Tile {
        from_fn(|i| a[i] * b[i])
    }
    #[inline(always)]
    fn max(self, a: Self::Tile, b: Self::Tile) -> Self::Tile {
        from_fn(|i| if a[i] > b[i] { a[i] } else { b[i] })
    }
    #[inline(always)]
    fn min(self, a: Self::Tile, b: Self::Tile) -> Self::Tile {
        from_fn(|i| if a[i] < b[i] { a[i] } else { b[i] })
    }
    #[inline(always)]
    fn nonzero(self, tile: Self::Tile) -> u8 {
        (0..TILE).fold(0, |bits, i| bits | u8::from(tile[i] != 0.0) << i)
    }
    #[inline(always)]
    fn nan_to_zero(self, tile: Self::Tile) -> Self::Tile {
        from_fn(|i| if tile[i].is_nan() { 0.0 } else { tile[i] })
    }
}

/// Exact for every finite `f16`, which is all that a weight may be. Without a branch, so that it
/// vectorises where the CPU has no instruction for it.
#[inline(always)]
fn widen_f16(bits: u16) -> f32 {
    // In an f32's place, the exponent is 112 too small.
    const REBIAS: f32 = f32::from_bits((127 + 112) << 23);
    f32::from_bits((i32::from(bits as i16) << 13) as u32 & 0x8fff_ffff) * REBIAS
}

impl Simd for Scalar {
    type Floats = Self;
    type Sums = [i32; TILE];
    type Weights = [i8; TILE * QUAD];
    type Quad = [i16; QUAD];

    const FLOAT_BLOCKING: Blocking = Blocking { row_tiles: 1, block_tiles: 0 };
    const INT_BLOCKING: Blocking = Blocking { row_tiles: 1, block_tiles: 0 };

    call_with!();

    #[inline(always)]
    fn floats(self) -> Self {
        self
    }
    #[inline(always)]
    fn zero(self) -> Self::Sums {
        [0; TILE]
    }
    #[inline(always)]
    fn weights(self, weights: &[i8; TILE * QUAD]) -> Self::Weights {
        *weights
    }
    #[inline(always)]
    fn quad(self, activations: &[i16; QUAD]) -> Self::Quad {
        *activations
    }
    #[inline(always)]
    fn dot(self, sums: Self::Sums, weights: Self::Weights, quad: Self::Quad) -> Self::Sums {
        from_fn(|i| {
            let products = (0..QUAD).map(|k| i32::from(weights[i * QUAD + k]) * i32::from(quad[k]));
            sums[i].wrapping_add(products.sum())
        })
    }
    #[inline(always)]
    fn to_floats(self, sums: Self::Sums) -> [f32; TILE] {
        from_fn(|i| sums[i] as f32)
    }
    #[inline(always)]
    fn count_at_most(self, keys: &[f32; NODE], value: f32) -> usize {
        keys.iter().filter(|&&key| key <= value).count()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_finite_f16_widens_exactly() {
        for value in (0..=u16::MAX).map(half::f16::from_bits).filter(|value| value.is_finite()) {
            assert_eq!(super::widen_f16(value.to_bits()).to_bits(), value.to_f32().to_bits());
        }
    }
}
