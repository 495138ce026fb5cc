//! What a kernel needs from a CPU. Kernels are written once, against [`Simd`].
//!
//! Lanes are always independent outputs, and no implementation fuses a multiplication with an
//! addition or saturates a sum. That is why all of them give the same bits.

/// Defines methods whose bodies are a CPU's intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident(self $(, $arg:ident: $type:ty)*) -> $result:ty $body:block)*) => {
        $(#[inline(always)]
        fn $name(self $(, $arg: $type)*) -> $result {
            // SAFETY: `self` proves that the CPU has the instructions, and loads stay within the
            // arrays that the arguments refer to.
            unsafe { $body }
        })*
    };
}

/// Defines [`Simd::call`] for a set that needs these CPU features.
macro_rules! call_with {
    ($($features:literal)?) => {
        #[inline(never)]
        $(#[target_feature(enable = $features)])?
        unsafe fn call<K: $crate::kernels::Kernel>(self, op: &$crate::format::Op, memory: $crate::kernels::Memory, row: usize, tile: usize) {
            // SAFETY: the caller's promise.
            unsafe { K::run(self, op, memory, row, tile) }
        }
    };
}

#[cfg(target_arch = "aarch64")]
pub(crate) mod dotprod;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod portable;
pub(crate) mod scalar;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

use crate::format::{NODE, Op, QUAD, TILE};
use crate::kernels::{Kernel, Memory};

/// Arithmetic on a tile of floats. A value of the implementing type proves that the CPU has the
/// instructions.
pub(crate) trait Floats: Copy {
    type Tile: Copy;

    fn splat(self, value: f32) -> Self::Tile;
    fn load(self, values: &[f32; TILE]) -> Self::Tile;
    fn load_f16(self, bits: &[u16; TILE]) -> Self::Tile;
    fn to_array(self, tile: Self::Tile) -> [f32; TILE];
    /// Rounds to the nearest, ties to even. The values must be in range.
    fn to_i16(self, tile: Self::Tile) -> [i16; TILE];
    fn add(self, a: Self::Tile, b: Self::Tile) -> Self::Tile;
    fn mul(self, a: Self::Tile, b: Self::Tile) -> Self::Tile;
    /// `if a > b { a } else { b }`, so `b` if either is NaN.
    fn max(self, a: Self::Tile, b: Self::Tile) -> Self::Tile;
    /// `if a < b { a } else { b }`, so `b` if either is NaN.
    fn min(self, a: Self::Tile, b: Self::Tile) -> Self::Tile;
    fn nan_to_zero(self, tile: Self::Tile) -> Self::Tile;
    /// A bit for each lane that is not zero. NaN is not.
    fn nonzero(self, tile: Self::Tile) -> u8;
}

/// The tile of a kernel set.
pub(crate) type Tile<S> = <<S as Simd>::Floats as Floats>::Tile;

/// How much of a layer's result fits in registers.
pub(crate) struct Blocking {
    /// Tiles at once for a single row: 1 to 8.
    pub row_tiles: usize,
    /// Tiles at once for a block of rows: 1 to 5, or 0 to go row by row.
    pub block_tiles: usize,
}

/// A kernel set. A value of the implementing type proves that the CPU has the instructions.
pub(crate) trait Simd: Copy {
    /// The set whose float arithmetic this one uses, which may be itself.
    type Floats: Floats + Simd;
    /// The running integer sums of a tile of outputs.
    type Sums: Copy;
    /// A quad of weights for each output of a tile.
    type Weights: Copy;
    /// A quad of activations.
    type Quad: Copy;

    const FLOAT_BLOCKING: Blocking;
    const INT_BLOCKING: Blocking;

    /// Runs a kernel as a function of its own, with this set's instructions. Inlined into one
    /// another, kernels would compete for registers and pay for each other's set-up.
    ///
    /// # Safety
    ///
    /// As for the kernel.
    unsafe fn call<K: Kernel>(self, op: &Op, memory: Memory, row: usize, tile: usize);

    fn floats(self) -> Self::Floats;
    fn zero(self) -> Self::Sums;
    fn weights(self, weights: &[i8; TILE * QUAD]) -> Self::Weights;
    fn quad(self, activations: &[i16; QUAD]) -> Self::Quad;
    /// Adds each output's dot product to its sum, wrapping.
    fn dot(self, sums: Self::Sums, weights: Self::Weights, quad: Self::Quad) -> Self::Sums;
    fn to_floats(self, sums: Self::Sums) -> Tile<Self>;
    /// How many of `keys` are ≤ `value`.
    fn count_at_most(self, keys: &[f32; NODE], value: f32) -> usize;
}
