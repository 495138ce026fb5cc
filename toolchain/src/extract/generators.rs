//! Finds the compilations of a build that has no `compile_commands.json`, in the files of Ninja or
//! in CMake's Makefiles. Nothing is built or written for that.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use rlopt_support::files;
use rlopt_support::process::{self, Limits};
use tempfile::NamedTempFile;

use super::entry::Entry;
use crate::command_line;
use crate::word::Word;

/// The file in which CMake lists the folder of each target.
pub(super) const CMAKE_TARGETS: &str = "CMakeFiles/TargetDirectories.txt";

/// The compilations of the build in `folder`. There are none if it is of another kind.
pub(super) fn compilations(folder: &Path) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    if folder.join("build.ninja").exists() {
        entries = ninja_commands(folder, Limits::default())?;
    } else if folder.join(CMAKE_TARGETS).exists() {
        for target in files::read_text(&folder.join(CMAKE_TARGETS))?.lines() {
            entries.extend(of_cmake_target(target.as_ref(), folder)?);
        }
    }
    for command in entries.iter_mut().filter_map(|entry| entry.command.as_mut()) {
        remove_linters(command);
    }
    // Other commands, such as those that generate code, may take a source too.
    entries.retain(|entry| {
        let words = entry.command.as_deref().and_then(command_line::words);
        words.is_some_and(|words| words.iter().any(|word| word == "-c"))
    });
    Ok(entries)
}

/// CMake runs tools such as clang-tidy as `cmake -E __run_co_compile OPTIONS -- COMMAND`.
fn remove_linters(line: &mut String) {
    if let Some(middle) = line.find(" -E __run_co_compile ")
        && let Some(length) = line[middle..].find(" -- ")
    {
        let start = line[..middle].rfind("&&").map_or(0, |place| place + "&&".len());
        line.replace_range(start..middle + length + " --".len(), "");
    }
}

/// Asks Ninja for all of its commands, with the contents of their response files.
pub(super) fn ninja_commands(folder: &Path, limits: Limits) -> Result<Vec<Entry>> {
    let ask = || -> Result<_> {
        // The list may be far longer than the output that `process::run` keeps.
        let list = NamedTempFile::new()?;
        let mut ninja = Command::new("sh");
        ninja.current_dir(folder).args(["-c", r#"exec ninja -t compdb -x > "$1""#, "sh"]);
        ninja.arg(list.path());
        process::run(ninja, limits)?;
        Ok(serde_json::from_str(&String::from_utf8_lossy(&files::read(list.path())?))?)
    };
    ask().with_context(|| folder.join("build.ninja").display().to_string())
}

/// The recipes of a target's `build.make`, with the variables that its `flags.make` sets.
fn of_cmake_target(target: &Path, build: &Path) -> Result<Vec<Entry>> {
    let [rules, flags] = ["build.make", "flags.make"].map(|name| target.join(name));
    if !flags.exists() {
        return Ok(Vec::new());
    }
    let flags = files::read_text(&flags)?;
    let variables = Vec::from_iter(flags.lines().filter_map(|line| line.split_once(" =")));
    let mut entries = Vec::new();
    for recipe in files::read_text(&rules)?.lines().filter_map(|line| line.strip_prefix('\t')) {
        let mut command = recipe.to_owned();
        for (name, value) in &variables {
            command = command.replace(&format!("$({name})"), &value.replace("\\#", "#"));
        }
        let command = command.replace("$$", "$");
        if let Some([.., option, source]) = command_line::words(&command).as_deref()
            && option == "-c"
        {
            let (directory, file) = (Word::new(build), Word::new(source));
            entries.push(Entry { directory, file, command: Some(command), ..Entry::default() });
        }
    }
    Ok(entries)
}
