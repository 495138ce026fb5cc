//! A symbol for the kernels of each kind of operation, by which a program links only those it uses.

use rlopt::catalog::{self, Kernels};

/// The code for one kind of operation. The headers that `rlopt embed` writes declare those that
/// their model needs.
pub struct rlopt_kernels {
    _private: (),
}

// A program that links the shared library copies these symbols, so their size must never change.
const _: () = assert!(size_of::<Kernels>() == 3 * size_of::<usize>());

macro_rules! export {
    ($($name:ident = $symbol:literal,)*) => {
        $(#[unsafe(export_name = concat!("rlopt_kernels_", $symbol))]
        static $name: Kernels = catalog::$name;)*
    };
}

export! {
    IMPORT = "import",
    EXPORT = "export",
    LOOKUP = "lookup",
    QUANTIZE = "quantize",
    DENSE_F32 = "dense_f32",
    DENSE_F16 = "dense_f16",
    DENSE_I8 = "dense_i8",
    UNARY = "unary",
    BINARY = "binary",
    WHERE = "where",
    ROW = "row",
    COPY = "copy",
    SELECT = "select",
    GATHER = "gather",
    MAT_MUL = "mat_mul",
    PERCEPTRON = "perceptron",
    LOOKUP_SUM = "lookup_sum",
    DECIDE = "decide",
    TREES = "trees",
    CONV = "conv",
    DEPTHWISE = "depthwise",
    POOL = "pool",
    CONV_I8 = "conv_i8",
    DEPTHWISE_I8 = "depthwise_i8",
    LEVELS = "levels",
    PAD = "pad",
    TRANSPOSE = "transpose",
    RECURRENT = "recurrent",
}
