//! Functions of single elements. The compiler vectorises them with what every CPU of its kind has.

use super::convert::map;
use super::{Memory, extents};
use crate::format::{Binary, Op, Unary, flags};
use crate::math;

pub(super) unsafe fn unary(op: &Op, memory: Memory, _: usize, _: usize) {
    let [first, second] = op.params;
    // SAFETY: the caller's promise.
    unsafe {
        match Unary::from_code(op.variant) {
            Some(Unary::Clip) => map(op, memory, |x| math::clip(x, first, second)),
            Some(Unary::LeakyRelu) => map(op, memory, |x| math::leaky_relu(x, first)),
            Some(Unary::Tanh) => map(op, memory, math::tanh),
            Some(Unary::Sigmoid) => map(op, memory, math::sigmoid),
            Some(Unary::Gelu) => map(op, memory, math::gelu),
            Some(Unary::GeluTanh) => map(op, memory, math::gelu_tanh),
            Some(Unary::Erf) => map(op, memory, math::erf),
            Some(Unary::Exp) => map(op, memory, math::exp),
            Some(Unary::Log) => map(op, memory, libm::logf),
            Some(Unary::Sqrt) => map(op, memory, libm::sqrtf),
            Some(Unary::Abs) => map(op, memory, f32::abs),
            Some(Unary::Truncate) => map(op, memory, libm::truncf),
            Some(Unary::Silu) => map(op, memory, math::silu),
            Some(Unary::Round) => map(op, memory, math::round),
            Some(Unary::Log1p) => map(op, memory, libm::log1pf),
            Some(Unary::HardSwish) => map(op, memory, math::hard_swish),
            None => {}
        }
    }
}

/// A function of two slices, into a third.
type Combine = fn(&[f32], &[f32], &mut [f32]);

pub(super) unsafe fn binary(op: &Op, memory: Memory, _: usize, _: usize) {
    macro_rules! each {
        (|$a:ident, $b:ident| $result:expr) => {
            |a, b, out| out.iter_mut().zip(a).zip(b).for_each(|((out, &$a), &$b)| *out = $result)
        };
    }
    let function: Combine = match Binary::from_code(op.variant) {
        Some(Binary::Add) => each!(|a, b| a + b),
        Some(Binary::Sub) => each!(|a, b| a - b),
        Some(Binary::Mul) => each!(|a, b| a * b),
        Some(Binary::Div) => each!(|a, b| a / b),
        Some(Binary::Min) => each!(|a, b| if b < a || b.is_nan() { b } else { a }),
        Some(Binary::Max) => each!(|a, b| if b > a || b.is_nan() { b } else { a }),
        Some(Binary::Less) => each!(|a, b| f32::from(a < b)),
        Some(Binary::LessOrEqual) => each!(|a, b| f32::from(a <= b)),
        Some(Binary::Equal) => each!(|a, b| f32::from(a == b)),
        None => return,
    };
    // SAFETY: each slice is a row of one of the operation's spans.
    unsafe {
        let (rows, cols, _) = extents(op);
        for row in 0..rows {
            let operand = |index: u32| {
                let (height, width) = flags::operand_shape(op, index);
                let start = if height == 1 { 0 } else { row * width };
                memory.read(op.args[index as usize] + 4 * start as u32, width)
            };
            let out = memory.write(op.out + 4 * (row * cols) as u32, cols);
            broadcast(operand(0), operand(1), out, function);
        }
    }
}

/// An operand is as long as `out`, or one value. That value is repeated in a small buffer, so that
/// each function needs one loop, not four.
fn broadcast(a: &[f32], b: &[f32], out: &mut [f32], function: Combine) {
    const PIECE: usize = 64;
    if a.len() == out.len() && b.len() == out.len() {
        return function(a, b, out);
    }
    let repeated = [a, b].map(|operand| [operand.first().copied().unwrap_or_default(); PIECE]);
    for (index, out) in out.chunks_mut(PIECE).enumerate() {
        let a =
            if a.len() == 1 { &repeated[0] } else { a.get(index * PIECE..).unwrap_or_default() };
        let b =
            if b.len() == 1 { &repeated[1] } else { b.get(index * PIECE..).unwrap_or_default() };
        function(a, b, out);
    }
}

pub(super) unsafe fn choose(op: &Op, memory: Memory, _: usize, _: usize) {
    // SAFETY: these are the operation's spans.
    let (out, [conditions, yes, no]) = unsafe {
        let (rows, cols, _) = extents(op);
        let operand = |address| memory.read::<f32>(address, rows * cols);
        (memory.write(op.out, rows * cols), [op.args[0], op.args[1], op.args[2]].map(operand))
    };
    for (((out, &condition), &yes), &no) in out.iter_mut().zip(conditions).zip(yes).zip(no) {
        *out = if condition == 0.0 { no } else { yes };
    }
}
