//! A build's commands, from `compile_commands.json` or from a capture.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_support::files;

use super::command::{Command, Role};
use super::entry::{Crate, Entry};
use super::facts::commonest;
use super::links::Step;
use super::precompiled::PrecompiledHeaders;
use super::{capture, generators};
use crate::command_line;
use crate::launcher::RustcCommand;

/// What will become one module.
pub(super) struct Source {
    /// The module's name: the source file's path within the project, made unique.
    pub name: String,
    pub origin: Origin,
}

pub(super) enum Origin {
    /// A command of the build.
    Command(Box<Command>),
    /// Bitcode that rustc has written.
    CodegenUnit { triple: String, bitcode: PathBuf },
}

/// The compilations of a build.
pub struct Database {
    /// The build's folder.
    pub(super) folder: PathBuf,
    /// The sources of commands come first, and those of rustc after them.
    pub(super) sources: Vec<Source>,
    /// The links and the archives that it lists.
    pub(super) steps: Vec<Step>,
    pub(super) precompiled: PrecompiledHeaders,
    /// How rustc compiled each crate.
    pub(super) crates: Vec<RustcCommand>,
}

impl Database {
    /// Reads the file at `path`. In a folder, reads `compile_commands.json`, or else the files of
    /// Ninja or of CMake's Makefiles, or else a capture.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { &path.join("compile_commands.json") } else { path };
        let folder = std::path::absolute(files::folder_of(file))?;
        if file.exists() {
            return Self::from_entries(files::read_json(file)?, &folder)
                .with_context(|| file.display().to_string());
        }
        let generated = if path.is_dir() { generators::compilations(&folder)? } else { Vec::new() };
        if !generated.is_empty() {
            return Self::from_entries(generated, &folder)
                .with_context(|| path.display().to_string());
        }
        let entries = if path.is_dir() { capture::read(&folder)? } else { Vec::new() };
        ensure!(
            !entries.is_empty(),
            "there is no {}, and no build of CMake or Ninja; `rlopt wrap --capture` notes any other build",
            file.display()
        );
        // A capture may lie anywhere, so the build's folder is taken from its first command.
        let build_folder = folder.join(entries[0].directory.path());
        let mut database =
            Self::from_entries(entries, &folder).with_context(|| path.display().to_string())?;
        database.steps = capture::read_links(&folder)?;
        Ok(Self { folder: build_folder, ..database })
    }

    /// The number of compilations.
    pub fn modules(&self) -> usize {
        self.sources.len()
    }

    /// The compiler that most of its C files have, and that of its C++ files.
    pub fn compilers(&self) -> [Option<PathBuf>; 2] {
        [false, true].map(|is_cxx| {
            let commands = self.commands().filter(|command| command.is_cxx == is_cxx);
            commonest(commands.map(|command| command.launch.program_path()))
        })
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = &Command> {
        self.sources.iter().filter_map(|source| match &source.origin {
            Origin::Command(command) => Some(&**command),
            Origin::CodegenUnit { .. } => None,
        })
    }

    fn from_entries(entries: Vec<Entry>, folder: &Path) -> Result<Self> {
        let (mut commands, mut codegen_units) = (Vec::new(), Vec::new());
        let (mut precompiled, mut objects) = (PrecompiledHeaders::default(), HashMap::new());
        let (mut steps, mut crates) = (Vec::new(), Vec::new());
        for (index, entry) in entries.into_iter().enumerate() {
            steps.extend(steps_of(&entry, folder));
            let file = entry.file.path();
            if let Some(Crate { triple, bitcode, command }) = &entry.rustc {
                crates.extend(command.clone());
                let crate_name = file.file_name().unwrap_or_default();
                for (unit, file) in bitcode.iter().enumerate() {
                    let origin =
                        Origin::CodegenUnit { triple: triple.clone(), bitcode: folder.join(file) };
                    let name = format!("{}/{unit}", crate_name.display());
                    codegen_units.push(Source { name, origin });
                }
                continue;
            }
            let command = match Command::read(&entry, folder) {
                Ok(command) => command,
                // The entries of other languages need not be readable.
                Err(_) if !command_line::is_source(file) => continue,
                Err(error) => {
                    return Err(error.context(format!("entry {} ({})", index + 1, file.display())));
                }
            };
            match command.role {
                Role::Source => commands.push(command),
                Role::Header => precompiled.add(&command),
                Role::Interface => drop(objects.insert(command.source, command.output)),
                Role::Other => {}
            }
        }

        let commands = join_module_steps(without_repeats(commands), &objects);
        let mut sources = named_within_project(commands);
        sources.append(&mut codegen_units);
        ensure!(!sources.is_empty(), "it compiles no C or C++ file");
        make_names_unique(&mut sources);
        Ok(Self { folder: folder.into(), sources, steps, precompiled, crates })
    }
}

