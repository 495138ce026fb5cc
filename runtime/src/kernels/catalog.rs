//! Which kernel runs an operation.
//!
//! Kernels are reached only through the constants here, so a program that loads its model with a
//! few of them links no others.

use super::*;
use crate::Isa;
use crate::format::{Kind, TILE};
use crate::simd::{self, Set};
use crate::validate::{self, Check};

/// All the code for one kind of operation.
#[derive(Clone, Copy)]
pub struct Kernels {
    kind: Kind,
    /// Picks the kernel for a kernel set, and for the shape of a validated operation in a file.
    pub(crate) choose: fn(Isa, &Op, &[u8]) -> Step,
    pub(crate) check: Check,
}

/// The code for an operation, if its kind is among the `linked` ones.
#[inline]
pub(crate) fn find<'a>(linked: &[&'a Kernels], op: &Op) -> Option<&'a Kernels> {
    linked.iter().find(|kernels| kernels.kind as u32 == op.kind).copied()
}

/// Evaluates `$step` with `$set` as the type of the kernel set. AVX-VNNI is AVX2 to most kernels.
macro_rules! with_set {
    ($isa:expr, $set:ident => $step:expr) => {
        with_set!(@ $isa, $set, $step,
            any(target_arch = "x86_64", target_arch = "aarch64"), Isa::Portable => simd::portable::Portable;
            target_arch = "x86_64", Isa::Avx2 | Isa::AvxVnni => simd::avx2::Avx2;
            target_arch = "x86_64", Isa::Avx512 => simd::avx512::Avx512;
            target_arch = "aarch64", Isa::Dotprod => simd::dotprod::Dotprod;
            all(), _ => simd::scalar::Scalar;)
    };
    (@ $isa:expr, $set:ident, $step:expr, $($target:meta, $pattern:pat => $type:ty;)*) => {
        match $isa {
            $(#[cfg($target)]
            $pattern => {
                type $set = $type;
                $step
            })*
        }
    };
}

/// A function of elements. Only x86-64 has wider vectors than those that all its CPUs have.
macro_rules! widest {
    ($isa:expr, $function:ident($op:expr)) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => wide::$function::<simd::avx512::Avx512>($op),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 | Isa::AvxVnni => wide::$function::<simd::avx2::Avx2>($op),
            _ => elementwise::$function,
        }
    };
}

/// Each group of kinds follows its check, to which `KIND` is the code of the kind.
macro_rules! catalog {
    ($($check:expr => { $($name:ident: $kind:ident = $choose:expr;)* })*) => {
        $($(#[doc = concat!("For [`Kind::", stringify!($kind), "`].")]
        pub const $name: Kernels = {
            #[allow(dead_code, reason = "only some checks take it")]
            const KIND: u32 = Kind::$kind as u32;
            Kernels { kind: Kind::$kind, choose: $choose, check: $check }
        };)*)*

        /// For every operation.
        pub const ALL: &[&Kernels] = &[$($(&$name,)*)*];
    };
}

