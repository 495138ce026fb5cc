//! Turns an operation's addresses into pointers.

use crate::format::IN_FILE;

/// The model's file and the caller's scratch memory, for the length of one run.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    /// The file's start less [`IN_FILE`], so that adding an address finds a constant.
    file: *const u8,
    scratch: *mut u8,
}

impl Memory {
    #[inline(always)]
    pub(crate) fn new(file: &[u8], scratch: &mut [u8]) -> Self {
        Self { file: file.as_ptr().wrapping_sub(IN_FILE as usize), scratch: scratch.as_mut_ptr() }
    }

    #[inline(always)]
    pub(super) fn source<T>(self, address: u32) -> *const T {
        let base = if address & IN_FILE == 0 { self.scratch.cast_const() } else { self.file };
        base.wrapping_add(address as usize).cast()
    }

    /// For an address that must be in the file.
    #[inline(always)]
    pub(super) fn weights<T>(self, address: u32) -> *const T {
        self.file.wrapping_add(address as usize).cast()
    }

    /// What lies at an offset in the file.
    #[inline(always)]
    pub(super) fn constant<T>(self, offset: u32) -> *const T {
        self.file.wrapping_add(IN_FILE as usize).wrapping_add(offset as usize).cast()
    }

    #[inline(always)]
    pub(super) fn target<T>(self, address: u32) -> *mut T {
        self.scratch.wrapping_add(address as usize).cast()
    }

    /// # Safety
    ///
    /// The elements are a span that the current operation reads.
    #[inline(always)]
    pub(super) unsafe fn read<'a, T>(self, address: u32, elements: usize) -> &'a [T] {
        // SAFETY: such a span is aligned, in bounds, and not written by the operation.
        unsafe { core::slice::from_raw_parts(self.source(address), elements) }
    }

    /// # Safety
    ///
    /// The elements are a span that the current operation writes, borrowed only once.
    #[inline(always)]
    pub(super) unsafe fn write<'a, T>(self, address: u32, elements: usize) -> &'a mut [T] {
        // SAFETY: such a span is aligned, in the scratch memory, and overlaps no other span.
        unsafe { core::slice::from_raw_parts_mut(self.target(address), elements) }
    }
}
