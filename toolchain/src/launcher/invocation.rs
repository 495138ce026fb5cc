//! The command that the launcher is asked to run.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

use crate::command_line;

/// The programs that the launcher tells apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CompilerKind {
    /// A compiler of C or C++. Only clang takes a policy, but any can be captured.
    C,
    /// rustc.
    Rustc,
    /// clippy, which cargo also runs through its wrapper. It generates no code.
    Clippy,
}

impl CompilerKind {
    /// The kind of a program, by its name.
    pub fn of(program: &str) -> Self {
        match command_line::program_name(program) {
            "clippy-driver" => Self::Clippy,
            name if name.starts_with("rustc") => Self::Rustc,
            _ => Self::C,
        }
    }
}

/// A compiler's command line, which may start with other launchers such as ccache.
pub struct Invocation {
    pub(super) words: Vec<OsString>,
    /// The same words as text, to look at. The compiler always gets the original bytes.
    pub(super) text: Vec<String>,
    /// The index of the compiler among the words.
    pub(super) compiler_index: usize,
}

impl Invocation {
    /// There must be at least one word.
    pub fn new(words: Vec<OsString>) -> Self {
        let text: Vec<String> = words.iter().map(|word| word.to_string_lossy().into()).collect();
        Self { compiler_index: command_line::compiler_index(&text), text, words }
    }

    /// The kind of its compiler.
    pub fn kind(&self) -> CompilerKind {
        CompilerKind::of(&self.text[self.compiler_index])
    }

    /// Replaces this process with the command, so that its status, output and signals are its own.
    /// It returns only if the command cannot be started.
    pub fn exec(&self) -> Result<()> {
        Err(self.command().exec()).with_context(|| format!("cannot run {}", self.text[0]))
    }

    pub(super) fn compiler(&self) -> &OsStr {
        &self.words[self.compiler_index]
    }

    /// The compiler's own arguments.
    pub(super) fn arguments(&self) -> &[String] {
        &self.text[self.compiler_index + 1..]
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }
}