catalog! {
    validate::basic::check::<KIND> => {
        IMPORT: Import = |isa, _, _| with_set!(isa, S => S::call::<convert::Import>);
        EXPORT: Export = |_, op, _| convert::choose_export(op);
        LOOKUP: Lookup = |isa, _, _| with_set!(isa, S => S::call::<lookup::Lookup>);
        QUANTIZE: Quantize = |isa, op, _| with_set!(tile_set(isa), S => quantize::choose::<S>(op));
        DENSE_F32: DenseF32 = |isa, op, _| with_set!(float_set(isa, op), S => float::choose::<S, f32>(op));
        DENSE_F16: DenseF16 = |isa, op, _| with_set!(float_set(isa, op), S => float::choose::<S, u16>(op));
        DENSE_I8: DenseI8 = |isa, op, _| with_set!(isa, S => int8::choose::<S>(op));
        UNARY: Unary = |isa, _op, _| widest!(isa, unary(_op));
        BINARY: Binary = |isa, _op, _| widest!(isa, binary(_op));
        WHERE: Where = |_, _, _| elementwise::choose;
        ROW: Row = |isa, op, _| with_set!(isa, S => rows::choose::<S>(op));
        COPY: Copy = |_, _, _| rearrange::copy;
        SELECT: Select = |_, _, _| rearrange::select;
        GATHER: Gather = |_, _, _| rearrange::gather;
        MAT_MUL: MatMul = |isa, op, _| with_set!(isa, S => multiply::choose::<S>(op));
        PERCEPTRON: Perceptron = |isa, op, _file| match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::AvxVnni => perceptron::choose::<simd::vnni256::Vnni256<false>>(op),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 if perceptron::suits_narrow_vectors(op, _file) => {
                perceptron::choose::<simd::vnni256::Vnni256<true>>(op)
            }
            _ => with_set!(isa, S => perceptron::choose::<S>(op)),
        };
        LOOKUP_SUM: LookupSum = |isa, _, _| match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => simd::avx512::Avx512::call::<lookup_sum::LookupSum>,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 | Isa::AvxVnni => simd::avx2::Avx2::call::<lookup_sum::LookupSum>,
            #[cfg(target_arch = "aarch64")]
            Isa::Portable | Isa::Dotprod => simd::portable::Portable::call::<lookup_sum::LookupSum>,
            _ => simd::scalar::Arrays::<1>::call::<lookup_sum::LookupSum>,
        };
        DECIDE: Decide = |_, op, _| decide::choose(op);
    }
    validate::trees::check => {
        TREES: Trees = |isa, op, file| with_set!(plain_set(isa), S => trees::choose::<S>(op, file));
    }
    validate::layers::window => {
        CONV: Conv = |isa, _, _| with_set!(plain_set(isa), S => conv::choose::<S>());
        DEPTHWISE: Depthwise = |isa, _, _| with_set!(plain_set(isa), S => channelwise::depthwise::<S>());
        POOL: Pool = |isa, op, _| with_set!(plain_set(isa), S => channelwise::pool::<S>(op));
        CONV_I8: ConvI8 = |isa, _, _| with_set!(isa, S => conv_i8::whole_layer::<S>);
        DEPTHWISE_I8: DepthwiseI8 = |isa, _, _| with_set!(plain_set(isa), S => S::call::<channelwise::Quantized>);
    }
    validate::layers::image => {
        LEVELS: Levels = |isa, _, _| with_set!(plain_set(isa), S => S::call::<levels::Levels>);
        PAD: Pad = |_, _, _| rearrange::pad;
        TRANSPOSE: Transpose = |_, _, _| rearrange::transpose;
    }
    validate::layers::recurrent => {
        RECURRENT: Recurrent = |isa, _, _| with_set!(plain_set(isa), S => recurrent::choose::<S>());
    }
}

/// The set for code that works on single tiles, which gains nothing from AVX-512.
fn tile_set(isa: Isa) -> Isa {
    if isa == Isa::Avx512 { Isa::Avx2 } else { isa }
}

fn float_set(isa: Isa, op: &Op) -> Isa {
    let (tiles, is_fused) = ((op.cols as usize).div_ceil(TILE), op.flags & flags::FUSED != 0);
    // With an odd number of tiles, 512-bit loads straddle two cache lines, or in a fused layer fetch
    // padding. A block of rows uses each load often enough to make up for that, and in a wide layer
    // there is little padding.
    let is_wasteful = tiles % 2 == 1 && op.rows == 1 && (!is_fused || tiles <= 5);
    if tiles == 1 || is_wasteful { tile_set(isa) } else { isa }
}

/// The set for code that has no use for dot products, nor for more of SSE2 than the compiler finds
/// in the scalar set's arrays. Each set that is left out saves a copy of that code.
fn plain_set(isa: Isa) -> Isa {
    match isa {
        Isa::Dotprod => Isa::Portable,
        Isa::Portable if cfg!(target_arch = "x86_64") => Isa::Scalar,
        _ => isa,
    }
}
