//! Asks a compiler for its target and its system headers, by having it preprocess an empty file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rlopt_support::process::{self, Limits};

use super::front_end::VARIABLES;

/// A folder in which a compiler looks for headers.
#[derive(Debug, PartialEq)]
pub(super) enum HeaderFolder {
    /// The one with the compiler's own headers, such as `stdarg.h`, which no other compiler can use.
    Builtin,
    Library(PathBuf),
}

/// What clang and gcc tell about themselves.
pub(super) struct Probe {
    pub is_gcc: bool,
    pub target: String,
    /// The configuration files that a clang reads.
    pub configurations: Vec<PathBuf>,
    /// The options that a gcc runs with, including those that it was configured to add.
    pub gcc_options: Vec<String>,
    /// Whether an enumeration takes only the bytes that it needs, on Arm.
    pub has_short_enums: bool,
    pub headers: Vec<HeaderFolder>,
}

impl Probe {
    /// `compiler` runs in `directory`, and `flags` are those that choose a target or its libraries.
    pub fn run(
        mut compiler: Command,
        directory: &Path,
        flags: &[OsString],
        is_cxx: bool,
        limits: Limits,
    ) -> Result<Self> {
        let language = if is_cxx { "c++" } else { "c" };
        compiler.args(flags).args(["-E", "-dM", "-v", "-x", language, "/dev/null"]);
        // The first would add the project's folders to the list, and the others make gcc write.
        for name in VARIABLES.iter().chain(&["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"]) {
            compiler.env_remove(name);
        }
        compiler.env("LC_ALL", "C");
        Self::parse(&process::run(compiler, limits)?, directory).context("it names no target")
    }

    fn parse(output: &str, directory: &Path) -> Option<Self> {
        let values =
            |key| output.lines().filter_map(move |line: &str| line.strip_prefix::<&str>(key));
        let search = output.lines().skip_while(|line| !line.starts_with("#include <...>")).skip(1);
        let mut headers = Vec::new();
        for line in search.take_while(|line| line.starts_with(' ')) {
            let Ok(folder) = directory.join(&line[1..]).canonicalize() else { continue };
            if folder.join("stdarg.h").exists() && !folder.join("stdio.h").exists() {
                headers.push(HeaderFolder::Builtin);
            } else if !folder.iter().any(|part| part == "include-fixed") {
                headers.push(HeaderFolder::Library(folder));
            }
        }
        let gcc_options = values("COLLECT_GCC_OPTIONS=").next();
        Some(Self {
            is_gcc: gcc_options.is_some(),
            target: values("Target: ").next()?.into(),
            configurations: values("Configuration file: ").map(|it| directory.join(it)).collect(),
            gcc_options: gcc_options.and_then(shlex::split).unwrap_or_default(),
            has_short_enums: output.lines().any(|it| it == "#define __ARM_SIZEOF_MINIMAL_ENUM 1"),
            headers,
        })
    }

    /// Whether both compile for the same system. They may spell it differently, as
    /// `x86_64-redhat-linux` and `x86_64-pc-linux-gnu` do.
    pub fn has_target_of(&self, other: &Self) -> bool {
        fn essence(target: &str) -> Option<(&str, &str)> {
            let (machine, library) = target.split_once("-linux")?;
            Some((machine.split('-').next()?, if library.is_empty() { "-gnu" } else { library }))
        }
        self.target == other.target
            || essence(&self.target).is_some_and(|own| Some(own) == essence(&other.target))
    }
}
