//! Reads the links and the archives of a build from the files of Ninja, and of CMake's Makefiles.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Error, Result};
use rlopt_support::files;

use super::Step;
use crate::extract::database::Database;
use crate::extract::generators::{CMAKE_TARGETS, ninja_commands};
use crate::runner::Runner;

/// The steps that the build's files list, and the errors of those files that cannot be read.
pub(super) fn read(database: &Database, runner: &Runner) -> (Vec<Step>, Vec<Error>) {
    // A database is often copied or linked out of its build, so its commands tell where that is.
    let mut folders = BTreeSet::from([files::normalize(&database.folder)]);
    folders.extend(database.commands().map(|it| files::normalize(&it.launch.directory)));
    let mut results = Vec::new();
    for folder in folders.iter().filter(|folder| folder.join("build.ninja").exists()) {
        results.push(from_ninja(folder, runner));
    }
    // CMake's Makefiles run each command in the folder of its target, which is below the build's.
    let ancestors = BTreeSet::from_iter(folders.iter().flat_map(|folder| folder.ancestors()));
    for list in ancestors.into_iter().map(|it| it.join(CMAKE_TARGETS)).filter(|it| it.exists()) {
        match files::read_text(&list) {
            Ok(targets) => results.extend(targets.lines().map(|it| from_cmake_target(it.as_ref()))),
            Err(error) => results.push(Err(error)),
        }
    }

    let (mut steps, mut errors) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(found) => steps.extend(found),
            Err(error) => errors.push(error),
        }
    }
    (steps, errors)
}

fn from_ninja(folder: &Path, runner: &Runner) -> Result<Vec<Step>> {
    let commands = ninja_commands(folder, runner.limits())?;
    // Ninja's other commands may use any of a shell's syntax, so they need not be readable.
    let steps = commands.iter().filter_map(|it| Step::in_line(it.command.as_ref()?, folder));
    Ok(steps.flatten().collect())
}

/// The steps of the target whose folder is `FOLDER/CMakeFiles/NAME.dir`. They run in `FOLDER`.
fn from_cmake_target(target: &Path) -> Result<Vec<Step>> {
    let script = target.join("link.txt");
    let Some(folder) = target.ancestors().nth(2).filter(|_| script.exists()) else {
        return Ok(Vec::new());
    };
    let mut steps = Vec::new();
    for line in files::read_text(&script)?.split(['\n', '\r']) {
        let found = Step::in_line(line, folder);
        steps.extend(found.with_context(|| format!("{} has an unclosed quote", script.display()))?);
    }
    Ok(steps)
}
