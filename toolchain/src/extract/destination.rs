//! The folder that a corpus is written to. It gets the whole corpus or nothing, and only the files of
//! an older corpus are ever replaced.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use rlopt_support::interrupt::Temporary;
use tempfile::TempDir;

use crate::corpus::{DESCRIPTION, Description, Module, PRELINK};

pub(super) struct Destination {
    folder: PathBuf,
    /// A folder beside it, which has the new corpus until that is complete, and then the old one.
    work: Temporary,
}

impl Destination {
    pub fn new(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
        ensure_replaceable(&folder)?;
        let parent = files::folder_of(&folder);
        let work = fs::create_dir_all(parent)
            .and_then(|()| TempDir::with_prefix_in(".rlopt", parent))
            .with_context(|| format!("cannot write into {}", parent.display()))?;
        Ok(Self { folder, work: Temporary::new(work.keep()) })
    }

    /// Where to write the corpus.
    pub fn staging(&self) -> PathBuf {
        self.work.path().join("new")
    }

    /// Puts the corpus in its place.
    pub fn commit(self) -> Result<()> {
        // An extraction takes long enough for someone to have saved a file there.
        ensure_replaceable(&self.folder)?;
        let cannot_write = || format!("cannot write {}", self.folder.display());
        let old = self.work.path().join("old");
        if self.folder.exists() {
            fs::rename(&self.folder, &old).with_context(cannot_write)?;
        }
        let result = fs::rename(self.staging(), &self.folder);
        if result.is_err() && old.exists() {
            fs::rename(&old, &self.folder).with_context(cannot_write)?;
        }
        result.with_context(cannot_write)
    }
}

fn ensure_replaceable(folder: &Path) -> Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    let check = || {
        let mut ours = listed_files(folder)?;
        ours.extend(listed_files(&folder.join(PRELINK))?);
        ensure_holds_only(folder, &ours)
    };
    check().with_context(|| format!("will not replace {}", folder.display()))
}

/// The files that `extract` wrote, by the description in `folder`.
fn listed_files(folder: &Path) -> Result<HashSet<PathBuf>> {
    let path = folder.join(DESCRIPTION);
    if !path.exists() {
        return Ok(HashSet::new());
    }
    let description: Description = files::read_json(&path)?;
    ensure!(description.rlopt_version.is_some(), "another tool made that corpus");
    let mut listed = HashSet::from([path]);
    for name in &description.modules {
        let module = Module::new(folder, name);
        listed.extend([module.bitcode(), module.command()]);
        listed.extend(description.has_thinlto.then(|| module.index()));
    }
    Ok(listed)
}

fn ensure_holds_only(folder: &Path, ours: &HashSet<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            ensure_holds_only(&path, ours)?;
        } else {
            ensure!(
                ours.contains(&path),
                "it holds {}, which is not part of a corpus",
                path.display()
            );
        }
    }
    Ok(())
}
