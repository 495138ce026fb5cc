//! Reads `compile_commands.json`.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::files;

#[derive(Deserialize)]
struct Record {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

/// How one source file is compiled.
pub(super) struct Entry {
    /// The module's name: the source's path within the project, made unique.
    pub name: String,
    pub directory: PathBuf,
    /// From the compiler's name on.
    pub arguments: Vec<String>,
}

/// The C and C++ compilations of a build.
pub struct Database {
    pub(super) entries: Vec<Entry>,
}

const EXTENSIONS: [&str; 10] = ["c", "cc", "cp", "cpp", "cxx", "c++", "C", "CPP", "i", "ii"];

impl Database {
    /// Reads the file, or the `compile_commands.json` in the folder.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { &path.join("compile_commands.json") } else { path };
        ensure!(
            path.exists(),
            "there is no {}; CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
            path.display()
        );
        let records = files::read_json(path)?;
        Self::from_records(records, &std::path::absolute(files::folder_of(path))?)
            .with_context(|| path.display().to_string())
    }

    /// The number of compilations.
    pub fn modules(&self) -> usize {
        self.entries.len()
    }

    fn from_records(records: Vec<Record>, folder: &Path) -> Result<Self> {
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for (index, record) in records.into_iter().enumerate() {
            if !EXTENSIONS
                .iter()
                .any(|extension| record.file.extension() == Some(extension.as_ref()))
            {
                continue;
            }
            let entry = || format!("entry {} ({})", index + 1, record.file.display());
            let arguments = match (&record.arguments, &record.command) {
                (Some(arguments), _) => arguments.clone(),
                (_, Some(command)) => shlex::split(command)
                    .with_context(|| format!("{} has an unclosed quote", entry()))?,
                _ => Vec::new(),
            };
            ensure!(!arguments.is_empty(), "{} has neither \"arguments\" nor \"command\"", entry());
            let directory = folder.join(&record.directory);
            if seen.insert((directory.clone(), arguments.clone())) {
                found.push((parts(&directory.join(&record.file)), directory, arguments));
            }
        }
        let first = &found.first().context("it compiles no C or C++ file")?.0;
        let common = |other: &[String]| {
            first
                .iter()
                .zip(other)
                .take_while(|(a, b)| a == b)
                .count()
                .min(other.len().saturating_sub(1))
        };
        let root = found.iter().map(|entry| common(&entry.0)).min().unwrap_or(0);

        let mut names = HashSet::new();
        let entry = |(source, directory, arguments): (Vec<String>, _, _)| {
            let path = source[root..].join("/");
            let (mut name, mut copy) = (path.clone(), 1);
            while !names.insert(name.clone()) {
                copy += 1;
                name = format!("{path}.{copy}");
            }
            Entry { name, directory, arguments }
        };
        Ok(Self { entries: found.into_iter().map(entry).collect() })
    }
}

/// The folders and the file name of an absolute path, with each `..` resolved.
fn parts(path: &Path) -> Vec<String> {
    let mut parts = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => parts.push(name.to_string_lossy().into_owned()),
            Component::ParentDir => drop(parts.pop()),
            _ => {}
        }
    }
    parts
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
        let entries = database.unwrap().entries;
        let names: Vec<_> = entries.iter().map(|entry| &entry.name).collect();
        assert_eq!(names, ["src/a b.c", "src/a b.c.2", "lib/c.cpp"]);
        assert_eq!(entries[0].arguments, ["cc", "-c", "../src/a b.c"]);
    }

    #[test]
    fn a_bad_entry_is_named() {
        let error = |json| database(json).err().unwrap().to_string();
        assert_eq!(error("[]"), "it compiles no C or C++ file");
        assert!(
            error(r#"[{"directory": "/", "file": "a.c"}]"#)
                .starts_with("entry 1 (a.c) has neither")
        );
        assert!(
            error(r#"[{"directory": "/", "file": "a.c", "command": "cc 'a"}]"#)
                .ends_with("unclosed quote")
        );
    }
}