fn steps_of(entry: &Entry, folder: &Path) -> Vec<Step> {
    let directory = folder.join(entry.directory.path());
    match (&entry.arguments, &entry.command) {
        (Some(words), _) => {
            Step::in_words(&Vec::from_iter(words.iter().map(|word| word.0.clone())), &directory)
        }
        (None, Some(line)) => Step::in_line(line, &directory).unwrap_or_default(),
        (None, None) => Vec::new(),
    }
}

/// Leaves out the commands that only repeat another. Bear writes down every process that looks like
/// a compiler, so it also has the jobs that clang starts, and the compiler behind a wrapper.
fn without_repeats(mut commands: Vec<Command>) -> Vec<Command> {
    let drivers = commands.iter().filter(|command| !command.is_job());
    let driven: HashSet<PathBuf> = drivers.map(|command| command.source.clone()).collect();
    let (mut launches, mut writers) = (HashSet::new(), HashMap::new());
    commands.retain(|command| {
        let Command { launch, source, output, .. } = command;
        if command.is_job() && driven.contains(source) {
            return false;
        }
        let is_behind_wrapper = command_line::output_path(&launch.args).is_some() && {
            let first = writers.entry((source.clone(), output.clone()));
            *first.or_insert_with(|| launch.program.clone()) != launch.program
        };
        !is_behind_wrapper && launches.insert(launch.clone())
    });
    commands
}

/// A build may compile a C++20 module in two steps, which make one module of the corpus. The first
/// has `--precompile`. The second compiles either the same source, or else the first one's output,
/// and then it is in `objects`.
fn join_module_steps(commands: Vec<Command>, objects: &HashMap<PathBuf, PathBuf>) -> Vec<Command> {
    let (first_steps, mut commands): (Vec<_>, Vec<_>) =
        commands.into_iter().partition(Command::only_precompiles);
    for first in first_steps {
        let is_second =
            |other: &&mut Command| other.source == first.source && other.interface.is_none();
        if let Some(second) = commands.iter_mut().find(is_second) {
            second.interface = first.interface;
        } else {
            let output = objects.get(&first.output).unwrap_or(&first.output).clone();
            commands.push(Command { output, ..first });
        }
    }
    commands
}

/// Names each source by its path below the deepest folder that holds them all.
fn named_within_project(commands: Vec<Command>) -> Vec<Source> {
    let Some(first) = commands.first() else { return Vec::new() };
    let holds_all = |folder: &&Path| commands.iter().all(|it| it.source.starts_with(folder));
    let root =
        first.source.ancestors().skip(1).find(holds_all).unwrap_or(Path::new("/")).to_owned();
    let mut sources = Vec::new();
    for command in commands {
        let path = command.source.strip_prefix(&root).unwrap_or(&command.source);
        let name = path.to_string_lossy().into_owned();
        sources.push(Source { name, origin: Origin::Command(command.into()) });
    }
    sources
}

/// A file that is compiled in several ways gets the names `FILE`, `FILE.2` and so on.
fn make_names_unique(sources: &mut [Source]) {
    let mut taken = HashSet::new();
    for source in sources {
        let (path, mut copy) = (source.name.clone(), 1);
        while !taken.insert(source.name.clone()) {
            copy += 1;
            source.name = format!("{path}.{copy}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn database(json: &str) -> Result<Database> {
        Database::from_entries(serde_json::from_str(json)?, Path::new("/p/build"))
    }

    #[test]
    fn names_are_unique_paths_within_the_project() {
        let database = database(
            r#"[{"directory": ".", "file": "../src/a b.c", "command": "cc -c '../src/a b.c'"},
                {"directory": "/p", "file": "src/a b.c", "arguments": ["cc", "-fPIC", "src/a b.c"]},
                {"directory": "/p", "file": "src/a b.c", "arguments": ["cc", "-fPIC", "src/a b.c"]},
                {"directory": "/p", "file": "start.S", "command": "cc start.S"},
                {"directory": "/p", "file": "/p/lib/c.cpp", "command": "c++ /p/lib/c.cpp"}]"#,
        );
        let database = database.unwrap();
        let names: Vec<_> = database.sources.iter().map(|source| &source.name).collect();
        assert_eq!(names, ["src/a b.c", "src/a b.c.2", "lib/c.cpp"]);
        assert_eq!(database.commands().next().unwrap().launch.args, ["-c", "../src/a b.c"]);
    }

    #[test]
    fn a_bad_entry_is_named() {
        let error = |json| format!("{:#}", database(json).err().unwrap());
        assert_eq!(error("[]"), "it compiles no C or C++ file");
        assert!(
            error(r#"[{"directory": "/", "file": "a.c"}]"#)
                .starts_with("entry 1 (a.c): it has neither")
        );
        assert!(
            error(r#"[{"directory": "/", "file": "a.c", "command": "cc 'a"}]"#)
                .ends_with("unclosed quote")
        );
    }
}
