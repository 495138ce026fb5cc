//! The records of a `.rlopt` file. `docs/internals/model-format.md` is the specification.

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($(#[$item_doc:meta])* $item:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum $name {
            $($(#[$item_doc])* $item = $code,)*
        }

        impl $name {
            #[inline(always)]
            pub const fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$item),)*
                    _ => None,
                }
            }
        }
    };
}

mod layers;
mod trees;

use bytemuck::{Pod, Zeroable};
pub use layers::*;
pub use trees::*;

use crate::ElementType;

#[cfg(target_endian = "big")]
compile_error!("models are little-endian, and are used in place");

/// The high byte and the line ending give away transfers that treat the file as text.
pub const MAGIC: [u8; 8] = *b"\x89RLOPT\r\n";
/// The newest version. A file has the oldest that holds its operations: see [`Op::version`].
pub const VERSION: u32 = 2;
/// The checksum covers everything from this offset on.
pub const CHECKSUM_START: usize = 16;

pub const MAX_FILE_SIZE: usize = 1 << 30;
pub const MAX_SCRATCH_SIZE: usize = 1 << 28;
pub const MAX_RECORDS: usize = 1 << 16;
pub const MAX_RANK: usize = 6;
pub const MAX_NAME_SIZE: usize = 1024;

/// Set in an address that points into the file. Other addresses point into the scratch memory.
pub const IN_FILE: u32 = 1 << 31;
/// A dense layer computes this many outputs at once, and may store that many past its last.
pub const TILE: usize = 8;
/// An int8 layer consumes this many inputs at once.
pub const QUAD: usize = 4;
/// The largest activation that still splits into two signed bytes, as Arm's `sdot` needs.
pub const MAX_LEVEL: f32 = 32639.0;
/// Keys in a node of a look-up tree: one cache line.
pub const NODE: usize = 16;
/// The most keys that a look-up tree of three levels holds.
pub const MAX_KEYS: usize = NODE * NODE * NODE - 1;
/// The widest entry of a look-up table, in bytes. Entries are copied in pieces up to this size.
pub const MAX_ENTRY: usize = 16;

/// A perceptron consumes this many inputs at once.
pub const OCTET: usize = 2 * QUAD;
/// A perceptron's outputs are stored in panels of this many.
pub const PANEL: usize = 16;
/// The largest activation in a perceptron. With seven bits, `vpmaddubsw` cannot saturate.
pub const MAX_BYTE_LEVEL: u8 = 127;
/// The most that the magnitudes of four weights may add up to: those at 0, 1, 4 and 5 of an octet,
/// or the others. The sum of their products then fits in 16 bits.
pub const MAX_FOUR_WEIGHTS: i32 = i16::MAX as i32 / MAX_BYTE_LEVEL as i32;
/// The most inputs of a layer of a perceptron. Their products then add up to less than 2³⁰.
pub const MAX_DEPTH: usize = 1 << 16;
/// The most outputs in a [`Block`].
pub const BLOCK: usize = 4 * PANEL;
/// A perceptron of at least this many rows has room for the levels of as many.
pub const TALL: usize = 4;
/// The most steps in a search of a [`Kind::LookupSum`].
pub const MAX_HEIGHT: u32 = 5;

/// Starts the file. Tensor records (inputs, then outputs) and operations follow it directly.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 8],
    pub version: u32,
    pub checksum: u32,
    pub file_size: u32,
    pub scratch_size: u32,
    pub inputs: u32,
    pub outputs: u32,
    pub ops: u32,
    /// The offset of NUL-terminated keys and values, in turn.
    pub metadata: u32,
    pub metadata_size: u32,
    pub reserved: [u32; 5],
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TensorRecord {
    /// The file offset of the name, which a NUL follows.
    pub name: u32,
    pub name_size: u32,
    pub element_type: u32,
    /// Where the elements live in the scratch memory.
    pub offset: u32,
    pub elements: u32,
    pub rank: u32,
    pub shape: [u32; MAX_RANK],
}

/// One step of a model. [`Kind`] says what each field means.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Op {
    pub kind: u32,
    pub variant: u32,
    pub rows: u32,
    pub cols: u32,
    pub depth: u32,
    pub flags: u32,
    pub out: u32,
    pub args: [u32; 5],
    pub params: [f32; 2],
    /// The bytes of levels of one row of a perceptron. Zero in other operations.
    pub pitch: u32,
    pub reserved: u32,
}

