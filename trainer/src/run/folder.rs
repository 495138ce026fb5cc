//! A run's folder, and the lock on it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rlopt_support::archive::Arrays;
use rlopt_support::interrupt::Temporary;
use rlopt_support::{archive, files};
use rlopt_tuning::history::CHECKPOINT_FILE;

use super::{Policy, Preparation, State, metrics};
use crate::mlgo::tfrecord;

pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn new(path: &Path) -> Self {
        Self(path.into())
    }

    /// What the compiler's heuristic did with each module. It is written once, before any checkpoint.
    pub fn survey(&self) -> PathBuf {
        self.0.join("survey.safetensors")
    }

    /// The modules that the programs' links have saved, for rollouts under LTO.
    pub fn link_modules(&self) -> PathBuf {
        self.0.join("rlopt-link-modules")
    }

    /// The state after the latest iteration.
    pub fn checkpoint(&self) -> PathBuf {
        self.0.join(CHECKPOINT_FILE)
    }

    /// The checkpoint's contents, if there is one.
    pub fn read_checkpoint(&self) -> Result<Option<(State, Arrays)>> {
        self.checkpoint().exists().then(|| archive::read(&self.checkpoint())).transpose()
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

    /// Fails if a run would replace a file that no run wrote. The folder may hold any other files.
    fn ensure_files_are_ours(&self) -> Result<()> {
        let check = |path: PathBuf, is_ours: fn(&[u8]) -> bool| {
            files::ensure_replaceable(&path, is_ours, "no run wrote; pass another --run")
        };
        check(self.metrics(), metrics::is_csv)?;
        // Beside a checkpoint, these are the run's own, even if they are damaged.
        if !self.checkpoint().exists() {
            check(self.events(), tfrecord::is_start)?;
            check(self.best(), |bytes| archive::parse::<Policy>(bytes).is_ok())?;
            check(self.survey(), |bytes| archive::parse::<Preparation>(bytes).is_ok())?;
        }
        Ok(())
    }

    /// Creates the folder and keeps other trainers out of it for as long as the result lives.
    /// It fails if a run would replace a file that no run wrote.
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
        let work = Temporary::new(work);
        fs::create_dir_all(work.path())
            .with_context(|| format!("cannot create {}", work.path().display()))?;
        self.ensure_files_are_ours()?;
        Ok(RunLock { work, _lock: lock })
    }
}

/// Keeps other trainers out of a run. When it is dropped, the temporary files are removed.
pub struct RunLock {
    work: Temporary,
    _lock: File,
}

impl RunLock {
    /// A folder for temporary files.
    pub fn work(&self) -> &Path {
        self.work.path()
    }
}
