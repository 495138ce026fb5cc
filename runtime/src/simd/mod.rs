//! What a kernel needs from a CPU. Kernels are written once, against the traits in this file.
//!
//! Lanes are always independent outputs, no implementation saturates a sum, and none fuses a
//! multiplication with an addition unless it is asked to. That is why all give the same bits.
//!
//! A value of an implementing type proves that the CPU has the instructions. A method that takes a
//! pointer needs it to be valid for one vector, and aligned for one element.

/// Defines methods whose bodies are a CPU's intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($self:ident $(, $arg:ident: $type:ty)*) -> $result:ty $body:block)*
     $(unsafe fn $unsafe:ident($this:ident $(, $operand:ident: $kind:ty)*) $(-> $gives:ty)? $does:block)*) => {
        $(#[inline(always)]
        fn $name($self $(, $arg: $type)*) -> $result {
            // SAFETY: `self` proves that the CPU has the instructions, and loads stay within the
            // arrays that the arguments refer to.
            unsafe { $body }
        })*
        $(#[inline(always)]
        unsafe fn $unsafe($this $(, $operand: $kind)*) $(-> $gives)? {
            // SAFETY: `self` proves that the CPU has the instructions, and the caller vouches for
            // the pointers.
            unsafe { $does }
        })*
    };
}

