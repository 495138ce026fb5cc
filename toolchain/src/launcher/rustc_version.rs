//! Asks rustc what it is.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rlopt_support::process::{self, Limits};

use crate::compiler::LLVM_MAJOR;

/// What `rustc -vV` tells.
pub struct RustcVersion {
    /// Its name and release, such as `rustc 1.95.0`.
    pub name: String,
    pub(super) host: String,
    llvm_major: u32,
}

impl RustcVersion {
    /// Asks `rustc`, which may be rustup's proxy with a `+TOOLCHAIN`.
    pub fn query(rustc: &Path, rustup_toolchain: Option<&str>) -> Result<Self> {
        let mut command = Command::new(rustc);
        command.args(rustup_toolchain).arg("-vV");
        let text = process::run(command, Limits::default())
            .with_context(|| format!("{} -vV", rustc.display()))?;
        Self::parse(&text).with_context(|| format!("{} is not a rustc with LLVM", rustc.display()))
    }

    fn parse(text: &str) -> Option<Self> {
        let field = |key| text.lines().find_map(|line| line.strip_prefix(key));
        Some(Self {
            name: format!("rustc {}", field("release: ")?),
            host: field("host: ")?.into(),
            llvm_major: field("LLVM version: ")?.split('.').next()?.parse().ok()?,
        })
    }

    /// Refuses older releases of LLVM, which do not put the heuristic's decision on the channel
    /// correctly.
    pub fn check(&self) -> Result<()> {
        let Self { name, llvm_major, .. } = self;
        ensure!(
            *llvm_major >= LLVM_MAJOR,
            "{name} has LLVM {llvm_major}; rlopt needs LLVM {LLVM_MAJOR}, as in Rust 1.95"
        );
        Ok(())
    }
}
