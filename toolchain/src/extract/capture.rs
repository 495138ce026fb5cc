//! A capture: a folder in which `rlopt wrap --capture` notes each compilation and link of a build.
//!
//! Each note has a file of its own, so parallel compilers need no lock, and a command that runs
//! again replaces its note.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_support::{files, fingerprint, process};
use serde::{Deserialize, Serialize};

use super::entry::{Crate, Entry};
use super::front_end::VARIABLES;
use super::links::{Step, output_of_link};
use crate::command_line::{self, Launch};
use crate::launcher::RustcCommand;
use crate::word::Word;

const VERSION: u32 = 1;
const ENDING: &str = ".capture.json";
const LINK_ENDING: &str = ".link.json";

#[derive(Serialize, Deserialize)]
struct Note {
    rlopt_capture_version: u32,
    #[serde(flatten)]
    entry: Entry,
}

#[derive(Serialize, Deserialize)]
struct LinkNote {
    rlopt_capture_version: u32,
    directory: Word,
    arguments: Vec<Word>,
}

/// Notes each source that a command compiles, each header that it precompiles, and its link. The
/// command is about to run in this process's folder and environment, and may start with launchers.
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
    match output_of_link(&launch) {
        Some(output) => note_link(folder, &launch, &output),
        None => Ok(()),
    }
}

/// Notes that a command links the file `output`.
fn note_link(folder: &Path, launch: &Launch, output: &Path) -> Result<()> {
    const SEARCH_PATH: &str = "LIBRARY_PATH";
    // The environment is gone by the time of the extraction, so what matters of it is written out.
    let mut words = Vec::from_iter(assignment(SEARCH_PATH));
    words.extend(launch.environment.only(&[SEARCH_PATH]).as_words());
    let program = launch.program_path();
    words.push(process::locate(&program).unwrap_or(program).into());
    words.extend_from_slice(&launch.args);
    let note = LinkNote {
        rlopt_capture_version: VERSION,
        directory: Word::new(&launch.directory),
        arguments: words.into_iter().map(Word).collect(),
    };
    let name = format!("{:016x}{LINK_ENDING}", fingerprint(output.as_os_str().as_encoded_bytes()));
    files::write(&folder.join(name), &serde_json::to_vec(&note)?)
}

/// The word `NAME=VALUE`, if this process has that variable.
fn assignment(name: &str) -> Option<OsString> {
    Some(OsString::from_iter([name.into(), "=".into(), std::env::var_os(name)?]))
}

/// Notes that `command`, from the compiler on, compiles `file` in `directory`.
fn note(folder: &Path, directory: &Path, file: &OsStr, mut command: Vec<OsString>) -> Result<()> {
    // The environment is gone by the time of the extraction, so what matters of it is written out.
    let compiler = command_line::compiler_index(&command_line::text(&command));
    let is_on_path = !command[compiler].as_encoded_bytes().contains(&b'/');
    if is_on_path && let Some(path) = process::locate(command[compiler].as_ref()) {
        command[compiler] = path.into();
    }
    let assignments = VARIABLES.into_iter().filter_map(assignment);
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
    command: RustcCommand,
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
    let rustc = Some(Crate { triple: triple.into(), bitcode, command: Some(command) });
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
    for path in notes(folder, ENDING)? {
        let Note { rlopt_capture_version: version, entry } = files::read_json(&path)?;
        check_version(version, &path)?;
        let source = entry.directory.path().join(entry.file.path());
        if entry.rustc.is_some() || folder.join(&source).exists() {
            found.push(((source, path), entry));
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found.into_iter().map(|(_, entry)| entry).collect())
}

/// The links in a folder.
pub(super) fn read_links(folder: &Path) -> Result<Vec<Step>> {
    let mut links = Vec::new();
    for path in notes(folder, LINK_ENDING)? {
        let note: LinkNote = files::read_json(&path)?;
        check_version(note.rlopt_capture_version, &path)?;
        let words = Vec::from_iter(note.arguments.into_iter().map(|word| word.0));
        links.extend(Step::in_words(&words, &folder.join(note.directory.path())));
    }
    Ok(links)
}

/// The files of one kind of note, sorted.
fn notes(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for file in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
        paths.push(file?.path());
    }
    paths.retain(|path| path.to_string_lossy().ends_with(ending));
    paths.sort();
    Ok(paths)
}

fn check_version(version: u32, path: &Path) -> Result<()> {
    ensure!(
        version == VERSION,
        "{}: capture version {version} needs a newer rlopt",
        path.display()
    );
    Ok(())
}
