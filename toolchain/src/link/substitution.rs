//! Puts new objects in the place of a build's own in its link command, also inside archives.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::read::archive::ArchiveFile;
use rlopt_support::files;
use rlopt_support::process::{self, Limits};

use super::response_file;
use crate::command_line::after;

pub(super) struct Substitution<'a> {
    /// Each new object, by the absolute path of the build's object that it replaces.
    objects: HashMap<PathBuf, &'a Path>,
    /// The folder that the link runs in.
    directory: &'a Path,
    /// A folder for the copies of archives.
    work: &'a Path,
    replaced_objects: usize,
    opened_archives: usize,
}

impl<'a> Substitution<'a> {
    /// `objects` are pairs of a build's object and its replacement.
    pub fn new(
        objects: impl Iterator<Item = (&'a Path, &'a Path)>,
        directory: &'a Path,
        work: &'a Path,
    ) -> Self {
        let objects = objects.map(|(old, new)| (files::normalize(&directory.join(old)), new));
        Self {
            objects: objects.collect(),
            directory,
            work,
            replaced_objects: 0,
            opened_archives: 0,
        }
    }

    /// The link's arguments with the new objects.
    pub fn apply(mut self, args: &[OsString]) -> Result<Vec<OsString>> {
        let library_folders = library_folders(args);
        let mut new_args = Vec::new();
        for arg in args {
            let path = match after(arg, "-l") {
                Some(name) => self.find_library(name, &library_folders).unwrap_or_default(),
                None => files::normalize(&self.directory.join(arg)),
            };
            if let Some(new) = self.objects.get(&path) {
                self.replaced_objects += 1;
                new_args.push(new.into());
            } else if path.extension().is_some_and(|ending| ending == "a") && path.is_file() {
                let copy = self.copy_archive(&path).with_context(|| path.display().to_string())?;
                new_args.push(copy.map_or_else(|| arg.into(), Into::into));
            } else {
                new_args.push(arg.into());
            }
        }
        ensure!(
            self.replaced_objects > 0,
            "the link command names none of the corpus's objects, nor an archive of them, in {}",
            self.directory.display()
        );
        Ok(new_args)
    }

    /// The file that `-lNAME` stands for, if it is in one of these folders.
    fn find_library(&self, name: &OsStr, folders: &[&OsStr]) -> Option<PathBuf> {
        for folder in folders {
            for ending in [".so", ".a"] {
                let file = self.directory.join(folder).join(OsString::from_iter([
                    "lib".as_ref(),
                    name,
                    ending.as_ref(),
                ]));
                if file.is_file() {
                    return Some(file);
                }
            }
        }
        None
    }

    /// A copy of an archive that has the new objects. There is none if no member is to be replaced.
    fn copy_archive(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        let bytes = files::read(path)?;
        let Ok(archive) = ArchiveFile::parse(&*bytes) else { return Ok(None) };
        self.opened_archives += 1;
        let replaced_before = self.replaced_objects;
        let mut members = Vec::new();
        for (index, member) in archive.members().enumerate() {
            let member = member?;
            let name = Path::new(OsStr::from_bytes(member.name()));
            let contents = if member.is_thin() {
                files::read(&files::folder_of(path).join(name))?
            } else {
                member.data(&*bytes)?.into()
            };
            let copy = self.work.join(format!("{}.{index}.o", self.opened_archives));
            if let Some(new) = self.replacement_of_member(name, &contents) {
                self.replaced_objects += 1;
                fs::copy(new, &copy)?;
            } else {
                fs::write(&copy, contents)?;
            }
            members.push(copy.into());
        }
        if self.replaced_objects == replaced_before {
            return Ok(None);
        }

        // `ar` may be unable to make an index of bitcode, and lld needs none.
        let is_bitcode =
            |member: &OsString| fs::read(member).is_ok_and(|bytes| bytes.starts_with(b"BC"));
        let operation = if members.iter().any(is_bitcode) { "qcS" } else { "qcs" };
        let copy = self.work.join(format!("{}.a", self.opened_archives));
        let mut command = Command::new("ar");
        command.arg(operation).arg(&copy);
        command.arg(response_file::write(&self.work.join("members"), &members)?);
        process::run(command, Limits::default())?;
        Ok(Some(copy))
    }

    /// A member has lost its folder, so only its contents tell it from another of the same name.
    fn replacement_of_member(&self, name: &Path, contents: &[u8]) -> Option<&'a Path> {
        let matching = self.objects.iter().filter(|(old, _)| {
            old.file_name() == name.file_name() && fs::read(old).is_ok_and(|old| old == contents)
        });
        matching.min().map(|(_, &new)| new)
    }
}

/// The folders that `-LFOLDER` and `-L FOLDER` name.
fn library_folders(args: &[OsString]) -> Vec<&OsStr> {
    let joined = args.iter().filter_map(|arg| after(arg, "-L"));
    let separate = args.windows(2).filter(|pair| pair[0] == "-L").map(|pair| &*pair[1]);
    joined.chain(separate).collect()
}