/// Implements [`Set`] for a type, given its one value and the CPU features that it needs.
macro_rules! kernel_set {
    ($set:ty, $value:expr $(, $features:literal)?) => {
        impl $crate::simd::Set for $set {
            #[inline(never)]
            $(#[target_feature(enable = $features)])?
            unsafe fn call<K: $crate::kernels::Kernel<Self>>(
                op: &$crate::format::Op,
                memory: $crate::kernels::Memory,
                row: usize,
                col: usize,
            ) {
                // SAFETY: the caller's promise.
                unsafe { K::run($value, op, memory, row, col) }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
#[cfg(arm_dsp)]
mod cortex_m;
#[cfg(target_arch = "aarch64")]
pub(crate) mod dotprod;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod portable;
pub(crate) mod scalar;
#[cfg(target_arch = "x86_64")]
pub(crate) mod vnni256;

use crate::format::{NODE, Op, PANEL, QUAD, TILE};
use crate::kernels::{Kernel, Memory};

/// The instructions that a kernel set is compiled for.
pub(crate) trait Set: Copy {
    /// Runs a kernel as a function of its own, with this set's instructions. Inlined into one
    /// another, kernels would compete for registers and pay for each other's set-up.
    ///
    /// # Safety
    ///
    /// As for the kernel, and the CPU has the instructions.
    unsafe fn call<K: Kernel<Self>>(op: &Op, memory: Memory, row: usize, col: usize);
}

/// Arithmetic on vectors of floats.
pub(crate) trait Floats: Copy {
    const LANES: usize;
    type Vector: Copy;

    fn splat(self, value: f32) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a × b + c`, rounded once.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// `if a > b { a } else { b }`, so `b` if either is NaN.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `if a < b { a } else { b }`, so `b` if either is NaN.
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// A bit for each lane that is not zero. NaN is not.
    fn nonzero(self, vector: Self::Vector) -> u16;
    unsafe fn load(self, values: *const f32) -> Self::Vector;
    unsafe fn load_f16(self, bits: *const u16) -> Self::Vector;
    unsafe fn store(self, values: *mut f32, vector: Self::Vector);

    /// Lets NaN through.
    #[inline(always)]
    fn clamp(self, vector: Self::Vector, [low, high]: [f32; 2]) -> Self::Vector {
        self.min(self.splat(high), self.max(self.splat(low), vector))
    }
}

pub(crate) type Vector<F> = <F as Floats>::Vector;

/// Vectors of exactly [`TILE`] floats, which is what the buffers of a model are padded to.
pub(crate) trait Tiles: Floats {
    /// Rounds to the nearest, ties to even. The values must be in range.
    fn to_i16(self, tile: Self::Vector) -> [i16; TILE];
    fn nan_to_zero(self, tile: Self::Vector) -> Self::Vector;

    #[inline(always)]
    fn load_tile(self, values: &[f32; TILE]) -> Self::Vector {
        const { assert!(Self::LANES == TILE) };
        // SAFETY: the array is one vector.
        unsafe { self.load(values.as_ptr()) }
    }

    #[inline(always)]
    fn to_array(self, tile: Self::Vector) -> [f32; TILE] {
        const { assert!(Self::LANES == TILE) };
        let mut values = [0.0; TILE];
        // SAFETY: the array is one vector.
        unsafe { self.store(values.as_mut_ptr(), tile) };
        values
    }
}

/// The tile of a kernel set.
pub(crate) type Tile<S> = Vector<<S as Simd>::Tiles>;

/// How much of a layer's result fits in registers.
pub(crate) struct Blocking {
    /// Vectors at once for a single row: 1 to 8, or 0 to leave fused layers to the scalar set.
    pub row_vectors: usize,
    /// Vectors at once for a block of rows: 1 to 5, or 0 to go row by row.
    pub block_vectors: usize,
}

/// What float layers, int8 layers and look-ups need.
pub(crate) trait Simd: Set {
    type Tiles: Tiles;
    /// The widest vectors.
    type Floats: Floats;
    /// The running integer sums of a tile of outputs.
    type Sums: Copy;
    /// A quad of weights for each output of a tile.
    type Weights: Copy;
    /// A quad of activations.
    type Quad: Copy;

    const FLOAT_BLOCKING: Blocking;
    const FUSED_BLOCKING: Blocking;
    const INT_BLOCKING: Blocking;

    fn tiles(self) -> Self::Tiles;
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

/// What a perceptron needs: products of bytes. A level is an activation from 0 to 127.
pub(crate) trait Bytes: Set {
    /// Its vectors have a lane for each output, and at most [`crate::format::PANEL`].
    type Floats: Floats;
    /// The running integer sums of a vector of outputs.
    type Sums: Copy;
    /// A vector of integers, which are not yet clamped to levels.
    type Integers: Copy;
    /// An octet of levels.
    type Octet: Copy;
    /// The levels of a whole block, if one register holds them.
    type Kept: Copy;

    /// The vectors of sums that fit in registers: 1, 2, 4 or 8, and at most a whole block.
    const VECTORS: usize;
    /// Whether those of several rows fit too.
    const HAS_TALL_BLOCKS: bool = false;
    /// Whether the set has [`Self::kept_octet`].
    const KEEPS_LEVELS: bool = false;

    fn floats(self) -> Self::Floats;
    fn octet(self, quads: &[u32; 2]) -> Self::Octet;
    fn to_floats(self, sums: Self::Sums) -> Vector<Self::Floats>;
    /// Rounds toward zero. What is too large becomes at least 127, and NaN at most 0.
    fn truncate(self, values: Vector<Self::Floats>) -> Self::Integers;
    unsafe fn load_sums(self, sums: *const i32) -> Self::Sums;
    /// Adds each output's dot product to its sum. `weights` points to the outputs' first quads
    /// within a [`crate::format::Panel`]. `live` is how many such sums the kernel has in registers.
    unsafe fn dot(
        self,
        sums: Self::Sums,
        weights: *const i8,
        octet: Self::Octet,
        live: usize,
    ) -> Self::Sums;
    /// Shifts each sum to the right by its own count, which is under 32.
    unsafe fn shift(self, sums: Self::Sums, counts: *const u32) -> Self::Integers;
    /// Clamps integers to levels, and stores them. Unless `T` is 1, this may write as many levels
    /// as the next multiple of four vectors has.
    unsafe fn store_levels<const T: usize>(
        self,
        out: *mut u8,
        values: [Self::Integers; T],
    ) -> Self::Kept;

    /// Clamps integers to 32 bits.
    #[inline(always)]
    fn saturate(self, values: &[i64; PANEL]) -> [i32; PANEL] {
        core::array::from_fn(|i| values[i].clamp(i32::MIN.into(), i32::MAX.into()) as i32)
    }

    /// One of the eight octets that were last stored, without waiting for memory.
    fn kept_octet(self, _kept: Self::Kept, _index: usize) -> Self::Octet {
        self.octet(&[0; 2])
    }
}

/// Binary searches side by side, one in each lane.
pub(crate) trait Searches: Floats {
    /// An index in each lane.
    type Ranks: Copy;

    fn first_ranks(self) -> Self::Ranks;
    /// Doubles each rank, and adds one where the key is ≤ the value.
    fn descend(self, ranks: Self::Ranks, keys: Self::Vector, values: Self::Vector) -> Self::Ranks;
    /// `yes` where `condition` is not zero, else `no`.
    fn select(self, condition: Self::Vector, yes: Self::Vector, no: Self::Vector) -> Self::Vector;
    /// The element of `table` at each rank, all of which are under `N`. `N` is a power of two up
    /// to 32. This reads at least a whole vector.
    unsafe fn pick<const N: usize>(self, table: *const f32, ranks: Self::Ranks) -> Self::Vector;
}
