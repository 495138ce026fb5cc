//! A capture: a folder in which `rlopt wrap --capture` notes each compilation of a build.
//!
//! Each has a file of its own, so parallel compilers need no lock, and a file that is compiled
//! again replaces its note.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::database::Record;
use crate::episode::symbol_id;
use rlopt_support::files;

const VERSION: u32 = 1;
const ENDING: &str = ".capture.json";

#[derive(Serialize, Deserialize)]
struct Note {
    rlopt_capture_version: u32,
    #[serde(flatten)]
    record: Record,
}

/// Notes that `arguments`, from the compiler on, compile `file` in `directory`.
pub fn note_source(
    folder: &Path,
    directory: &Path,
    file: &str,
    arguments: &[String],
) -> Result<()> {
    let output = rlopt_toolchain::command::output(arguments).unwrap_or_default();
    let record = Record {
        directory: directory.into(),
        file: file.into(),
        arguments: Some(arguments.into()),
        ..Record::default()
    };
    write(folder, &format!("{}\0{file}\0{output}", directory.display()), record)
}

/// Keeps the unoptimized bitcode of a crate's codegen units, for the target `triple`. `id` tells
/// the crate from others of its name.
pub fn note_crate(
    folder: &Path,
    name: &str,
    id: &str,
    triple: &str,
    units: &[PathBuf],
) -> Result<()> {
    let key = format!("{name}\0{id}");
    let mut bitcode = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        let copy = PathBuf::from(format!("{:016x}.{index}.bc", symbol_id(key.as_bytes())));
        files::write(&folder.join(&copy), &files::read(unit)?)?;
        bitcode.push(copy);
    }
    let rustc = Some(Crate { triple: triple.into(), bitcode });
    write(
        folder,
        &key,
        Record { directory: ".".into(), file: name.into(), rustc, ..Record::default() },
    )
}

/// What rustc made of a crate.
#[derive(Serialize, Deserialize)]
pub(super) struct Crate {
    pub triple: String,
    /// Within the capture.
    pub bitcode: Vec<PathBuf>,
}

fn write(folder: &Path, key: &str, record: Record) -> Result<()> {
    let path = folder.join(format!("{:016x}{ENDING}", symbol_id(key.as_bytes())));
    files::write(&path, &serde_json::to_vec(&Note { rlopt_capture_version: VERSION, record })?)
}

/// The compilations in a folder, by their sources' paths. Those whose source is gone, as the
/// probes of a configure script are, are left out.
pub(super) fn read(folder: &Path) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        if path.to_string_lossy().ends_with(ENDING) {
            let Note { rlopt_capture_version: version, record } = files::read_json(&path)?;
            ensure!(
                version == VERSION,
                "{}: capture version {version} needs a newer rlopt",
                path.display()
            );
            if record.rustc.is_some() || folder.join(&record.directory).join(&record.file).exists()
            {
                records.push((record.directory.join(&record.file), path, record));
            }
        }
    }
    records.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
    Ok(records.into_iter().map(|(.., record)| record).collect())
}
