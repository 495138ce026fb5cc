//! Asks a real compiler whether a program is valid. The program is never run.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use rlopt_support::process::locate;
use rlopt_support::process::{self, Limits};
use tempfile::TempDir;

use super::Language;

const LIMITS: Limits = Limits { time: Duration::from_secs(20), memory: 4 << 30, processes: 1 };
/// Most C++ in the data sets includes it, and reading it takes most of a check's time.
const EVERYTHING: &str = "bits/stdc++.h";

pub struct Compiler {
    pub name: &'static str,
    path: PathBuf,
    language: Language,
    precompiled: OnceLock<Option<TempDir>>,
}

impl Compiler {
    /// The first that is installed, and accepts a valid program within the limits.
    pub fn find(language: Language) -> Option<Self> {
        let check = language.check();
        let installed = check.programs.iter().filter_map(|&name| {
            Some(Self {
                name,
                path: locate(name.as_ref())?,
                language,
                precompiled: OnceLock::new(),
            })
        });
        installed.into_iter().find(|it| matches!(it.complaint(check.sample, None), Ok(None)))
    }

    /// Why it refuses a program, if it does. An error is not the program's fault.
    pub fn complaint(&self, code: &str, name: Option<&str>) -> Result<Option<String>> {
        let (check, folder) = (self.language.check(), TempDir::with_prefix("rlopt")?);
        let is_plain = |name: &&str| name.len() < 200 && !name.contains(['/', '-', '\0']);
        let file = format!("{}.{}", name.filter(is_plain).unwrap_or("program"), check.extension);
        fs::write(folder.path().join(&file), code)
            .with_context(|| format!("cannot write in {}", folder.path().display()))?;
        let mut command = Command::new(&self.path);
        command.current_dir(folder.path()).args(check.args).env("MALLOC_ARENA_MAX", "2");
        if self.name == "g++" && code.contains(EVERYTHING) {
            self.precompiled.get_or_init(|| self.precompile()).iter().for_each(|headers| {
                command.arg("-I").arg(headers.path());
            });
        }
        command.arg(file);
        match process::run(command, LIMITS) {
            Ok(_) => Ok(None),
            Err(error) if error.root_cause().is::<std::io::Error>() => Err(error),
            Err(error) => Ok(Some(error.to_string())),
        }
    }

    /// A folder in which g++ finds the header compiled.
    fn precompile(&self) -> Option<TempDir> {
        let folder = TempDir::with_prefix("rlopt").ok()?;
        fs::create_dir(folder.path().join("bits")).ok()?;
        fs::write(folder.path().join(EVERYTHING), format!("#include_next <{EVERYTHING}>\n"))
            .ok()?;
        fs::write(folder.path().join("all.h"), format!("#include <{EVERYTHING}>\n")).ok()?;
        let mut command = Command::new(&self.path);
        command.current_dir(folder.path()).args(["all.h", "-o", &format!("{EVERYTHING}.gch")]);
        process::run(command, Limits::default()).ok().map(|_| folder)
    }
}
