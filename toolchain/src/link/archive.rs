//! Reads and writes static libraries.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use object::read::archive::ArchiveFile;
use rlopt_support::files;
use rlopt_support::process::{self, Limits};

use super::{bitcode, response_file};
use crate::size::wasm;

/// One file in an archive.
pub(crate) struct Member {
    /// Its name, without any folder.
    pub name: OsString,
    pub contents: Vec<u8>,
}

impl Member {
    /// Whether it is a copy of this object. A member has lost its folder, so only its contents tell
    /// it from another of the same name.
    pub fn is_copy_of(&self, object: &Path) -> bool {
        object.file_name() == Some(&self.name)
            && fs::read(object).is_ok_and(|bytes| bytes == self.contents)
    }
}

/// Whether a file's name says that it is an archive.
pub(crate) fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "a")
}

/// The members of an archive. A linker script that stands in for one has none.
pub(crate) fn read(path: &Path) -> Result<Vec<Member>> {
    let bytes = files::read(path)?;
    let Ok(archive) = ArchiveFile::parse(&*bytes) else { return Ok(Vec::new()) };
    let damaged = || format!("{} is damaged", path.display());
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member.with_context(damaged)?;
        let name = Path::new(OsStr::from_bytes(member.name()));
        let contents = if member.is_thin() {
            files::read(&files::folder_of(path).join(name))?
        } else {
            member.data(&*bytes).with_context(damaged)?.into()
        };
        members.push(Member { name: name.file_name().with_context(damaged)?.into(), contents });
    }
    Ok(members)
}

/// Writes a new archive, with temporary files in a folder under `work`.
pub(super) fn write(path: &Path, members: &[Member], work: &Path) -> Result<()> {
    let work = tempfile::TempDir::new_in(work)?;
    let mut paths = Vec::new();
    for (index, member) in members.iter().enumerate() {
        // Several members may have one name, so each gets a folder.
        let folder = work.path().join(index.to_string());
        fs::create_dir(&folder)?;
        fs::write(folder.join(&member.name), &member.contents)?;
        paths.push(folder.join(&member.name).into());
    }
    // `ar` may be unable to make an index of bitcode or of WebAssembly, and lld needs none.
    let is_for_lld = |it: &Member| bitcode::is_bitcode(&it.contents) || wasm::is_wasm(&it.contents);
    let mut command = Command::new("ar");
    command.arg(if members.iter().any(is_for_lld) { "qcS" } else { "qcs" }).arg(path);
    command.arg(response_file::write(&work.path().join("members"), &paths)?);
    process::run(command, Limits::default())?;
    Ok(())
}
