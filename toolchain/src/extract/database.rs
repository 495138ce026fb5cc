//! A build's compilations, from `compile_commands.json` or from a capture.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_support::files;

use super::capture;
use super::entry::{Crate, Entry};
use crate::command_line::{self, Lto};

/// What will become one module.
pub(super) struct Source {
    /// The module's name: the source file's path within the project, made unique.
    pub name: String,
    pub origin: Origin,
}

pub(super) enum Origin {
    /// A command of the build, from the compiler's name on and with its response files read.
    Command { directory: PathBuf, arguments: Vec<String>, object: PathBuf },
    /// Bitcode that rustc has written.
    CodegenUnit { triple: String, bitcode: PathBuf },
}

/// The compilations of a build.
pub struct Database {
    /// The build's folder.
    pub(super) folder: PathBuf,
    pub(super) sources: Vec<Source>,
}

impl Database {
    /// Reads the file at `path`. In a folder, reads `compile_commands.json` or else a capture.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { &path.join("compile_commands.json") } else { path };
        let folder = std::path::absolute(files::folder_of(file))?;
        if file.exists() {
            return Self::from_entries(files::read_json(file)?, &folder)
                .with_context(|| file.display().to_string());
        }
        let entries = if path.is_dir() { capture::read(&folder)? } else { Vec::new() };
        ensure!(
            !entries.is_empty(),
            "there is no {}; CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, and `rlopt wrap --capture` notes any other build",
            file.display()
        );
        // A capture may lie anywhere, so the build's folder is taken from its first command.
        let build_folder = folder.join(&entries[0].directory);
        let database =
            Self::from_entries(entries, &folder).with_context(|| path.display().to_string())?;
        Ok(Self { folder: build_folder, ..database })
    }

    /// The number of compilations.
    pub fn modules(&self) -> usize {
        self.sources.len()
    }

    /// The kind of link-time optimization that most commands ask for.
    pub(super) fn lto(&self) -> Option<Lto> {
        [Lto::Thin, Lto::Full].into_iter().find(|&kind| {
            let asking = self.commands().filter(|args| command_line::lto(args) == Some(kind));
            2 * asking.count() > self.sources.len()
        })
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = &[String]> {
        self.sources.iter().filter_map(|source| match &source.origin {
            Origin::Command { arguments, .. } => Some(&arguments[..]),
            Origin::CodegenUnit { .. } => None,
        })
    }

    fn from_entries(entries: Vec<Entry>, folder: &Path) -> Result<Self> {
        let (mut commands, mut codegen_units) = (Vec::new(), Vec::new());
        let mut seen = HashSet::new();
        for (index, entry) in entries.into_iter().enumerate() {
            let file_name = Path::new(entry.file.file_name().unwrap_or_default());
            if let Some(Crate { triple, bitcode }) = &entry.rustc {
                for (unit, file) in bitcode.iter().enumerate() {
                    let origin =
                        Origin::CodegenUnit { triple: triple.clone(), bitcode: folder.join(file) };
                    let name = format!("{}/{unit}", file_name.display());
                    codegen_units.push(Source { name, origin });
                }
            } else if command_line::is_source(&entry.file) {
                let directory = folder.join(&entry.directory);
                let arguments = arguments(&entry, &directory)
                    .with_context(|| format!("entry {} ({})", index + 1, entry.file.display()))?;
                if !seen.insert((directory.clone(), arguments.clone())) {
                    continue;
                }
                let object = match command_line::output(&arguments) {
                    Some(output) => directory.join(output),
                    None => directory.join(file_name.with_extension("o")),
                };
                let path = files::normalize(&directory.join(&entry.file));
                commands.push((path, Origin::Command { directory, arguments, object }));
            }
        }

        let mut sources = named_within_project(commands);
        sources.append(&mut codegen_units);
        ensure!(!sources.is_empty(), "it compiles no C or C++ file");
        make_names_unique(&mut sources);
        Ok(Self { folder: folder.into(), sources })
    }
}

fn arguments(entry: &Entry, directory: &Path) -> Result<Vec<String>> {
    let words = match (&entry.arguments, &entry.command) {
        (Some(arguments), _) => arguments.clone(),
        (_, Some(command)) => command_line::words(command).context("it has an unclosed quote")?,
        _ => Vec::new(),
    };
    ensure!(!words.is_empty(), "it has neither \"arguments\" nor \"command\"");
    command_line::expand(&words[command_line::compiler_index(&words)..], directory)
}

/// Names each source by its path below the deepest folder that holds them all.
fn named_within_project(commands: Vec<(PathBuf, Origin)>) -> Vec<Source> {
    let Some((first, _)) = commands.first() else { return Vec::new() };
    let holds_all = |folder: &&Path| commands.iter().all(|(path, _)| path.starts_with(folder));
    let root = first.ancestors().skip(1).find(holds_all).unwrap_or(Path::new("/")).to_owned();
    let mut sources = Vec::new();
    for (path, origin) in commands {
        let name = path.strip_prefix(&root).unwrap_or(&path).to_string_lossy().into_owned();
        sources.push(Source { name, origin });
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
        assert_eq!(database.commands().next().unwrap(), ["cc", "-c", "../src/a b.c"]);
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
