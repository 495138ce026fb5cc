//! `.rlopt` files, loaded as the plugin loads them.

use std::path::Path;

use anyhow::{Context, Result};
use rlopt::{AlignedBytes, Isa, Model};
use rlopt_support::files;

/// A file's bytes, aligned as the runtime needs them.
pub fn read(path: &Path) -> Result<AlignedBytes> {
    Ok(AlignedBytes::from(&files::read(path)?[..]))
}

/// Loads a model, with the kernel set that `RLOPT_ISA` names if it is set.
pub fn load(bytes: &AlignedBytes) -> Result<Model<'_>> {
    let model = Model::load(bytes)?;
    let Some(name) = std::env::var_os("RLOPT_ISA").filter(|name| !name.is_empty()) else {
        return Ok(model);
    };
    let name = name.to_string_lossy();
    name.parse().and_then(|isa| model.with_isa(isa)).with_context(|| {
        let supported: Vec<String> = Isa::supported().map(|isa| isa.to_string()).collect();
        format!("RLOPT_ISA={name} (this CPU runs {})", supported.join(", "))
    })
}

/// A value of a model's metadata. A file that does not load has none: the plugin, which gets the
/// file next, says what is wrong with it.
pub fn metadata<'a>(bytes: &'a AlignedBytes, key: &str) -> Option<&'a str> {
    Model::load(bytes).ok()?.metadata_value(key)
}
