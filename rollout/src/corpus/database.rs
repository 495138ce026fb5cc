//! A build's compilations, from `compile_commands.json` or from a capture.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::capture::{self, Crate};
use rlopt_support::files;
use rlopt_toolchain::command::{self, Lto};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub directory: PathBuf,
    pub file: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Only in captures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rustc: Option<Crate>,
}

/// Where one module comes from.
pub(super) struct Entry {
    /// The module's name: the source's path within the project, made unique.
    pub name: String,
    pub source: Source,
}

pub(super) enum Source {
    /// A command, from the compiler's name on and with response files read.
    Command { directory: PathBuf, arguments: Vec<String>, object: PathBuf },
    /// A codegen unit.
    Rustc { triple: String, bitcode: PathBuf },
}

/// The compilations of a build.
pub struct Database {
    pub(super) folder: PathBuf,
    pub(super) entries: Vec<Entry>,
}

impl Database {
    /// Reads the file, or else the `compile_commands.json` or the capture in the folder.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { &path.join("compile_commands.json") } else { path };
        let folder = std::path::absolute(files::folder_of(file))?;
        if file.exists() {
            return Self::from_records(files::read_json(file)?, &folder)
                .with_context(|| file.display().to_string());
        }
        let records = if path.is_dir() { capture::read(&folder)? } else { Vec::new() };
        ensure!(
            !records.is_empty(),
            "there is no {}; CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, and `rlopt wrap --capture` notes any other build",
            file.display()
        );
        let first = folder.join(&records[0].directory);
        Ok(Self {
            folder: first,
            ..Self::from_records(records, &folder).with_context(|| path.display().to_string())?
        })
    }

    /// The number of compilations.
    pub fn modules(&self) -> usize {
        self.entries.len()
    }

    /// The LTO that most commands ask for.
    pub(super) fn lto(&self) -> Option<Lto> {
        let count = |kind| self.commands().filter(|args| command::lto(args) == Some(kind)).count();
        [Lto::Thin, Lto::Full].into_iter().find(|&kind| 2 * count(kind) > self.entries.len())
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = &[String]> {
        self.entries.iter().filter_map(|entry| match &entry.source {
            Source::Command { arguments, .. } => Some(&arguments[..]),
            Source::Rustc { .. } => None,
        })
    }

    fn from_records(records: Vec<Record>, folder: &Path) -> Result<Self> {
        let (mut seen, mut sources, mut units) = (HashSet::new(), Vec::new(), Vec::new());
        for (index, record) in records.into_iter().enumerate() {
            if let Some(Crate { triple, bitcode }) = &record.rustc {
                let name = record.file.file_name().unwrap_or_default().display();
                units.extend(bitcode.iter().enumerate().map(|(unit, bitcode)| {
                    (
                        format!("{name}/{unit}"),
                        Source::Rustc { triple: triple.clone(), bitcode: folder.join(bitcode) },
                    )
                }));
            } else if command::is_source(&record.file) {
                let directory = folder.join(&record.directory);
                let arguments = arguments(&record, &directory)
                    .with_context(|| format!("entry {} ({})", index + 1, record.file.display()))?;
                if seen.insert((directory.clone(), arguments.clone())) {
                    let default =
                        Path::new(record.file.file_name().unwrap_or_default()).with_extension("o");
                    let object =
                        directory.join(command::output(&arguments).map_or(&*default, Path::new));
                    let path = files::normal(&directory.join(&record.file));
                    sources.push((path, Source::Command { directory, arguments, object }));
                }
            }
        }
        ensure!(!sources.is_empty() || !units.is_empty(), "it compiles no C or C++ file");

        let holds_all = |root: &&Path| sources.iter().all(|source| source.0.starts_with(root));
        let root = sources.first().and_then(|first| first.0.ancestors().skip(1).find(holds_all));
        let root = root.unwrap_or(Path::new("/")).to_owned();
        let relative = |(path, source): (PathBuf, _)| {
            (path.strip_prefix(&root).unwrap_or(&path).to_string_lossy().into_owned(), source)
        };
        let mut names = HashSet::new();
        let entry = |(path, source): (String, _)| {
            let (mut name, mut copy) = (path.clone(), 1);
            while !names.insert(name.clone()) {
                copy += 1;
                name = format!("{path}.{copy}");
            }
            Entry { name, source }
        };
        let entries = sources.into_iter().map(relative).chain(units).map(entry).collect();
        Ok(Self { folder: folder.into(), entries })
    }
}

fn arguments(record: &Record, directory: &Path) -> Result<Vec<String>> {
    let words = match (&record.arguments, &record.command) {
        (Some(arguments), _) => arguments.clone(),
        (_, Some(command)) => command::words(command).context("it has an unclosed quote")?,
        _ => Vec::new(),
    };
    ensure!(!words.is_empty(), "it has neither \"arguments\" nor \"command\"");
    command::expand(&words[command::compiler_index(&words)..], directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn database(json: &str) -> Result<Database> {
        Database::from_records(serde_json::from_str(json)?, Path::new("/p/build"))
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
        let names: Vec<_> = database.entries.iter().map(|entry| &entry.name).collect();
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
