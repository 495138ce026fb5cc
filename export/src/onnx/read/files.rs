//! The model's file and its external weights.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};

use crate::onnx::{MAX_FILE_SIZE, proto};

pub(super) fn model(path: &Path) -> Result<Vec<u8>> {
    let size = regular_size(path)?;
    ensure!(size <= MAX_FILE_SIZE as u64, "the file is larger than {MAX_FILE_SIZE} bytes");
    part(path, 0, size as usize)
}

/// The `size` bytes of a tensor that is stored outside the model's file.
pub(super) fn external(
    folder: Option<&Path>,
    entries: &[proto::Entry],
    size: usize,
) -> Result<Vec<u8>> {
    let entry = |key: &str| entries.iter().find(|entry| entry.key == key).map(|e| &*e.value);
    let number = |key: &str| {
        let parse = |text: &str| text.parse().with_context(|| format!("its {key} is {text:?}"));
        entry(key).map(parse).transpose()
    };
    let location = entry("location").context("its external data has no location")?;
    let read = || {
        let folder = folder.context("there is no folder to look in")?.canonicalize()?;
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(Path::new(location).components().all(descends), "the path is absolute or has `..`");
        let path = folder.join(location).canonicalize()?;
        ensure!(path.starts_with(&folder), "a link leads out of the model's folder");

        let offset: u64 = number("offset")?.unwrap_or(0);
        let length = number("length")?.unwrap_or(size as u64);
        ensure!(length == size as u64, "the length is {length}, but the shape needs {size} bytes");
        let available = regular_size(&path)?.saturating_sub(offset);
        ensure!(length <= available, "the file has no {length} bytes at offset {offset}");
        part(&path, offset, size)
    };
    read().with_context(|| format!("external weights {location:?}"))
}

/// Asked before opening, because opening a FIFO would block.
fn regular_size(path: &Path) -> Result<u64> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "not a regular file");
    Ok(metadata.len())
}

fn part(path: &Path, offset: u64, size: usize) -> Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = vec![0; size];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
