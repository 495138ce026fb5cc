//! Reads rustc's command line.

use std::path::Path;

use anyhow::Result;
use rlopt_support::files;

/// rustc's arguments, with each `@FILE` read, and with each option that matters here joined to its
/// value as one word.
pub(super) struct Arguments(pub Vec<String>);

impl Arguments {
    pub fn read(args: &[String]) -> Result<Self> {
        let mut expanded = Vec::new();
        for arg in args {
            match arg.strip_prefix('@').map(Path::new).filter(|file| file.is_file()) {
                Some(file) => expanded.extend(files::read_text(file)?.lines().map(String::from)),
                None => expanded.push(arg.clone()),
            }
        }
        let mut joined = Vec::new();
        let mut words = expanded.into_iter();
        while let Some(word) = words.next() {
            let mut value = || words.next().unwrap_or_default();
            joined.push(match word.as_str() {
                "-O" => "-Copt-level=3".into(),
                "-C" | "--codegen" => format!("-C{}", value()),
                "-o" => format!("-o{}", value()),
                "--emit" | "--out-dir" | "--crate-name" | "--target" | "--print" | "--json"
                | "--error-format" => format!("{word}={}", value()),
                _ => match word.strip_prefix("--codegen=") {
                    Some(option) => format!("-C{option}"),
                    None => word,
                },
            });
        }
        Ok(Self(joined))
    }

    /// What follows `prefix` in the last argument that starts with it.
    pub fn value(&self, prefix: &str) -> Option<&str> {
        self.0.iter().rev().find_map(|arg| arg.strip_prefix(prefix))
    }

    /// The `+TOOLCHAIN` with which rustup's proxy is told which rustc to run.
    pub fn rustup_toolchain(&self) -> Option<&str> {
        self.0.first().map(String::as_str).filter(|first| first.starts_with('+'))
    }

    /// Whether rustc will write any of these kinds of output.
    pub fn emits(&self, kinds: &[&str]) -> bool {
        if self.value("--emit=").is_none() {
            return kinds.contains(&"link");
        }
        let lists = self.0.iter().filter_map(|arg| arg.strip_prefix("--emit="));
        // An item is `KIND` or `KIND=FILE`.
        let mut emitted =
            lists.flat_map(|list| list.split(',')).flat_map(|it| it.split('=').next());
        emitted.any(|kind| kinds.contains(&kind))
    }

    /// Whether LLVM's inliner will run.
    pub fn optimizes(&self) -> bool {
        let level = self.value("-Copt-level=").or(self.value("-Copt_level="));
        level.is_some_and(|level| level != "0")
            && self.value("--print=").is_none()
            && self.emits(&["link", "obj", "asm", "llvm-ir", "llvm-bc"])
    }
}
