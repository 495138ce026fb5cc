//! Memory for a model and its scratch, for programs that have the standard library.

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::vec::Vec;

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Bytes on the heap that start on a cache line.
#[derive(Clone, Debug, PartialEq)]
pub struct AlignedBytes {
    lines: Vec<CacheLine>,
    size: usize,
}

impl AlignedBytes {
    /// `size` zero bytes.
    pub fn zeroed(size: usize) -> Self {
        Self { lines: std::vec![CacheLine::zeroed(); size.div_ceil(size_of::<CacheLine>())], size }
    }
}

impl From<&[u8]> for AlignedBytes {
    fn from(bytes: &[u8]) -> Self {
        let mut aligned = Self::zeroed(bytes.len());
        aligned.copy_from_slice(bytes);
        aligned
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[..self.size]
    }
}

impl DerefMut for AlignedBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.size]
    }
}

/// A file mapped read-only, to load a model from without copying.
#[derive(Debug)]
pub struct MappedFile(memmap2::Mmap);

impl MappedFile {
    /// Maps the regular file at `path`.
    ///
    /// # Safety
    ///
    /// Nothing may write into the file or truncate it while it is mapped. Renaming another file
    /// over it, as rlopt's own tools do, is safe.
    pub unsafe fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        // Opening a FIFO would block.
        if !std::fs::metadata(&path)?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        // SAFETY: the caller promises that the contents stay as they are.
        unsafe { memmap2::Mmap::map(&File::open(path)?) }.map(Self)
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
