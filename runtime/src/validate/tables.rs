//! Checks the tables that steer a kernel's memory accesses. They must be constants in the file.

use bytemuck::Pod;

use super::{array, require};
use crate::format::*;

/// Reads tables from a file. Operations could share one huge table, so all of them together may be
/// no larger than the file. That keeps loading linear in its size.
pub(crate) struct Reader<'a> {
    file: &'a [u8],
    unread: usize,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self { file, unread: file.len() }
    }

    pub fn read<T: Pod>(&mut self, address: u32, count: u32) -> Option<&'a [T]> {
        let table = array(self.file, address.checked_sub(IN_FILE)? as usize, count as usize)?;
        self.unread = self.unread.checked_sub(size_of_val(table))?;
        Some(table)
    }

    pub fn select(&mut self, op: &Op) -> Option<()> {
        require(self.read::<u32>(op.args[1], op.cols)?.iter().all(|&index| index < op.depth))
    }

    /// A search counts the keys ≤ a value in one node a level. With NaN in every spare slot it
    /// cannot count past the last key, whether or not the keys are sorted.
    pub fn lookup(&mut self, op: &Op) -> Option<()> {
        for search in self.read::<Search>(op.args[1], op.cols)? {
            let keys = search.keys as usize;
            require(search.column < op.depth && keys <= MAX_KEYS)?;
            let mut offset = search.tree as usize;
            for stride in level_strides(keys) {
                let level: &[f32] = array(self.file, offset, level_size(keys, stride))?;
                require(level.get(keys / stride..)?.iter().all(|slot| slot.is_nan()))?;
                offset += size_of_val(level);
            }
            array::<u8>(self.file, search.table as usize, keys * op.variant as usize + MAX_ENTRY)?;
        }
        Some(())
    }

    pub fn lookup_sum(&mut self, op: &Op) -> Option<()> {
        for term in self.read::<Term>(op.args[1], op.cols)? {
            require(term.first.checked_add(op.rows)? <= op.depth)?;
            require((1..=MAX_HEIGHT).contains(&term.height))?;
            array::<f32>(self.file, term.heap as usize, (2 << term.height) + PANEL)?;
        }
        Some(())
    }

    /// Returns the number of its panels.
    pub fn perceptron(&mut self, op: &Op) -> Option<u32> {
        require(op.depth as usize <= MAX_DEPTH)?;
        let mut panels = op.depth.div_ceil(PANEL as u32);
        if op.flags & flags::TABLES != 0 {
            for tables in self.read::<FeatureTables>(op.args[2], panels)? {
                (0..PANEL).try_for_each(|feature| self.feature_table(tables, feature))?;
            }
            panels *= 2;
        }

        let mut levels = (panels * PANEL as u32).next_multiple_of(BLOCK as u32);
        for &Block { outputs, octets, from, to } in self.read(op.args[1], op.variant)? {
            require((1..=BLOCK as u32).contains(&outputs) && from.is_multiple_of(4))?;
            require((1..=(MAX_DEPTH / OCTET) as u32).contains(&octets))?;
            panels = panels.checked_add((1 + octets) * outputs.div_ceil(PANEL as u32))?;
            levels = levels.max(from.checked_add(octets * OCTET as u32)?);
            match to.checked_sub(Block::TO_RESULT) {
                Some(column) => require(column + outputs <= op.cols)?,
                None => levels = levels.max(to + BLOCK as u32),
            }
        }
        require(levels <= op.pitch && op.pitch.is_multiple_of(4))?;
        Some(panels)
    }

    /// The entry's index grows with the value, so all lie between those of the two ends.
    fn feature_table(&self, tables: &FeatureTables, feature: usize) -> Option<()> {
        let [low, high] = [*tables.low.get(feature)?, *tables.high.get(feature)?];
        let (shift, zero) = (*tables.shift.get(feature)?, *tables.zero.get(feature)?);
        require(low <= high && shift < f32::MANTISSA_DIGITS)?;
        let [down, up] = [low, high].map(|end| entry_distance(end, shift));
        let last = zero.wrapping_add_signed(down).checked_add(up.abs_diff(down))?;
        require((last as usize) < self.file.len() / size_of::<u16>())
    }
}
