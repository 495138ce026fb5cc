//! Puts new objects in the place of a build's own in its link command, also inside archives.
//!
//! The names of a link's files change its result. A linker script chooses sections by them, and
//! ThinLTO imports from modules in the order of their paths. So a file's replacement has the path
//! `NUMBER/NAME`, where the name is the file's own, and the numbers sort as the names do.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use rlopt_support::files;

use super::archive;
use super::arguments::{InputFile, input_files, is_shared_library};
use crate::command_line::{self, Launch};

/// Each new object, by the absolute path of the build's object that it replaces.
type Objects<'a> = HashMap<PathBuf, &'a Path>;

/// A link's arguments with the new objects. The files that they name are made in `work`.
pub(super) fn substitute(launch: &Launch, objects: &Objects, work: &Path) -> Result<Vec<OsString>> {
    let inputs = input_files(launch, &Path::is_file);
    let by_name: BTreeMap<OsString, &InputFile> =
        inputs.iter().map(|input| (input.name.clone().into(), input)).collect();
    let mut replacements = HashMap::new();
    for (number, input) in by_name.into_values().enumerate() {
        let mut path = work.join(format!("{number:07}"));
        path.extend(input.name.components().filter(|part| matches!(part, Component::Normal(_))));
        // A command may compile a source as it links, and must not take the object for a source.
        if command_line::is_source(&path) {
            path.add_extension("o");
        }
        if write_replacement(&input.path, objects, &path, work)? {
            replacements.insert(input.name.as_os_str(), path);
        }
    }
    ensure!(
        !replacements.is_empty(),
        "the link command names none of the corpus's objects, nor an archive of them, in {}",
        launch.directory.display()
    );

    let mut args = launch.args.clone();
    for input in inputs.iter().rev() {
        if let Some(path) = replacements.get(input.name.as_os_str()) {
            args.splice(input.place.clone(), [path.into()]);
        }
    }
    Ok(args)
}

/// Writes the file `new`, if `old` is one of the objects or an archive that has any of them.
/// Returns whether it is.
fn write_replacement(old: &Path, objects: &Objects, new: &Path, work: &Path) -> Result<bool> {
    // One command may compile a source and link it into a shared library, which is then no object.
    if let Some(object) = objects.get(old).filter(|_| !is_shared_library(old)) {
        fs::create_dir_all(files::folder_of(new))?;
        std::os::unix::fs::symlink(std::path::absolute(object)?, new)?;
        return Ok(true);
    }
    if !archive::is_archive(old) || !old.is_file() {
        return Ok(false);
    }
    let mut members = archive::read(old)?;
    let mut is_changed = false;
    for member in &mut members {
        if let Some((_, object)) = objects.iter().filter(|(old, _)| member.is_copy_of(old)).min() {
            member.contents = files::read(object)?;
            is_changed = true;
        }
    }
    if is_changed {
        fs::create_dir_all(files::folder_of(new))?;
        archive::write(new, &members, work)?;
    }
    Ok(is_changed)
}
