//! The command that the launcher is asked to run.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rlopt_support::process::locate;

use crate::command_line::{self, program_name};

/// The programs that the launcher tells apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CompilerKind {
    /// A compiler of C or C++. Only clang takes a policy, but any can be captured.
    C,
    /// rustc.
    Rustc,
    /// clippy without a rustc to run. It generates no code.
    Clippy,
}

/// A compiler's command line, which may start with other launchers such as ccache.
pub struct Invocation {
    pub(super) words: Vec<OsString>,
    /// The same words as text, to look at. The compiler always gets the original bytes.
    pub(super) text: Vec<String>,
    /// The index of the compiler among the words.
    pub(super) compiler_index: usize,
    kind: CompilerKind,
}

impl Invocation {
    /// There must be at least one word.
    pub fn new(words: Vec<OsString>) -> Self {
        let text = as_text(&words);
        let first = command_line::compiler_index(&text);
        let (compiler_index, kind) = match rustc_index(&text[first..]) {
            Some(index) => (first + index, CompilerKind::Rustc),
            None if program_name(&text[first]) == "clippy-driver" => (first, CompilerKind::Clippy),
            None => (first, CompilerKind::C),
        };
        Self { words, text, compiler_index, kind }
    }

    /// A command of rlopt's own, with no launcher in front.
    pub fn direct(kind: CompilerKind, compiler: &Path, args: Vec<PathBuf>) -> Self {
        let words = [compiler.into()].into_iter().chain(args).map(Into::into).collect();
        Self { compiler_index: 0, kind, ..Self::new(words) }
    }

    /// The kind of its compiler.
    pub fn kind(&self) -> CompilerKind {
        self.kind
    }

    /// Replaces this process with the command, so that its status, output and signals are its own.
    /// It returns only if the command cannot be started.
    pub fn exec(&self) -> Result<()> {
        self.exec_with(Vec::new())
    }

    pub(super) fn exec_with(&self, options: Vec<OsString>) -> Result<()> {
        Err(self.command(options).exec()).with_context(|| format!("cannot run {}", self.text[0]))
    }

    pub(super) fn compiler(&self) -> &Path {
        self.words[self.compiler_index].as_ref()
    }

    /// The compiler's own arguments.
    pub(super) fn arguments(&self) -> &[String] {
        &self.text[self.compiler_index + 1..]
    }

    /// The `+TOOLCHAIN` with which rustup's proxy is told which rustc to run.
    pub(super) fn rustup_toolchain(&self) -> Option<&str> {
        let first = self.arguments().first().filter(|_| self.kind == CompilerKind::Rustc)?;
        first.starts_with('+').then_some(first)
    }

    /// The same invocation, with these options in front of the compiler's own.
    pub(super) fn with_options(&self, options: Vec<OsString>) -> Self {
        let place = self.compiler_index + 1 + usize::from(self.rustup_toolchain().is_some());
        let words = [&self.words[..place], &options, &self.words[place..]].concat();
        Self { text: as_text(&words), words, ..*self }
    }

    /// The command that runs it with these further options.
    pub fn command(&self, options: Vec<OsString>) -> Command {
        let words = self.with_options(options).words;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
    }
}

fn as_text(words: &[OsString]) -> Vec<String> {
    words.iter().map(|word| word.to_string_lossy().into()).collect()
}

/// Where rustc is, if this command runs it. Cargo puts `RUSTC_WORKSPACE_WRAPPER` in front of it,
/// and both may have any name.
fn rustc_index(command: &[String]) -> Option<usize> {
    let is_program = |word: &String| !word.starts_with('-') && locate(word.as_ref()).is_some();
    let is_rustc = |word: &String| {
        program_name(word).starts_with("rustc")
            || std::env::var("RUSTC").is_ok_and(|it| it == *word)
    };
    let is_rustc_option = |arg: &String| arg == "-vV" || arg.starts_with("--crate-name");
    let has_rustc_options = command.iter().any(is_rustc_option);
    if let Some(second) = command.get(1)
        && (is_rustc(second) || has_rustc_options)
        && !second.ends_with(".rs")
        && is_program(second)
    {
        return Some(1);
    }
    let is_clippy = program_name(&command[0]) == "clippy-driver";
    (is_rustc(&command[0]) || (has_rustc_options && !is_clippy && is_program(&command[0])))
        .then_some(0)
}
