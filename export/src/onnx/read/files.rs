//! Weights that are stored outside the model's file.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};

use crate::import::files::{part, regular_size};
use crate::onnx::proto;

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
