//! Functions of single elements. All kernel sets share this code, which the compiler vectorises.

use super::convert::map;
use super::{Memory, extents};
use crate::format::{Binary, Op, Unary, flags};
use crate::math;

#[inline(never)]
pub(super) unsafe fn unary(op: &Op, memory: Memory) {
    let [first, second] = op.params;
    // SAFETY: the caller's promise.
    unsafe {
        match Unary::from_code(op.variant) {
            Some(Unary::Clip) => map(op, memory, |x| math::clip(x, first, second)),
            Some(Unary::LeakyRelu) => map(op, memory, |x: f32| if x < 0.0 { x * first } else { x }),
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
            None => {}
        }
    }
}

#[inline(never)]
pub(super) unsafe fn binary(op: &Op, memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        match Binary::from_code(op.variant) {
            Some(Binary::Add) => broadcast(op, memory, |a, b| a + b),
            Some(Binary::Sub) => broadcast(op, memory, |a, b| a - b),
            Some(Binary::Mul) => broadcast(op, memory, |a, b| a * b),
            Some(Binary::Div) => broadcast(op, memory, |a, b| a / b),
            Some(Binary::Min) => {
                broadcast(op, memory, |a, b| if b < a || b.is_nan() { b } else { a })
            }
            Some(Binary::Max) => {
                broadcast(op, memory, |a, b| if b > a || b.is_nan() { b } else { a })
            }
            Some(Binary::Less) => broadcast(op, memory, |a, b| f32::from(a < b)),
            Some(Binary::LessOrEqual) => broadcast(op, memory, |a, b| f32::from(a <= b)),
            Some(Binary::Equal) => broadcast(op, memory, |a, b| f32::from(a == b)),
            None => {}
        }
    }
}

#[inline(always)]
unsafe fn broadcast(op: &Op, memory: Memory, function: impl Fn(f32, f32) -> f32) {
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
            combine(operand(0), operand(1), out, &function);
        }
    }
}

#[inline(always)]
fn combine(a: &[f32], b: &[f32], out: &mut [f32], function: impl Fn(f32, f32) -> f32) {
    match (a, b) {
        (&[a], &[b]) => out.fill(function(a, b)),
        (&[a], b) => out.iter_mut().zip(b).for_each(|(out, &b)| *out = function(a, b)),
        (a, &[b]) => out.iter_mut().zip(a).for_each(|(out, &a)| *out = function(a, b)),
        (a, b) => out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = function(a, b)),
    }
}

#[inline(never)]
pub(super) unsafe fn choose(op: &Op, memory: Memory) {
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
