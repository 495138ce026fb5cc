//! Between the caller's element types and the `f32` that models compute in.

use super::{Kernel, Memory, Step, extents};
use crate::ElementType;
use crate::format::{Op, TILE};

/// Writes `function` of each element of the first argument.
#[inline(always)]
pub(super) unsafe fn map<A: Copy, B>(op: &Op, memory: Memory, function: impl Fn(A) -> B) {
    // SAFETY: these are the operation's spans.
    let (source, target) = unsafe {
        let (rows, cols, _) = extents(op);
        (memory.read(op.args[0], rows * cols), memory.write(op.out, rows * cols))
    };
    each(source, target, function);
}

/// A function of its own, because only parameters tell the vectoriser that slices do not alias.
#[inline(always)]
fn each<A: Copy, B>(source: &[A], target: &mut [B], function: impl Fn(A) -> B) {
    for (target, &source) in target.iter_mut().zip(source) {
        *target = function(source);
    }
}

pub(super) struct Import;

impl<S> Kernel<S> for Import {
    #[inline(always)]
    unsafe fn run(_: S, op: &Op, memory: Memory, _: usize, _: usize) {
        // SAFETY: the source's span has the size of this element type.
        unsafe {
            match ElementType::from_code(op.variant) {
                Some(ElementType::I64) => tiles(op, memory, |x: i64| x as f32),
                Some(ElementType::I32) => tiles(op, memory, |x: i32| x as f32),
                Some(ElementType::F64) => tiles(op, memory, |x: f64| x as f32),
                Some(ElementType::U8) => tiles(op, memory, |x: u8| f32::from(x)),
                Some(ElementType::I8) => tiles(op, memory, |x: i8| f32::from(x)),
                Some(ElementType::F32) | None => {}
            }
        }
    }
}

/// Converts whole tiles, for which both spans have room: a scalar tail would take longer than
/// all the rest.
#[inline(always)]
unsafe fn tiles<A: Copy>(op: &Op, memory: Memory, convert: impl Fn(A) -> f32) {
    let (source, target) =
        (memory.source::<[A; TILE]>(op.args[0]), memory.target::<[f32; TILE]>(op.out));
    for tile in 0..(op.cols as usize).div_ceil(TILE) {
        // SAFETY: the spans are whole tiles.
        unsafe {
            let values = *source.add(tile);
            *target.add(tile) = core::array::from_fn(|lane| convert(values[lane]));
        }
        // Or the compiler vectorises across tiles too, with gathers, into ten times the code.
        core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
    }
}

pub(super) fn choose_export(op: &Op) -> Step {
    let is_decision = op.variant == ElementType::I64 as u32 && op.rows == 1 && op.cols == 1;
    if is_decision { export_decision } else { export }
}

unsafe fn export_decision(op: &Op, memory: Memory, _: usize, _: usize) {
    // SAFETY: each span is one element.
    unsafe { *memory.target(op.out) = *memory.source::<f32>(op.args[0]) as i64 }
}

unsafe fn export(op: &Op, memory: Memory, _: usize, _: usize) {
    // CPUs differ in the sign and payload of the NaNs that they make. Working on the bits keeps
    // the compiler from treating one NaN as good as another.
    let single = |x: f32| if x.is_nan() { 0x7fc0_0000 } else { x.to_bits() };
    let double = |x: f32| if x.is_nan() { 0x7ff8 << 48 } else { f64::from(x).to_bits() };
    // SAFETY: the target's span has the size of this element type.
    unsafe {
        match ElementType::from_code(op.variant) {
            Some(ElementType::F32) => map(op, memory, single),
            Some(ElementType::F64) => map(op, memory, double),
            Some(ElementType::I64) => map(op, memory, |x: f32| x as i64),
            Some(ElementType::I32) => map(op, memory, |x: f32| x as i32),
            Some(ElementType::U8) => map(op, memory, |x: f32| x as u8),
            Some(ElementType::I8) => map(op, memory, |x: f32| x as i8),
            None => {}
        }
    }
}
