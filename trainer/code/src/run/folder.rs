//! A run's folder: a checkpoint for each epoch, and a table of its steps.
//!
//! A checkpoint appears by a rename, so a kill at any moment leaves a run that resumes.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rlopt_support::files;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::optimizer;

const VERSION: u32 = 1;
const STATE: &str = "rlopt.json";
const TABLE: &str = "metrics.csv";

/// What a checkpoint holds besides tensors.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    version: u32,
    /// Everything that must be the same for the run to go on.
    pub identity: Value,
    pub epoch: u32,
    pub steps: u64,
}

impl State {
    pub fn new(identity: Value) -> Self {
        Self { version: VERSION, identity, epoch: 0, steps: 0 }
    }

    pub fn read(checkpoint: &Path) -> Result<Self> {
        let path = checkpoint.join(STATE);
        let stored: Value = files::read_json(&path)?;
        let version = &stored["version"];
        ensure!(*version == VERSION, "{}: version {version} needs a newer rlopt", path.display());
        serde_json::from_value(stored).with_context(|| format!("{} is not valid", path.display()))
    }
}

/// The folder of a run, which may not exist yet.
pub struct Folder(pub PathBuf);

impl Folder {
    /// The model after an epoch. That of epoch 0 is where the run began.
    pub fn checkpoint(&self, epoch: u32) -> PathBuf {
        self.0.join(format!("epoch-{epoch}"))
    }

    /// The last checkpoint, if this is a run.
    pub fn latest(&self) -> Option<PathBuf> {
        let epoch =
            |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix("epoch-")?.parse().ok();
        let last = fs::read_dir(&self.0).ok()?.flatten().filter_map(epoch).max();
        last.map(|epoch| self.checkpoint(epoch))
    }

    /// Creates it, and keeps other trainers out for as long as the result lives.
    pub(super) fn claim(&self) -> Result<File> {
        let lock = fs::create_dir_all(&self.0).and_then(|()| File::open(&self.0));
        let lock = lock.with_context(|| format!("cannot create the run {}", self.0.display()))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another trainer is using the run {}", self.0.display());
        }
        ensure!(
            self.latest().is_some() || !self.0.join(TABLE).exists(),
            "{} has a {TABLE}, but is not a code model's run",
            self.0.display()
        );
        let _ = fs::remove_dir_all(self.0.join(files::PARTIAL));
        Ok(lock)
    }

    /// Only the last checkpoint keeps the optimizer's state, which is twice the model's size.
    pub(super) fn commit(&self, state: &State, save: impl Fn(&Path) -> Result<()>) -> Result<()> {
        let (partial, whole) = (self.0.join(files::PARTIAL), self.checkpoint(state.epoch));
        save(&partial)?;
        files::write(&partial.join(STATE), &serde_json::to_vec_pretty(state)?)?;
        fs::rename(&partial, &whole)
            .with_context(|| format!("cannot create {}", whole.display()))?;
        let before =
            state.epoch.checked_sub(1).and_then(|epoch| self.checkpoint(epoch).read_dir().ok());
        for entry in before.into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(optimizer::PREFIX) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    /// The table, without the rows after `steps`, to be appended to.
    pub(super) fn table(&self, steps: u64) -> Result<File> {
        let path = self.0.join(TABLE);
        let old = if steps > 0 && path.exists() { files::read_text(&path)? } else { String::new() };
        let is_kept = |line: &&str| {
            let step = line.split(',').next().and_then(|step| step.parse::<u64>().ok());
            line.ends_with('\n') && step.is_none_or(|step| step <= steps)
        };
        files::write(
            &path,
            old.split_inclusive('\n').filter(is_kept).collect::<String>().as_bytes(),
        )?;
        File::options()
            .append(true)
            .open(&path)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
