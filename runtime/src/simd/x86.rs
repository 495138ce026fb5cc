//! AVX2 and AVX-512. They share their float arithmetic, on 256-bit vectors.
//!
//! Integer products use `vpmaddwd` and `vpdpwssd`, which are exact. `vpmaddubsw` is twice as wide
//! but saturates.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{Blocking, Floats, Simd};
use crate::format::{NODE, QUAD, TILE};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    /// # Safety
    ///
    /// The CPU supports [`crate::Isa::Avx2`].
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx512(Avx2);

impl Avx512 {
    /// # Safety
    ///
    /// The CPU supports [`crate::Isa::Avx512`], which includes AVX2.
    pub(crate) unsafe fn new() -> Self {
        Self(Avx2(()))
    }
}

impl Floats for Avx2 {
    type Tile = __m256;

    intrinsics! {
        fn splat(self, value: f32) -> __m256 { _mm256_set1_ps(value) }
        fn load(self, values: &[f32; TILE]) -> __m256 { _mm256_loadu_ps(values.as_ptr()) }
        fn load_f16(self, bits: &[u16; TILE]) -> __m256 { _mm256_cvtph_ps(cast(*bits)) }
        fn to_array(self, tile: __m256) -> [f32; TILE] { core::mem::transmute(tile) }
        fn to_i16(self, tile: __m256) -> [i16; TILE] {
            let wide = _mm256_cvtps_epi32(tile);
            cast(_mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256::<1>(wide)))
        }
        fn add(self, a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn mul(self, a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn max(self, a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        fn min(self, a: __m256, b: __m256) -> __m256 { _mm256_min_ps(a, b) }
        fn nonzero(self, tile: __m256) -> u8 {
            _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(tile, _mm256_setzero_ps())) as u8
        }
        fn nan_to_zero(self, tile: __m256) -> __m256 {
            _mm256_and_ps(tile, _mm256_cmp_ps::<_CMP_ORD_Q>(tile, tile))
        }
    }
}

impl Simd for Avx2 {
    type Floats = Self;
    /// Two partial sums for each output.
    type Sums = [__m256i; 2];
    type Weights = [__m256i; 2];
    type Quad = __m256i;

    const FLOAT_BLOCKING: Blocking = Blocking { row_tiles: 8, block_tiles: 2 };
    const INT_BLOCKING: Blocking = Blocking { row_tiles: 5, block_tiles: 1 };

    call_with!("avx2,f16c,popcnt,bmi1,bmi2");

    #[inline(always)]
    fn floats(self) -> Self {
        self
    }

    intrinsics! {
        fn zero(self) -> Self::Sums { [_mm256_setzero_si256(); 2] }
        fn weights(self, weights: &[i8; TILE * QUAD]) -> Self::Weights {
            let [low, high]: [__m128i; 2] = cast(*weights);
            [_mm256_cvtepi8_epi16(low), _mm256_cvtepi8_epi16(high)]
        }
        fn quad(self, activations: &[i16; QUAD]) -> __m256i { _mm256_set1_epi64x(cast(*activations)) }
        fn dot(self, sums: Self::Sums, weights: Self::Weights, quad: __m256i) -> Self::Sums {
            [
                _mm256_add_epi32(sums[0], _mm256_madd_epi16(weights[0], quad)),
                _mm256_add_epi32(sums[1], _mm256_madd_epi16(weights[1], quad)),
            ]
        }
        fn to_floats(self, sums: Self::Sums) -> __m256 {
            // `vphaddd` works within halves, which leaves the pairs of outputs in the order 0 2 1 3.
            let sums = _mm256_hadd_epi32(sums[0], sums[1]);
            _mm256_cvtepi32_ps(_mm256_permute4x64_epi64::<0b11_01_10_00>(sums))
        }
        fn count_at_most(self, keys: &[f32; NODE], value: f32) -> usize {
            let ([low, high], value): ([__m256; 2], _) = (cast(*keys), _mm256_set1_ps(value));
            let low = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_GE_OQ>(value, low));
            let high = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_GE_OQ>(value, high));
            _mm256_movemask_epi8(_mm256_packs_epi32(low, high)).count_ones() as usize / 2
        }
    }
}

impl Simd for Avx512 {
    type Floats = Avx2;
    /// Two partial sums for each output.
    type Sums = __m512i;
    type Weights = __m512i;
    type Quad = __m512i;

    const FLOAT_BLOCKING: Blocking = Blocking { row_tiles: 8, block_tiles: 5 };
    const INT_BLOCKING: Blocking = Blocking { row_tiles: 8, block_tiles: 5 };

    call_with!("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,popcnt,bmi1,bmi2");

    #[inline(always)]
    fn floats(self) -> Avx2 {
        self.0
    }

    intrinsics! {
        fn zero(self) -> __m512i { _mm512_setzero_si512() }
        fn weights(self, weights: &[i8; TILE * QUAD]) -> __m512i { _mm512_cvtepi8_epi16(cast(*weights)) }
        fn quad(self, activations: &[i16; QUAD]) -> __m512i { _mm512_set1_epi64(cast(*activations)) }
        fn dot(self, sums: __m512i, weights: __m512i, quad: __m512i) -> __m512i {
            _mm512_dpwssd_epi32(sums, weights, quad)
        }
        fn to_floats(self, sums: __m512i) -> __m256 {
            let sums = _mm512_add_epi32(sums, _mm512_srli_epi64::<32>(sums));
            _mm256_cvtepi32_ps(_mm512_cvtepi64_epi32(sums))
        }
        fn count_at_most(self, keys: &[f32; NODE], value: f32) -> usize {
            let keys = _mm512_loadu_ps(keys.as_ptr());
            u32::from(_mm512_cmp_ps_mask::<_CMP_GE_OQ>(_mm512_set1_ps(value), keys)).count_ones() as usize
        }
    }
}
