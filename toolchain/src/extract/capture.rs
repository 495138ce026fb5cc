//! A capture: a folder in which `rlopt wrap --capture` notes each compilation of a build.
//!
//! Each compilation has a file of its own, so parallel compilers need no lock, and a source that is
//! compiled again replaces its note.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_support::{files, fingerprint, process};
use serde::{Deserialize, Serialize};

use super::entry::{Crate, Entry};
use super::front_end::VARIABLES;
use crate::command_line::{self, Launch};
use crate::word::Word;

const VERSION: u32 = 1;
const ENDING: &str = ".capture.json";

#[derive(Serialize, Deserialize)]
struct Note {
    rlopt_capture_version: u32,
    #[serde(flatten)]
    entry: Entry,
}

/// Notes each source that a command compiles, and each header that it precompiles. The command is
/// about to run in this process's folder and environment, and may start with launchers.
pub fn note_command(folder: &Path, command: &[OsString]) -> Result<()> {
    let start = std::env::current_dir()?;
    let launch = Launch::read(command.into(), &start)?;
    let args = &launch.args;
    if !command_line::generates_code(args) {
        return Ok(());
    }
    let mut words = launch.environment.only(&VARIABLES).as_words();
    words.push(launch.program.clone());
    words.extend_from_slice(args);
    for input in command_line::inputs(args) {
        if input.is_source(args) || input.is_header(args) {
            note(folder, &launch.directory, &args[input.index], words.clone())?;
        }
    }
    Ok(())
}

/// Notes that `command`, from the compiler on, compiles `file` in `directory`.
fn note(folder: &Path, directory: &Path, file: &OsStr, mut command: Vec<OsString>) -> Result<()> {
    // The environment is gone by the time of the extraction, so what matters of it is written out.
    let compiler = command_line::compiler_index(&command_line::text(&command));
    let is_on_path = !command[compiler].as_encoded_bytes().contains(&b'/');
    if is_on_path && let Some(path) = process::locate(command[compiler].as_ref()) {
        command[compiler] = path.into();
    }
    let assignments = VARIABLES.iter().filter_map(|name| {
        Some(OsString::from_iter([name.into(), "=".into(), std::env::var_os(name)?]))
    });
    let output = command_line::output_path(&command).unwrap_or(Path::new(""));
    let key = format!("{}\0{}\0{}", directory.display(), file.display(), output.display());
    let entry = Entry {
        directory: Word::new(directory),
        file: Word::new(file),
        arguments: Some(assignments.chain(command).map(Word).collect()),
        ..Entry::default()
    };
    write(folder, &key, entry)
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
        Entry { directory: Word::new("."), file: Word::new(name), rustc, ..Entry::default() },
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
        let source = entry.directory.path().join(entry.file.path());
        if entry.rustc.is_some() || folder.join(&source).exists() {
            found.push(((source, path), entry));
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found.into_iter().map(|(_, entry)| entry).collect())
}