impl Op {
    /// The first version of the format that has this operation.
    pub fn version(&self) -> u32 {
        let is_new = match Kind::from_code(self.kind) {
            Some(Kind::DenseF32 | Kind::DenseF16) => self.flags & flags::FUSED != 0,
            Some(Kind::Lookup) => self.flags & flags::MASKED != 0,
            Some(Kind::Import | Kind::Export) => self.variant == ElementType::I8 as u32,
            Some(Kind::Unary) => self.variant >= Unary::Silu as u32,
            Some(Kind::Row) => self.variant >= RowFunction::LogSoftmax as u32,
            _ => self.kind >= Kind::Perceptron as u32,
        };
        1 + u32::from(is_new)
    }
}

/// The version of a file with these operations.
pub fn version(ops: &[Op]) -> u32 {
    ops.iter().map(Op::version).fold(1, u32::max)
}

/// Two 32-bit words for each of 16 inputs or outputs of a perceptron. They are an input's factor
/// and offset, an output's bias and its shift or scale, or the two quads of an output's octet of weights.
pub type Panel = [[u32; PANEL]; 2];

/// Some outputs of a layer of a perceptron. Its constants are a line of [`Panel`]s with the biases
/// and the shifts, and then a line of weights for each octet of inputs. A block of the result has
/// scales for shifts.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    pub outputs: u32,
    pub octets: u32,
    /// The offset of its inputs among the levels.
    pub from: u32,
    /// The offset of its outputs among the levels, where [`BLOCK`] bytes may be written.
    pub to: u32,
}

impl Block {
    /// Set in `to` if the outputs are floats. The rest of it is then their column in the result.
    pub const TO_RESULT: u32 = 1 << 31;
}

/// The blocks of a perceptron in a file that has been loaded.
pub fn blocks<'a>(op: &Op, file: &'a [u8]) -> &'a [Block] {
    let table = file.get((op.args[1] & !IN_FILE) as usize..).unwrap_or_default();
    let table = table.get(..op.variant as usize * size_of::<Block>()).unwrap_or_default();
    bytemuck::try_cast_slice(table).unwrap_or_default()
}

/// The tables of 16 integer features of a perceptron.
///
/// An entry stands for a range of values. Near zero each range is one value, and further out they
/// widen as the gaps between floats do. So a feature's entry is found without a search.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct FeatureTables {
    /// The feature is clamped to these first.
    pub low: [i32; PANEL],
    pub high: [i32; PANEL],
    /// The bits of a float's mantissa that are dropped, at most 23.
    pub shift: [u32; PANEL],
    /// The file offset of the entry for zero, in units of an entry, which is two levels. If zero is
    /// out of range there is no such entry, and the offset may wrap around.
    pub zero: [u32; PANEL],
}

/// How many entries of a feature's table lie between those for zero and for `value`.
#[inline(always)]
pub fn entry_distance(value: i32, shift: u32) -> i32 {
    // From this power of two on, the bits that are kept count in ones.
    let start = 150u32.wrapping_sub(shift) << 23;
    let above = ((value as f32).abs() + f32::from_bits(start)).to_bits().wrapping_sub(start);
    let distance = above.wrapping_shr(shift) as i32;
    if value < 0 { distance.wrapping_neg() } else { distance }
}

/// One feature of a [`Kind::LookupSum`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Term {
    /// The element of the input that holds the feature's first row. The other rows follow it.
    pub first: u32,
    /// The steps of the search, from 1 to [`MAX_HEIGHT`].
    pub height: u32,
    /// The file offset of a binary heap of floats, whose root has the index 1. Its inner nodes are
    /// the keys, and its `2^height` leaves are the results.
    pub heap: u32,
}

/// One feature of a [`Kind::Lookup`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Search {
    /// The input column that is searched for.
    pub column: u32,
    pub keys: u32,
    /// The file offset of the tree's levels, root first.
    pub tree: u32,
    /// The file offset of `keys + 1` entries.
    pub table: u32,
}

/// The levels of the tree over `keys` sorted keys, root first, each as the stride at which it
/// samples them. A level holds every `stride`-th key, then NaNs up to [`level_size`].
pub fn level_strides(keys: usize) -> impl Iterator<Item = usize> {
    [NODE * NODE, NODE, 1].into_iter().filter(move |&stride| stride == 1 || keys >= stride)
}

/// The slots in a level. At least one is NaN, which compares false and so ends every search.
pub const fn level_size(keys: usize, stride: usize) -> usize {
    (keys / stride / NODE + 1) * NODE
}

