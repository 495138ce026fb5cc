//! A run's folder. Every file in it is replaced atomically, so a kill at any moment leaves a run
//! that resumes.

pub mod archive;
pub mod metrics;
pub mod policy;
pub mod state;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
pub use policy::Policy;
use rlopt_support::files;

pub struct RunFolder(pub PathBuf);

impl RunFolder {
    /// What the compiler's heuristic did with each module. Written once, before any checkpoint.
    pub fn survey(&self) -> PathBuf {
        self.0.join("survey.safetensors")
    }

    /// The state after the latest iteration.
    pub fn checkpoint(&self) -> PathBuf {
        self.0.join("checkpoint.safetensors")
    }

    /// The policy with the best validation so far.
    pub fn best(&self) -> PathBuf {
        self.0.join("best.safetensors")
    }

    /// A row for each iteration. Only for people: it is rewritten from the checkpoint.
    pub fn metrics(&self) -> PathBuf {
        self.0.join("metrics.csv")
    }

    /// The same for TensorBoard.
    pub fn events(&self) -> PathBuf {
        self.0.join("events.out.tfevents.rlopt")
    }

    /// Creates the folder and keeps other trainers out of it for as long as the result lives.
    pub fn claim(&self) -> Result<Claim> {
        let work = self.0.join(".rlopt-work");
        let lock = fs::create_dir_all(&self.0).and_then(|()| File::open(&self.0));
        let lock = lock.with_context(|| format!("cannot create the run {}", self.0.display()))?;
        // A file system without locks is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another trainer is using the run {}", self.0.display());
        }
        // What a killed trainer left. Its compilers may still be writing there, so this can fail.
        let _ = fs::remove_dir_all(&work);
        for entry in fs::read_dir(&self.0)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(files::PARTIAL) {
                let _ = fs::remove_file(entry.path());
            }
        }
        fs::create_dir_all(&work).with_context(|| format!("cannot create {}", work.display()))?;
        Ok(Claim { work, _lock: lock })
    }
}

pub struct Claim {
    work: PathBuf,
    _lock: File,
}

impl Claim {
    /// A folder for temporary files.
    pub fn work(&self) -> &Path {
        &self.work
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.work);
    }
}
