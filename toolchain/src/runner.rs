//! Runs one toolchain's compiler and linker on this machine, under limits.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use rlopt_support::files;
use rlopt_support::process::{self, Limits};
use tempfile::TempDir;

use crate::compilation::Compilation;
use crate::compiler::{Toolchain, joined};
use crate::plugin::{self, Options, protocol::common};

/// A toolchain, the limits on each of its processes, and a folder for their temporary files.
pub struct Runner {
    toolchain: Toolchain,
    limits: Limits,
    folder: TempDir,
    /// It is found on first use, because extracting a corpus needs none.
    plugin: OnceLock<PathBuf>,
}

impl Runner {
    /// A runner that keeps its files in a new folder under `parent`.
    pub fn new(toolchain: Toolchain, limits: Limits, parent: &Path) -> Result<Self> {
        let folder = files::temporary_folder_in(parent)?;
        Ok(Self { toolchain, limits, folder, plugin: OnceLock::new() })
    }

    /// The compiler.
    pub fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    /// What one compilation may use.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// A folder for temporary files, which is removed when the runner is dropped.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The plugin that fits the compiler.
    pub fn plugin(&self) -> Result<&Path> {
        if let Some(plugin) = self.plugin.get() {
            return Ok(plugin);
        }
        let plugin = plugin::find(&self.toolchain)?;
        Ok(self.plugin.get_or_init(|| plugin))
    }

    /// Tries the plugin with these options on an empty file. That reports a bad model or pack once,
    /// instead of once for every module.
    pub fn check(&self, options: &Options) -> Result<()> {
        plugin::check(&self.toolchain, self.plugin()?, options)
    }

    /// Runs a compilation in `folder`, and returns the CPU time that it took.
    pub fn compile(&self, compilation: &Compilation, folder: &Path) -> Result<Duration> {
        let Compilation { args, batch, object, limits, .. } = compilation;
        let mut command = self.toolchain.command(folder);
        let mut options = compilation.plugin.clone();
        command.args(args).arg("-o");
        if batch.is_empty() {
            command.arg(object);
        } else {
            // The plugin reads a line of options for each rollout from this file, and sends each
            // rollout's standard output to a file beside it.
            let lines: Vec<String> = batch.iter().map(Options::to_string).collect();
            let file = folder.join(object);
            std::fs::write(&file, lines.join("\n"))
                .with_context(|| format!("cannot write {}", file.display()))?;
            options = Some(options.unwrap_or_default().with(common::BATCH, object));
            command.arg("-");
        }
        if let Some(options) = options {
            command.arg(joined("-fpass-plugin=", self.plugin()?));
            command.args(["-mllvm", &options.llvm_argument()]);
        }
        let limits = Limits { processes: batch.len().max(1) as u32, ..*limits };
        let (_, time) = process::timed(command, limits)?;
        Ok(time)
    }

    /// Runs clang in `folder`, and returns what it printed.
    pub(crate) fn clang(&self, folder: &Path, args: &[OsString]) -> Result<String> {
        let mut command = self.toolchain.command(folder);
        command.args(args);
        process::run(command, self.limits)
    }

    /// Runs a link of this many modules. It gets the time of compiling them all, because under LTO
    /// it does. Returns the CPU time that it took.
    pub(crate) fn link(&self, command: Command, modules: usize) -> Result<Duration> {
        let time = self.limits.time.saturating_mul(modules.clamp(1, 1000) as u32);
        Ok(process::timed(command, Limits { memory: u64::MAX, ..Limits::of_time(time) })?.1)
    }
}
