//! Reads FlatBuffers in place. Every offset is checked when it is followed, and a field is asked for
//! by its number in the schema.

use anyhow::{Context, Result};
use bytemuck::Pod;

const DAMAGED: &str = "not a valid TFLite file: it is cut short or damaged";

/// A table of fields, any of which may be absent.
#[derive(Clone, Copy, Default)]
pub(super) struct Table<'a> {
    file: &'a [u8],
    start: usize,
    /// The offset of each field from the start, as two bytes.
    offsets: &'a [u8],
}

/// A vector of tables.
#[derive(Clone, Copy)]
pub(super) struct Tables<'a> {
    file: &'a [u8],
    start: usize,
    pub count: usize,
}

fn bytes(file: &[u8], at: usize, size: usize) -> Result<&[u8]> {
    file.get(at..).and_then(|rest| rest.get(..size)).context(DAMAGED)
}

fn number<T: Pod>(file: &[u8], at: usize) -> Result<T> {
    bytes(file, at, size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// Where the offset at `at` leads.
fn follow(file: &[u8], at: usize) -> Result<usize> {
    at.checked_add(number::<u32>(file, at)? as usize).context(DAMAGED)
}

impl<'a> Table<'a> {
    pub fn root(file: &'a [u8]) -> Result<Self> {
        Self::at(file, follow(file, 0)?)
    }

    fn at(file: &'a [u8], start: usize) -> Result<Self> {
        let layout =
            start.checked_sub_signed(number::<i32>(file, start)? as isize).context(DAMAGED)?;
        // The layout starts with its own size and the table's.
        let offsets =
            bytes(file, layout, number::<u16>(file, layout)?.into())?.get(4..).context(DAMAGED)?;
        Ok(Self { file, start, offsets })
    }

    fn field(&self, field: usize) -> Option<usize> {
        let offset = number::<u16>(self.offsets, 2 * field).ok().filter(|&offset| offset != 0)?;
        Some(self.start + usize::from(offset))
    }

    pub fn has(&self, field: usize) -> bool {
        self.field(field).is_some()
    }

    pub fn number_or<T: Pod>(&self, field: usize, default: T) -> Result<T> {
        self.field(field).map_or(Ok(default), |at| number(self.file, at))
    }

    /// Zero if it is absent.
    pub fn number<T: Pod>(&self, field: usize) -> Result<T> {
        self.number_or(field, T::zeroed())
    }

    pub fn flag(&self, field: usize) -> Result<bool> {
        Ok(self.number::<u8>(field)? != 0)
    }

    /// One without fields if it is absent.
    pub fn table(&self, field: usize) -> Result<Self> {
        self.field(field)
            .map_or(Ok(Self::default()), |at| Self::at(self.file, follow(self.file, at)?))
    }

    /// Where a vector's elements start, and their bytes. It is empty if it is absent.
    fn vector(&self, field: usize, size: usize) -> Result<(usize, &'a [u8])> {
        let Some(at) = self.field(field) else { return Ok((0, &[])) };
        let at = follow(self.file, at)?;
        let count = number::<u32>(self.file, at)? as usize;
        Ok((at + 4, bytes(self.file, at + 4, count.saturating_mul(size))?))
    }

    pub fn bytes(&self, field: usize) -> Result<&'a [u8]> {
        Ok(self.vector(field, 1)?.1)
    }

    pub fn numbers<T: Pod>(
        &self,
        field: usize,
    ) -> Result<impl ExactSizeIterator<Item = T> + use<'a, T>> {
        Ok(self
            .vector(field, size_of::<T>())?
            .1
            .chunks(size_of::<T>())
            .map(bytemuck::pod_read_unaligned))
    }

    pub fn tables(&self, field: usize) -> Result<Tables<'a>> {
        let (start, offsets) = self.vector(field, 4)?;
        Ok(Tables { file: self.file, start, count: offsets.len() / 4 })
    }
}

impl<'a> Tables<'a> {
    pub fn get(self, index: usize) -> Result<Table<'a>> {
        let index = Some(index).filter(|&index| index < self.count).context(DAMAGED)?;
        Table::at(self.file, follow(self.file, self.start + 4 * index)?)
    }

    pub fn iter(self) -> impl Iterator<Item = Result<Table<'a>>> {
        (0..self.count).map(move |index| self.get(index))
    }
}