#[cfg(not(target_os = "none"))]
pub fn checksum(file: &[u8]) -> u32 {
    crc32fast::hash(file.get(CHECKSUM_START..).unwrap_or_default())
}

/// The fast CRC has 16 KB of tables, which is too much of a microcontroller's flash.
#[cfg(target_os = "none")]
pub fn checksum(file: &[u8]) -> u32 {
    const CRC: crc::Crc<u32, crc::NoTable> =
        crc::Crc::<u32, crc::NoTable>::new(&crc::CRC_32_ISO_HDLC);
    let mut digest = CRC.digest();
    for &byte in file.iter().skip(CHECKSUM_START) {
        digest.update(&[byte]);
        crate::kernels::keep_rolled();
    }
    digest.finalize()
}

codes! {
    /// The operations. Values are `f32`, and `rows` × `cols` of them, unless stated.
    Kind {
        /// Converts one row at `args[0]`, whose element type is `variant`, in whole tiles.
        Import = 1,
        /// Converts `args[0]` to the element type `variant`. Every NaN gets the same bits.
        Export = 2,
        /// For each row of `args[0]` (`depth` wide) and each of the `cols` [`Search`]es at
        /// `args[1]`, writes the `variant`-byte entry whose index is the count of keys ≤ the value.
        Lookup = 3,
        /// Multiplies `args[0]` by the column factors `args[1]`, and rounds each row to `i16` so
        /// that its largest magnitude is `params[0]`. Writes each row's scale to `args[2]`.
        Quantize = 4,
        /// `max(args[0] · args[1] + args[2], params[0])`, with `depth` inputs.
        DenseF32 = 5,
        /// The same, with `f16` weights.
        DenseF16 = 6,
        /// The same on `i16` inputs and `i8` weights, with column scales in `args[3]`.
        DenseI8 = 7,
        /// The [`Unary`] function `variant` of `args[0]`.
        Unary = 8,
        /// The [`Binary`] function `variant` of `args[0]` and `args[1]`, broadcast as `flags` says.
        Binary = 9,
        /// `args[1]` where `args[0]` is not zero, else `args[2]`.
        Where = 10,
        /// The [`RowFunction`] `variant` of each row of `args[0]`.
        Row = 11,
        /// Copies the rows of `args[0]` to places `depth` elements apart.
        Copy = 12,
        /// Picks from the `depth` elements of `args[0]` by the constant `u32` indices `args[1]`.
        Select = 13,
        /// Picks from the `depth` rows of `args[0]` by the `rows` computed indices `args[1]`.
        Gather = 14,
        /// The product of `args[0]` (`rows` × `depth`) and `args[1]` (`depth` × `cols`).
        MatMul = 15,
        /// Dense layers on 8-bit activations, from the `depth` columns of `args[0]` to results of
        /// at least `params[0]`. The layers are the `variant` [`Block`]s at `args[1]`. `args[2]`
        /// holds the [`Panel`]s, and the levels are kept at `args[3]`: see [`TALL`].
        Perceptron = 16,
        /// For each row, `params[0]` plus the results of the `cols` [`Term`]s at `args[1]`, in
        /// their order. The input `args[0]` has `depth` elements.
        LookupSum = 17,
        /// The argmax of each row of `args[0]`, as an `i64`.
        Decide = 18,
        /// For each row of `args[0]` (`depth` wide), the constants `args[3]` plus the leaves that it
        /// reaches in the [`Forest`] at `args[1]`. The slots are kept at `args[2]`.
        Trees = 19,
        /// A convolution with `rows` pixels of `cols` channels as its result, clamped to `params`.
        /// `args[1]` is the [`Sweep`] over `args[0]`, whose runs are `depth` long. The weights are
        /// `args[2]`, and the bias is `args[3]`.
        Conv = 20,
        /// The same with each channel on its own. A run is a pixel.
        Depthwise = 21,
        /// Each channel's sum over the same windows, or its maximum.
        Pool = 22,
        /// `Conv` on levels and `i8` weights. The exact sum plus the bias is multiplied by the
        /// channel's scale in `args[4]`.
        ConvI8 = 23,
        /// `Depthwise` likewise, with `i16` weights.
        DepthwiseI8 = 24,
        /// The [`LevelFunction`] `variant`.
        Levels = 25,
        /// Copies the rows of `args[0]` to places `depth` elements apart, within the [`Margins`] at
        /// `args[1]`. All else is filled with `params[0]`.
        Pad = 26,
        /// Transposes each of the `depth` matrices at `args[0]`.
        Transpose = 27,
        /// For each of `depth` sequences, `rows` steps of the [`Cell`] `variant` with `cols` units,
        /// from its state in `args[1]`.
        /// `args[0]` is what the inputs add to the gates, `args[2]` the weights, and `args[3]` working
        /// memory. The result is each step's output, and then an LSTM's last cell state. That state
        /// is clamped to `params`.
        Recurrent = 28,
    }
}

