//! The model that a command is given.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rlopt::{AlignedBytes, Isa, Model};
use rlopt_support::files;

#[derive(clap::Args)]
pub struct ModelFile {
    /// A .rlopt file. RLOPT_ISA forces a kernel set
    model: PathBuf,
}

impl ModelFile {
    /// Loads the model, with the kernel set that `RLOPT_ISA` names, and hands it and its file on.
    pub fn with<T>(&self, work: impl FnOnce(Model, &[u8]) -> Result<T>) -> Result<T> {
        let bytes = AlignedBytes::from(&files::read(&self.model)?[..]);
        work(load(&bytes).with_context(|| self.model.display().to_string())?, &bytes)
    }
}

/// A model with the kernel set that `RLOPT_ISA` names.
pub fn load(bytes: &AlignedBytes) -> Result<Model<'_>> {
    let model = Model::load(bytes)?;
    let Some(name) = std::env::var_os("RLOPT_ISA").filter(|name| !name.is_empty()) else {
        return Ok(model);
    };
    let name = name.to_string_lossy();
    let known = || Isa::supported().map(|isa| isa.to_string()).collect::<Vec<_>>().join(", ");
    (name.parse().and_then(|isa| model.with_isa(isa)))
        .with_context(|| format!("RLOPT_ISA={name} (this CPU runs {})", known()))
}
