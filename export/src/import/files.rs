//! Reads a model's files, within the limit of size.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Result, ensure};

use super::MAX_FILE_SIZE;

pub(crate) fn model(path: &Path) -> Result<Vec<u8>> {
    let size = regular_size(path)?;
    ensure!(size <= MAX_FILE_SIZE as u64, "the file is larger than {MAX_FILE_SIZE} bytes");
    part(path, 0, size as usize)
}

/// Asked before opening, because opening a FIFO would block.
pub(crate) fn regular_size(path: &Path) -> Result<u64> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "not a regular file");
    Ok(metadata.len())
}

pub(crate) fn part(path: &Path, offset: u64, size: usize) -> Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = vec![0; size];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
