//! Stores a program's link in its corpus.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use rlopt_support::files;

use super::Program;
use crate::command_line::{self, Launch};
use crate::corpus::{Corpus, DESCRIPTION, Description, LinkCommand};
use crate::extract::database::Database;
use crate::link::arguments::runs_linker;
use crate::link::{OwnLink, fallback_note};
use crate::word::Word;

/// Adds the link of `program` to the description of the corpus in `folder`. Returns a note for the
/// user if that link cannot run. It is stored all the same, because it may only lack what the build
/// has not made yet.
pub(in crate::extract) fn store(
    program: &Program,
    database: &Database,
    new_level: Option<&str>,
    folder: &Path,
) -> Result<Option<String>> {
    let mut description: Description = files::read_json(&folder.join(DESCRIPTION))?;
    let build = &mut description.rlopt_build;
    let mut launch = program.link.clone();
    let (mut levels, mut compiles_sources) = (HashSet::new(), false);
    for (index, (source, command)) in database.sources.iter().zip(database.commands()).enumerate() {
        if !program.modules.contains(&index) {
            continue;
        }
        levels.extend(command_line::level(&command.launch.args));
        // The link compiles this source itself, so the source is what the new object replaces.
        if command.output == program.output
            && let Some(object) = build.objects.get_mut(&source.name)
        {
            *object = Word::new(&command.source);
            compiles_sources = true;
        }
    }
    if compiles_sources {
        launch.args.push("-Wno-unused-command-line-argument".into());
    }
    if let Some(level) = new_level {
        replace_levels(&mut launch, &levels, level);
    }
    let name = &program.name;
    let Some(command) = line(&launch) else {
        return Ok(Some(fallback_note(format!("the link of `{name}` is not UTF-8 text"))));
    };
    let stored = LinkCommand { command, directory: launch.directory };
    build.link = Some(stored.clone());
    description.write(folder)?;

    let fault = OwnLink::stored(&stored, &Corpus::open(folder)?).err();
    Ok(fault.map(|cause| fallback_note(format!("the link of `{name}` cannot run yet: {cause:#}"))))
}

/// Under LTO the link optimizes, at the level that its command names. If it has that level from the
/// flags that it shares with the compilations, a build at the corpus's level would change it too.
fn replace_levels(launch: &mut Launch, levels_of_build: &HashSet<&str>, level_of_corpus: &str) {
    // To a linker, `-O` means something else.
    if runs_linker(launch) {
        return;
    }
    let mut args = Vec::new();
    for option in command_line::options(&launch.args) {
        match option[0].to_str() {
            Some(level) if levels_of_build.contains(level) => args.push(level_of_corpus.into()),
            _ => args.extend_from_slice(option),
        }
    }
    launch.args = args;
}

/// A command as one line, quoted as for a shell. There is none unless it and its folder are UTF-8.
fn line(launch: &Launch) -> Option<String> {
    let mut words: Vec<OsString> = launch.environment.as_words();
    words.push(launch.program.clone());
    words.extend_from_slice(&launch.args);
    let words: Option<Vec<&str>> = words.iter().map(|word| word.to_str()).collect();
    launch.directory.to_str()?;
    shlex::try_join(words?).ok()
}
