//! The tables of convolutions, pooling and recurrent layers.

use bytemuck::{Pod, Zeroable};

use super::PANEL;

/// How a window moves over an image whose channels lie side by side. Distances are in elements.
///
/// The operation's `variant` taps follow this record. A tap is the distance from the window's start
/// to a run of elements that it covers.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sweep {
    /// The pixels in a line of the result.
    pub width: u32,
    /// From a window to the next one in its line.
    pub pixel_step: u32,
    /// From a line's first window to the next line's.
    pub line_step: u32,
}

/// The elements that a [`Kind::Pad`](super::Kind::Pad) fills before its first row and after its last.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Margins {
    pub before: u32,
    pub after: u32,
}

/// A recurrent layer's weights are stored in blocks of this many outputs.
pub const GATE_BLOCK: usize = 4 * PANEL;
/// The sequences of a batch that share each load of the weights.
pub const SEQUENCES: usize = 4;
/// The most units in a recurrent layer.
pub const MAX_UNITS: u32 = 1 << 12;

codes! {
    /// The kinds of recurrent layer. Their gates are in ONNX's order.
    Cell {
        /// `tanh` of a single gate.
        Plain = 1,
        /// The gates are input, output, forget and cell.
        Lstm = 2,
        /// The gates are update, reset and new. The reset gate scales the state before its product.
        Gru = 3,
        /// The same, but the reset gate scales that product.
        GruResetAfter = 4,
        /// The ReLU of a single gate.
        Relu = 5,
    }
}

impl Cell {
    pub const fn gates(self) -> usize {
        match self {
            Self::Plain | Self::Relu => 1,
            Self::Lstm => 4,
            Self::Gru | Self::GruResetAfter => 3,
        }
    }

    /// The vectors in its state.
    pub const fn states(self) -> usize {
        if matches!(self, Self::Lstm) { 2 } else { 1 }
    }

    /// The gates in each of its two matrices. The first multiplies the state, and the second the
    /// state that was reset.
    pub const fn matrices(self) -> [usize; 2] {
        if matches!(self, Self::Gru) { [2, 1] } else { [self.gates(), 0] }
    }

    /// The outputs of a matrix of this many gates. Each gate is padded to whole panels, and all of
    /// them to whole blocks.
    pub const fn matrix_width(gates: usize, units: usize) -> usize {
        (gates * units.next_multiple_of(PANEL)).next_multiple_of(GATE_BLOCK)
    }

    /// The floats in such a matrix. Each block is a line of biases, and then a line for each unit.
    pub const fn matrix_size(gates: usize, units: usize) -> usize {
        Self::matrix_width(gates, units) * (1 + units)
    }

    /// The floats in the working memory of a sequence. A batch has that for [`SEQUENCES`].
    pub const fn work_size(self, units: usize) -> usize {
        (2 + self.gates()) * units.next_multiple_of(PANEL) + GATE_BLOCK
    }
}

codes! {
    /// Operations on levels: the `i16` that are a quantized value less its zero point. `a` and `b`
    /// are the two floats at `args[2]`. Levels are clamped to `params`, and rounded to even.
    LevelFunction {
        /// Levels from the floats `args[0] / a`.
        Quantize = 1,
        /// The floats `args[0] × a + b`.
        Dequantize = 2,
        /// Levels from `args[0] × a + args[1] × b`.
        Add = 3,
    }
}
