//! The memory that an operation uses.

use super::require;
use crate::format::{Header, IN_FILE};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    /// A read that must be from the file.
    Constant,
    Write,
}

#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
    access: Access,
}

/// The spans of one operation so far. Each is checked as it is added.
pub(crate) struct Spans {
    file_size: u32,
    scratch_size: u32,
    added: [Span; 6],
    count: usize,
    are_valid: bool,
}

impl Spans {
    pub(super) fn new(&Header { file_size, scratch_size, .. }: &Header) -> Self {
        let added = [Span { start: 0, end: 0, access: Access::Read }; 6];
        Self { file_size, scratch_size, added, count: 0, are_valid: true }
    }

    pub(super) fn are_valid(&self) -> bool {
        self.are_valid
    }

    /// Adds elements of this size. Inlined into each of its uses, this would take kilobytes of a
    /// microcontroller's flash.
    #[inline(never)]
    pub(super) fn add(&mut self, address: u32, size: u32, elements: u64, access: Access) {
        self.are_valid &= self.try_add(address, size, elements, access).is_some();
    }

    fn try_add(&mut self, start: u32, size: u32, elements: u64, access: Access) -> Option<()> {
        let end = u32::try_from(elements).ok()?.checked_mul(size)?.checked_add(start)?;
        require(start.is_multiple_of(size))?;
        if start & IN_FILE == 0 {
            require(access != Access::Constant && end <= self.scratch_size)?;
        } else {
            // The file is only aligned to 4.
            require(access != Access::Write && size <= 4 && end - IN_FILE <= self.file_size)?;
        }
        for other in self.added.get(..self.count)? {
            let overlaps = start < other.end && other.start < end;
            require(!overlaps || (access != Access::Write && other.access != Access::Write))?;
        }
        *self.added.get_mut(self.count)? = Span { start, end, access };
        self.count += 1;
        Some(())
    }
}
