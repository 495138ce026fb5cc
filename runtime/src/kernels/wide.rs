//! Functions of elements in a kernel set's own vectors, for results of at least a panel's width.
//!
//! They give the bits that [`super::elementwise`] gives. A row's last panel overlaps the one before
//! it, so there is no code for a remainder.

use core::array::from_fn;

use super::{Kernel, Memory, Step, elementwise, extents, keep_rolled};
use crate::format::{Binary, Op, PANEL, Unary, flags};
use crate::math;
use crate::simd::Set;

type Panel = [f32; PANEL];

pub(super) fn unary<S: Set>(op: &Op) -> Step {
    use Unary::*;
    let is_wide = matches!(
        Unary::from_code(op.variant),
        Some(Clip | LeakyRelu | Tanh | Sigmoid | Gelu | GeluTanh | Exp | Silu | HardSwish)
    );
    if is_wide && op.cols as usize >= PANEL { S::call::<WideUnary> } else { elementwise::unary }
}

pub(super) fn binary<S: Set>(op: &Op) -> Step {
    let is_wide = matches!(
        Binary::from_code(op.variant),
        Some(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div)
    );
    if is_wide && op.cols as usize >= PANEL { S::call::<WideBinary> } else { elementwise::binary }
}

/// Where each panel of `count` elements starts.
#[inline(always)]
fn panels(count: usize) -> impl Iterator<Item = usize> {
    (0..count.div_ceil(PANEL)).map(move |panel| (panel * PANEL).min(count - PANEL))
}

struct WideUnary;

impl<S> Kernel<S> for WideUnary {
    #[inline(always)]
    unsafe fn run(_: S, op: &Op, memory: Memory, _: usize, _: usize) {
        let (source, target) = (memory.source::<f32>(op.args[0]), memory.target::<f32>(op.out));
        let [first, second] = op.params;
        // SAFETY: the caller's promise.
        let (rows, cols, _) = unsafe { extents(op) };
        macro_rules! map {
            (|$x:ident| $result:expr) => {
                for at in panels(rows * cols) {
                    // SAFETY: the panel lies within both spans.
                    let mut panel: Panel = unsafe { *source.add(at).cast() };
                    for place in &mut panel {
                        let $x = *place;
                        *place = $result;
                    }
                    // SAFETY: as above.
                    unsafe { *target.add(at).cast() = panel };
                    keep_rolled();
                }
            };
        }
        match Unary::from_code(op.variant) {
            Some(Unary::Clip) => map!(|x| math::clip(x, first, second)),
            Some(Unary::LeakyRelu) => map!(|x| math::leaky_relu(x, first)),
            Some(Unary::Tanh) => map!(|x| math::tanh(x)),
            Some(Unary::Sigmoid) => map!(|x| math::sigmoid(x)),
            Some(Unary::Gelu) => map!(|x| math::gelu(x)),
            Some(Unary::GeluTanh) => map!(|x| math::gelu_tanh(x)),
            Some(Unary::Exp) => map!(|x| math::exp(x)),
            Some(Unary::Silu) => map!(|x| math::silu(x)),
            Some(Unary::HardSwish) => map!(|x| math::hard_swish(x)),
            _ => {}
        }
    }
}

struct WideBinary;

impl<S> Kernel<S> for WideBinary {
    #[inline(always)]
    unsafe fn run(_: S, op: &Op, memory: Memory, _: usize, _: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match Binary::from_code(op.variant) {
                Some(Binary::Add) => combine(op, memory, |a, b| a + b),
                Some(Binary::Sub) => combine(op, memory, |a, b| a - b),
                Some(Binary::Mul) => combine(op, memory, |a, b| a * b),
                Some(Binary::Div) => combine(op, memory, |a, b| a / b),
                _ => {}
            }
        }
    }
}

#[inline(always)]
unsafe fn combine(op: &Op, memory: Memory, function: impl Fn(f32, f32) -> f32) {
    // SAFETY: each panel lies within a row of the result.
    unsafe {
        let (op, (rows, cols, _)) = (&{ *op }, extents(op));
        for row in 0..rows {
            let out = memory.target::<f32>(op.out).add(row * cols);
            for at in panels(cols) {
                let (a, b) = (operand(op, memory, 0, row, at), operand(op, memory, 1, row, at));
                *out.add(at).cast::<Panel>() = from_fn(|lane| function(a[lane], b[lane]));
                keep_rolled();
            }
        }
    }
}

/// The panel of an operand that starts at a row and a column of the result.
#[inline(always)]
unsafe fn operand(op: &Op, memory: Memory, index: u32, row: usize, col: usize) -> Panel {
    let (height, width) = flags::operand_shape(op, index);
    // SAFETY: the panel lies within a row of the operand, or a single value is read alone.
    unsafe {
        let start = memory.source::<f32>(op.args[index as usize]).add(if height == 1 {
            0
        } else {
            row * width
        });
        if width == 1 { [*start; PANEL] } else { *start.add(col).cast() }
    }
}
