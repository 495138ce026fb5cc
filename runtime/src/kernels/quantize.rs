//! From floats to the 16-bit activations of an int8 layer, with a scale for each row.

use super::{Memory, Simd, extents};
use crate::format::{Op, TILE};
use crate::simd::{Floats, Tile};

/// Magnitudes outside this range are clamped, which keeps a scale and its inverse normal.
const RANGE: [f32; 2] = [1e-30, 1e30];

#[inline(always)]
pub(super) unsafe fn run<S: Simd>(simd: S, op: &Op, memory: Memory) {
    let f = simd.floats();
    let limit = op.params[0];
    // SAFETY: the source, the factors and the target all have a tile to spare. Past a row's end
    // the factors are zero, and what is stored there is overwritten by the next row.
    unsafe {
        let (rows, cols, _) = extents(op);
        let factors = memory.source::<f32>(op.args[1]);
        for row in 0..rows {
            let source = memory.source::<f32>(op.args[0]).add(row * cols);
            let target = memory.target::<i16>(op.out).add(row * cols);

            let (mut high, mut low) = (f.splat(RANGE[0]), f.splat(0.0));
            for at in (0..cols).step_by(TILE) {
                let values = scaled(simd, source.add(at), factors.add(at));
                // A NaN is passed over as the first operand.
                (high, low) = (f.max(values, high), f.min(values, low));
            }
            let magnitudes = f.min(f.max(f.mul(low, f.splat(-1.0)), high), f.splat(RANGE[1]));
            // Positive floats order as their bits do, and integers reduce in fewer steps.
            let largest =
                f.to_array(magnitudes).iter().fold(0, |most, x| most.max(x.to_bits() as i32));
            let largest = f32::from_bits(largest as u32);

            *memory.target::<f32>(op.args[2]).add(row) = largest / limit;
            let inverse = f.splat(limit / largest);
            for at in (0..cols).step_by(TILE) {
                let values = f.nan_to_zero(scaled(simd, source.add(at), factors.add(at)));
                let levels = f.min(f.max(f.mul(values, inverse), f.splat(-limit)), f.splat(limit));
                *target.add(at).cast() = f.to_i16(levels);
            }
        }
    }
}

#[inline(always)]
unsafe fn scaled<S: Simd>(simd: S, values: *const f32, factors: *const f32) -> Tile<S> {
    let f = simd.floats();
    // SAFETY: the caller passes a tile of each.
    unsafe { f.mul(f.load(&*values.cast()), f.load(&*factors.cast())) }
}
