//! A run's checkpoints, of which there is one for each epoch.
//!
//! A checkpoint appears by a rename, so a kill at any moment leaves a run that resumes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use rlopt_support::interrupt::Temporary;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::metrics;
use crate::optimizer;

const VERSION: u32 = 1;
const STATE_FILE: &str = "rlopt.json";

/// What a checkpoint holds besides tensors.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    version: u32,
    /// Everything that must be the same for the run to go on.
    #[serde(rename = "identity")]
    pub settings: Value,
    pub epoch: u32,
    pub steps: u64,
}

impl State {
    pub fn new(settings: Value) -> Self {
        Self { version: VERSION, settings, epoch: 0, steps: 0 }
    }

    pub fn read(checkpoint: &Path) -> Result<Self> {
        let path = checkpoint.join(STATE_FILE);
        let stored: Value = files::read_json(&path)?;
        let version = &stored["version"];
        ensure!(*version == VERSION, "{}: version {version} needs a newer rlopt", path.display());
        serde_json::from_value(stored).with_context(|| format!("{} is not valid", path.display()))
    }
}

/// The checkpoints in a run's folder, which may not exist yet.
pub struct Checkpoints {
    pub(super) folder: PathBuf,
}

impl Checkpoints {
    /// Those of the run in this folder. Nothing is read yet.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    /// The checkpoint after an epoch. That of epoch 0 is the model that the run began with.
    pub fn path(&self, epoch: u32) -> PathBuf {
        self.folder.join(format!("epoch-{epoch}"))
    }

    /// The last checkpoint, if the folder is a run.
    pub fn latest(&self) -> Option<PathBuf> {
        let entries = fs::read_dir(&self.folder).ok()?.flatten();
        let last_epoch = entries.filter_map(|entry| epoch_of(&entry.file_name())).max()?;
        Some(self.path(last_epoch))
    }

    /// Creates the folder, and keeps other trainers out of it for as long as the result lives.
    pub(super) fn lock(&self) -> Result<File> {
        let lock = files::lock_run(&self.folder)?;
        ensure!(
            self.latest().is_some() || !self.folder.join(metrics::FILE).exists(),
            "{} has a {}, but is not a code model's run",
            self.folder.display(),
            metrics::FILE
        );
        metrics::ensure_file_is_ours(&self.folder)?;
        let _ = fs::remove_dir_all(self.folder.join(files::PARTIAL));
        Ok(lock)
    }

    /// Writes the checkpoint of the state's epoch. `write_tensors` fills the folder that it is given.
    pub(super) fn save(
        &self,
        state: &State,
        write_tensors: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let (partial, checkpoint) = (self.folder.join(files::PARTIAL), self.path(state.epoch));
        let _partial = Temporary::new(&partial);
        write_tensors(&partial)?;
        files::write(&partial.join(STATE_FILE), &serde_json::to_vec_pretty(state)?)?;
        fs::rename(&partial, &checkpoint)
            .with_context(|| format!("cannot create {}", checkpoint.display()))?;
        if state.epoch > 0 {
            remove_optimizer_state(&self.path(state.epoch - 1));
        }
        Ok(())
    }
}

fn epoch_of(checkpoint_name: &OsStr) -> Option<u32> {
    checkpoint_name.to_str()?.strip_prefix("epoch-")?.parse().ok()
}

/// Only the last checkpoint needs the optimizer's state, which is twice the size of the model. A
/// file that cannot be removed does no harm.
fn remove_optimizer_state(checkpoint: &Path) {
    for name in optimizer::NAMES {
        let _ = fs::remove_file(optimizer::file(checkpoint, name));
    }
}
