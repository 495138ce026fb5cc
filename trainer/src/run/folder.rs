//! A run's folder, and the lock on it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rlopt_support::files;
use rlopt_tuning::history::CHECKPOINT_FILE;

pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn new(path: &Path) -> Self {
        Self(path.into())
    }

    /// What the compiler's heuristic did with each module. It is written once, before any checkpoint.
    pub fn survey(&self) -> PathBuf {
        self.0.join("survey.safetensors")
    }

    /// The state after the latest iteration.
    pub fn checkpoint(&self) -> PathBuf {
        self.0.join(CHECKPOINT_FILE)
    }

    /// The policy with the best validation so far.
    pub fn best(&self) -> PathBuf {
        self.0.join("best.safetensors")
    }

    /// A row for each iteration. It is only for people, and is rewritten from the checkpoint.
    pub fn metrics(&self) -> PathBuf {
        self.0.join("metrics.csv")
    }

    /// The same figures for TensorBoard.
    pub fn events(&self) -> PathBuf {
        self.0.join("events.out.tfevents.rlopt")
    }

    /// Creates the folder and keeps other trainers out of it for as long as the result lives.
    pub fn lock(&self) -> Result<RunLock> {
        let work = self.0.join(".rlopt-work");
        let lock = files::lock_run(&self.0)?;
        // Remove what a killed trainer left. Its compilers may still be writing there, so this may
        // fail.
        let _ = fs::remove_dir_all(&work);
        for entry in fs::read_dir(&self.0)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(files::PARTIAL) {
                let _ = fs::remove_file(entry.path());
            }
        }
        fs::create_dir_all(&work).with_context(|| format!("cannot create {}", work.display()))?;
        Ok(RunLock { work, _lock: lock })
    }
}

/// Keeps other trainers out of a run. When it is dropped, the temporary files are removed.
pub struct RunLock {
    work: PathBuf,
    _lock: File,
}

impl RunLock {
    /// A folder for temporary files.
    pub fn work(&self) -> &Path {
        &self.work
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.work);
    }
}
