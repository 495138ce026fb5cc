//! Runs validated operations.
//!
//! Every `unsafe fn` here has one precondition: its operation passed [`crate::validate`] against
//! this [`Memory`]. The kernels then stay within the spans that it lists.

mod convert;
mod dense;
mod elementwise;
mod lookup;
mod memory;
mod multiply;
mod quantize;
mod rearrange;
mod rows;

pub(crate) use memory::Memory;

use crate::Isa;
use crate::format::{Kind, Op};
use crate::simd::{self, Simd};

/// # Safety
///
/// `ops` were validated against `memory`, and this CPU supports `isa`.
#[inline]
pub(crate) unsafe fn run(isa: Isa, ops: &[Op], memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        match isa {
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            Isa::Portable => run_on(simd::portable::Portable, ops, memory),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => run_on(simd::x86::Avx2::new(), ops, memory),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => run_on(simd::x86::Avx512::new(), ops, memory),
            #[cfg(target_arch = "aarch64")]
            Isa::Dotprod => run_on(simd::dotprod::Dotprod::new(), ops, memory),
            _ => run_on(simd::scalar::Scalar, ops, memory),
        }
    }
}

#[inline(never)]
unsafe fn run_on<S: Simd>(simd: S, ops: &[Op], memory: Memory) {
    for op in ops {
        // SAFETY: the caller's promise.
        unsafe {
            match Kind::from_code(op.kind) {
                Some(Kind::Import) => simd.call::<convert::Import>(op, memory, 0, 0),
                Some(Kind::Lookup) => simd.call::<lookup::Lookup>(op, memory, 0, 0),
                Some(Kind::Quantize) => quantize::run(simd, op, memory),
                Some(Kind::DenseF32) => dense::float::<S, f32>(simd, op, memory),
                Some(Kind::DenseF16) => dense::float::<S, u16>(simd, op, memory),
                Some(Kind::DenseI8) => dense::int8(simd, op, memory),
                Some(Kind::Export) => convert::export(op, memory),
                Some(Kind::Unary) => elementwise::unary(op, memory),
                Some(Kind::Binary) => elementwise::binary(op, memory),
                Some(Kind::Where) => elementwise::choose(op, memory),
                Some(Kind::Row) => rows::run(simd, op, memory),
                Some(Kind::MatMul) => multiply::run(simd, op, memory),
                Some(Kind::Copy) => rearrange::copy(op, memory),
                Some(Kind::Select) => rearrange::select(op, memory),
                Some(Kind::Gather) => rearrange::gather(op, memory),
                None => {}
            }
        }
    }
}

/// Code that is compiled once for each kernel set, and run through [`Simd::call`].
pub(crate) trait Kernel {
    /// Must be `#[inline(always)]`, to get the set's instructions. Only a dense layer's kernels
    /// read `row` and `tile`: their block starts there.
    unsafe fn run<S: Simd>(simd: S, op: &Op, memory: Memory, row: usize, tile: usize);
}

/// An operation's rows, columns and depth, none of which is zero.
#[inline(always)]
unsafe fn extents(op: &Op) -> (usize, usize, usize) {
    // SAFETY: validation refuses zeros.
    unsafe { core::hint::assert_unchecked(op.rows > 0 && op.cols > 0 && op.depth > 0) };
    (op.rows as usize, op.cols as usize, op.depth as usize)
}
