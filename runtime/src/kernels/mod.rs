//! The code that runs validated operations.
//!
//! Every `unsafe fn` here has one precondition: its operation passed [`crate::validate`] against
//! this [`Memory`], and the CPU has the instructions of its kernel set. The kernels then stay
//! within the spans that validation lists.

/// `for index in 0..count`, for a constant count of at most 8. If the compiler left one such loop
/// rolled, the sums that it indexes would live in memory.
macro_rules! unrolled {
    ($index:ident < $count:expr, $body:block) => {
        unrolled!(@ $index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@ $index:ident, $count:expr, $body:block, $($value:literal)*) => {
        $(if const { $value < $count } {
            let $index: usize = const { $value % $count };
            $body
        })*
    };
}

mod blocks;
pub mod catalog;
mod channelwise;
mod conv;
mod conv_i8;
mod convert;
mod decide;
mod elementwise;
mod float;
mod int8;
mod levels;
mod lookup;
mod lookup_sum;
mod memory;
mod multiply;
mod perceptron;
mod quantize;
mod rearrange;
mod recurrent;
mod rows;
mod trees;
#[cfg(target_arch = "x86_64")]
mod wide;
mod windows;

pub(crate) use memory::Memory;

use crate::format::{Op, flags};

/// Runs an operation. The two numbers are zero, except for a kernel that does a part of one. For a
/// block of a layer, they are its first row and column.
pub(crate) type Step = unsafe fn(&Op, Memory, usize, usize);

/// Code that is compiled once for each kernel set `S`, and run through [`crate::simd::Set::call`].
pub(crate) trait Kernel<S> {
    /// A [`Step`]. It must be `#[inline(always)]`, to get the set's instructions.
    unsafe fn run(set: S, op: &Op, memory: Memory, row: usize, col: usize);
}

/// Fills the places for steps that nothing takes.
pub(crate) fn do_nothing(_: &Op, _: Memory, _: usize, _: usize) {}

/// An operation's rows, columns and depth, none of which is zero.
#[inline(always)]
unsafe fn extents(op: &Op) -> (usize, usize, usize) {
    // SAFETY: validation refuses zeros.
    unsafe { core::hint::assert_unchecked(op.rows > 0 && op.cols > 0 && op.depth > 0) };
    (op.rows as usize, op.cols as usize, op.depth as usize)
}

/// Whether an operation that may have a mask leaves this row out.
#[inline(always)]
unsafe fn is_masked(op: &Op, memory: Memory, row: usize) -> bool {
    // SAFETY: a mask has a value for each row.
    op.flags & flags::MASKED != 0 && unsafe { *memory.source::<f32>(op.args[4]).add(row) } == 0.0
}

/// Keeps the compiler from unrolling or vectorising the loop around it. The kernels' loops are
/// short, so the code for their remainders would cost more than unrolling saves.
#[inline(always)]
pub(crate) fn keep_rolled() {
    // SAFETY: there are no instructions.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm"))]
    unsafe {
        core::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
}
