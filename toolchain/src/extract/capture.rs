//! A capture: a folder in which `rlopt wrap --capture` notes each compilation of a build.
//!
//! Each compilation has a file of its own, so parallel compilers need no lock, and a source that is
//! compiled again replaces its note.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_support::{files, fingerprint};
use serde::{Deserialize, Serialize};

use super::entry::{Crate, Entry};
use crate::command_line;

const VERSION: u32 = 1;
const ENDING: &str = ".capture.json";

#[derive(Serialize, Deserialize)]
struct Note {
    rlopt_capture_version: u32,
    #[serde(flatten)]
    entry: Entry,
}

/// Notes that `arguments`, from the compiler on, compile `file` in `directory`.
pub(crate) fn note_source(
    folder: &Path,
    directory: &Path,
    file: &str,
    arguments: &[String],
) -> Result<()> {
    let output = command_line::output(arguments).unwrap_or_default();
    let entry = Entry {
        directory: directory.into(),
        file: file.into(),
        arguments: Some(arguments.into()),
        ..Entry::default()
    };
    write(folder, &format!("{}\0{file}\0{output}", directory.display()), entry)
}

/// Keeps the unoptimized bitcode of a crate's codegen units, for the target `triple`. `id` tells
/// the crate from others of its name.
pub(crate) fn note_crate(
    folder: &Path,
    name: &str,
    id: &str,
    triple: &str,
    units: &[PathBuf],
) -> Result<()> {
    let key = format!("{name}\0{id}");
    let mut bitcode = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        let copy = PathBuf::from(format!("{:016x}.{index}.bc", fingerprint(key.as_bytes())));
        files::write(&folder.join(&copy), &files::read(unit)?)?;
        bitcode.push(copy);
    }
    let rustc = Some(Crate { triple: triple.into(), bitcode });
    write(
        folder,
        &key,
        Entry { directory: ".".into(), file: name.into(), rustc, ..Entry::default() },
    )
}

fn write(folder: &Path, key: &str, entry: Entry) -> Result<()> {
    let path = folder.join(format!("{:016x}{ENDING}", fingerprint(key.as_bytes())));
    files::write(&path, &serde_json::to_vec(&Note { rlopt_capture_version: VERSION, entry })?)
}

/// The compilations in a folder, sorted by their sources' paths. Those whose source is gone are left
/// out, which drops the probes of a configure script.
pub(super) fn read(folder: &Path) -> Result<Vec<Entry>> {
    let mut found = Vec::new();
    for file in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
        let path = file?.path();
        if !path.to_string_lossy().ends_with(ENDING) {
            continue;
        }
        let Note { rlopt_capture_version: version, entry } = files::read_json(&path)?;
        ensure!(
            version == VERSION,
            "{}: capture version {version} needs a newer rlopt",
            path.display()
        );
        let source = entry.directory.join(&entry.file);
        if entry.rustc.is_some() || folder.join(&source).exists() {
            found.push(((source, path), entry));
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found.into_iter().map(|(_, entry)| entry).collect())
}
