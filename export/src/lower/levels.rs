//! Quantized values. Levels are kept as `i16`, and become floats only for a node that needs those.

use anyhow::Result;
use rlopt::format::{Kind, LevelFunction, MAX_LEVEL, Op};

use super::{Lowering, op};
use crate::graph::Value;

impl Lowering<'_> {
    /// Where a value is as levels. It must consist of integers in their range.
    pub(super) fn levels(&mut self, value: Value) -> Result<u32> {
        if let Some(&address) = self.level_addresses.get(&value) {
            return Ok(address);
        }
        let (floats, range) = (self.address(value)?, [-MAX_LEVEL, MAX_LEVEL]);
        let address =
            self.level_function(LevelFunction::Quantize, value, [floats, 0], [1.0, 0.0], range)?;
        self.level_addresses.insert(value, address);
        Ok(address)
    }

    /// Emits a function whose result has as many elements as `like`.
    pub(super) fn level_function(
        &mut self,
        function: LevelFunction,
        like: Value,
        [a, b]: [u32; 2],
        factors: [f32; 2],
        range: [f32; 2],
    ) -> Result<u32> {
        let (elements, factors) = (self.graph.elements(like), self.file.constant(&factors)?);
        let levels =
            Op { variant: function as u32, params: range, ..op(Kind::Levels, 1, elements, 1) };
        self.emit(
            levels,
            &[a, b, factors],
            elements * if function == LevelFunction::Dequantize { 4 } else { 2 },
        )
    }
}