codes! {
    Unary {
        /// Clamps to `params`.
        Clip = 1,
        /// With the slope `params[0]`.
        LeakyRelu = 2,
        Tanh = 3,
        Sigmoid = 4,
        Gelu = 5,
        GeluTanh = 6,
        Erf = 7,
        Exp = 8,
        Log = 9,
        Sqrt = 10,
        Abs = 11,
        Truncate = 12,
        /// `x × sigmoid(x)`.
        Silu = 13,
        /// To the nearest integer, and a tie to the even one.
        Round = 14,
        /// `log(1 + x)`.
        Log1p = 15,
        HardSwish = 16,
    }
}

codes! {
    /// Comparisons give 0 or 1.
    Binary {
        Add = 1,
        Sub = 2,
        Mul = 3,
        Div = 4,
        Min = 5,
        Max = 6,
        Less = 7,
        LessOrEqual = 8,
        Equal = 9,
    }
}

codes! {
    RowFunction {
        Softmax = 1,
        /// What version 1 had for `LogSoftmax`. A probability near 1 loses its digits.
        CoarseLogSoftmax = 2,
        /// To zero mean and unit variance, with the epsilon `params[0]`.
        Normalize = 3,
        ArgMax = 4,
        Sum = 5,
        LogSoftmax = 6,
    }
}

impl RowFunction {
    /// Whether it starts with the exponentials of a row.
    pub const fn is_softmax(self) -> bool {
        matches!(self, Self::Softmax | Self::CoarseLogSoftmax | Self::LogSoftmax)
    }

    /// Whether a row becomes one value.
    pub const fn reduces(self) -> bool {
        matches!(self, Self::ArgMax | Self::Sum)
    }
}

/// Values of [`Op::flags`].
pub mod flags {
    /// `DenseI8`: `args[4]` holds a scale for each row.
    pub const ROW_SCALES: u32 = 1;
    /// `DenseI8`, `ConvI8`, `DepthwiseI8`: clamps the results to `params`, and rounds them to `i16`.
    pub const REQUANTIZE: u32 = 2;
    /// `Quantize`: the factors alone give the levels, which are clamped; there are no row scales.
    pub const FIXED_SCALE: u32 = 1;
    /// `DenseF32`, `DenseF16`: many inputs are zero, and are worth skipping.
    pub const SPARSE: u32 = 1;
    /// `DenseF32`, `DenseF16`: each product is fused with its addition.
    pub const FUSED: u32 = 2;
    /// `Lookup`, `Perceptron`, `LookupSum`: `args[4]` has a float for each row. Where that is zero,
    /// the row is not computed. Its results are `params[1]`, except that a `Lookup` writes none.
    pub const MASKED: u32 = 1;
    /// `Perceptron`: the inputs are `i64`, and `args[2]` starts with [`super::FeatureTables`] that
    /// give each two levels. Otherwise it starts with a factor and an offset, which give each one.
    pub const TABLES: u32 = 2;
    /// `Conv`: `args[4]` is added to the result before it is clamped.
    pub const RESIDUAL: u32 = 1;
    /// `Pool`: takes the maximum.
    pub const MAXIMUM: u32 = 1;
    /// `Pad`: the elements are `i16`, and the filling is zero.
    pub const LEVELS: u32 = 1;
    /// `Recurrent`: goes from the last step to the first.
    pub const REVERSE: u32 = 1;
    /// `Binary`: the operand has a value for each column. Shifted left by 2 for the second one.
    pub const PER_COLUMN: u32 = 1;
    /// `Binary`: the operand has a value for each row. Shifted likewise.
    pub const PER_ROW: u32 = 2;

    /// The rows and columns of a `Binary`'s first (0) or second (1) operand.
    pub fn operand_shape(op: &super::Op, operand: u32) -> (usize, usize) {
        let extent = |flag, full| if (op.flags >> (2 * operand)) & flag == 0 { 1 } else { full };
        (extent(PER_ROW, op.rows as usize), extent(PER_COLUMN, op.cols as usize))
    }
}
