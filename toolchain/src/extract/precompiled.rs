//! Puts headers in the place of precompiled headers.
//!
//! A precompiled header suits only the compiler and the optimization level that made it. It may
//! also be stale or not yet built, so extraction reads the header itself.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_support::files;
use tempfile::NamedTempFile;

use super::command::Command;
use crate::command_line;
use crate::runner::Runner;

/// For each precompiled header that the build makes, the file that it is made from.
#[derive(Default)]
pub(super) struct PrecompiledHeaders(HashMap<PathBuf, PathBuf>);

impl PrecompiledHeaders {
    /// Notes a command that precompiles a header.
    pub fn add(&mut self, command: &Command) {
        // gcc also takes a folder `HEADER.gch`, with a file for each way of compiling the header.
        let folder = files::folder_of(&command.output);
        let is_variant = folder.extension().is_some_and(|end| end == "gch" || end == "pch");
        if is_variant {
            self.0.insert(folder.into(), command.source.clone());
        }
        self.0.insert(command.output.clone(), command.source.clone());
    }

    /// Changes a `-cc1` job that runs in `directory`, so that it reads headers only.
    pub fn replace_in(
        &self,
        job: &mut Vec<OsString>,
        directory: &Path,
        runner: &Runner,
    ) -> Result<()> {
        // With gcc, `-include all.h` may find only `all.h.gch`, in any folder of the search.
        let mut folders = vec![directory.to_owned()];
        for option in ["-iquote", "-I"] {
            folders
                .extend(places(job, option).into_iter().map(|place| directory.join(&job[place])));
        }
        for place in places(job, "-include") {
            let mut paths = folders.iter().map(|folder| folder.join(&job[place]));
            let header =
                paths.find_map(|path| match self.made_from(&path.with_added_extension("gch")) {
                    _ if path.is_file() => Some(job[place].clone()),
                    source => source.map(Into::into),
                });
            job[place] = header.unwrap_or_else(|| job[place].clone());
        }

        // clang reads only the last precompiled header that it is given.
        let Some(&place) = places(job, "-include-pch").last() else { return Ok(()) };
        let header = match self.header_of(&job[place], directory) {
            Some(header) => header,
            None => recorded_header(&directory.join(&job[place]), runner)?,
        };
        // CMake also names the header itself, which has no guard against being read twice.
        let absolute = |file: &Path| files::normalize(&directory.join(file));
        let mut removed = places(job, "-include");
        removed.retain(|&place| absolute(job[place].as_ref()) == absolute(&header));
        removed.extend(places(job, "-include-pch"));
        removed.sort();
        for place in removed.into_iter().rev() {
            job.drain(place - 1..=place);
        }
        job.splice(1..1, ["-include".into(), header.into()]);
        Ok(())
    }

    fn made_from(&self, precompiled: &Path) -> Option<&PathBuf> {
        self.0.get(&files::normalize(precompiled))
    }

    fn header_of(&self, precompiled: &OsString, directory: &Path) -> Option<PathBuf> {
        let beside = Path::new(precompiled).with_extension("");
        match self.made_from(&directory.join(precompiled)) {
            // CMake precompiles an empty source, into which it includes the header.
            Some(source) if !command_line::is_source(source) => Some(source.clone()),
            _ if directory.join(&beside).is_file() => Some(beside),
            source => source.cloned(),
        }
    }
}

/// The header that one of clang's precompiled headers says it was made from.
fn recorded_header(precompiled: &Path, runner: &Runner) -> Result<PathBuf> {
    let name = precompiled.display();
    ensure!(
        precompiled.exists(),
        "its precompiled header {name} does not exist, and no command of the build makes it"
    );
    // When clang only preprocesses, it includes that header instead, whichever release made the
    // file. It lists the header before it fails on anything that the header includes.
    let list = NamedTempFile::new_in(runner.folder())?;
    let mut job = ["-cc1", "-Eonly", "-x", "c", "/dev/null"].map(OsString::from).to_vec();
    job.extend(["-include-pch".into(), precompiled.into()]);
    job.extend(["-header-include-file".into(), list.path().into()]);
    let result = runner.clang(runner.folder(), &job);
    let list = files::read(list.path())?;
    let first = list.split(|&byte| byte == b'\n').next().filter(|line| !line.is_empty());
    first.map(|header| OsStr::from_bytes(header).into()).with_context(|| {
        let cause = result.err().map(|error| format!(": {error}")).unwrap_or_default();
        format!("cannot find the header that {name} was made from{cause}")
    })
}

/// Where the values of an option are in a job.
fn places(job: &[OsString], option: &str) -> Vec<usize> {
    (1..job.len()).filter(|&place| job[place - 1] == option).collect()
}
