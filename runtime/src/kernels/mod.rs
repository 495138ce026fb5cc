//! Runs validated operations.
//!
//! Every `unsafe fn` here has one precondition: its operation passed [`crate::validate`] against
//! this [`Memory`]. The kernels then stay within the spans that it lists.

mod convert;
mod dense;
mod elementwise;
mod lookup;
mod memory;
mod quantize;
mod rearrange;
mod rows;

pub(crate) use memory::Memory;

use crate::Isa;
use crate::format::{Kind, Op};
use crate::simd::{self, Simd};

/// Compiles the kernels for one set, each as a function of its own: inlined into one another,
/// they would compete for registers.
macro_rules! kernel_set {
    ($name:ident, $simd:expr $(, $features:literal)?) => {
        mod $name {
            use super::*;

            kernel_set!(@kernel import, convert::import, $simd $(, $features)?);
            kernel_set!(@kernel lookup, lookup::run, $simd $(, $features)?);
            kernel_set!(@kernel quantize, quantize::run, $simd $(, $features)?);
            kernel_set!(@kernel dense_f32, dense::float::<_, f32>, $simd $(, $features)?);
            kernel_set!(@kernel dense_f16, dense::float::<_, u16>, $simd $(, $features)?);
            kernel_set!(@kernel dense_i8, dense::int8, $simd $(, $features)?);

            pub(super) unsafe fn run(ops: &[Op], memory: Memory) {
                for op in ops {
                    // SAFETY: the caller's promise.
                    unsafe {
                        match Kind::from_code(op.kind) {
                            Some(Kind::Import) => import(op, memory),
                            Some(Kind::Lookup) => lookup(op, memory),
                            Some(Kind::Quantize) => quantize(op, memory),
                            Some(Kind::DenseF32) => dense_f32(op, memory),
                            Some(Kind::DenseF16) => dense_f16(op, memory),
                            Some(Kind::DenseI8) => dense_i8(op, memory),
                            Some(Kind::Export) => convert::export(op, memory),
                            Some(Kind::Unary) => elementwise::unary(op, memory),
                            Some(Kind::Binary) => elementwise::binary(op, memory),
                            Some(Kind::Where) => elementwise::choose(op, memory),
                            Some(Kind::Row) => rows::run(op, memory),
                            Some(Kind::MatMul) => rows::multiply(op, memory),
                            Some(Kind::Copy) => rearrange::copy(op, memory),
                            Some(Kind::Select) => rearrange::select(op, memory),
                            Some(Kind::Gather) => rearrange::gather(op, memory),
                            None => {}
                        }
                    }
                }
            }
        }
    };
    (@kernel $name:ident, $kernel:expr, $simd:expr $(, $features:literal)?) => {
        #[inline(never)]
        $(#[target_feature(enable = $features)])?
        unsafe fn $name(op: &Op, memory: Memory) {
            // SAFETY: the caller's promise.
            unsafe { $kernel($simd, op, memory) }
        }
    };
}

kernel_set!(scalar, simd::scalar::Scalar);
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
kernel_set!(portable, simd::portable::Portable);
#[cfg(target_arch = "x86_64")]
kernel_set!(avx2, simd::x86::Avx2::new(), "avx2,f16c,popcnt");
#[cfg(target_arch = "x86_64")]
kernel_set!(
    avx512,
    simd::x86::Avx512::new(),
    "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,popcnt"
);
#[cfg(target_arch = "aarch64")]
kernel_set!(dotprod, simd::dotprod::Dotprod::new(), "dotprod");

/// # Safety
///
/// `ops` were validated against `memory`, and this CPU supports `isa`.
#[inline]
pub(crate) unsafe fn run(isa: Isa, ops: &[Op], memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        match isa {
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            Isa::Portable => portable::run(ops, memory),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => avx2::run(ops, memory),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => avx512::run(ops, memory),
            #[cfg(target_arch = "aarch64")]
            Isa::Dotprod => dotprod::run(ops, memory),
            _ => scalar::run(ops, memory),
        }
    }
}

/// An operation's rows, columns and depth, none of which is zero.
#[inline(always)]
unsafe fn extents(op: &Op) -> (usize, usize, usize) {
    // SAFETY: validation refuses zeros.
    unsafe { core::hint::assert_unchecked(op.rows > 0 && op.cols > 0 && op.depth > 0) };
    (op.rows as usize, op.cols as usize, op.depth as usize)
}
