//! `rlopt wrap`: a launcher that runs clang or rustc with a policy, or notes what they compile.

mod channel;
mod child;
mod clang;
pub mod rustc;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use rlopt_toolchain::command;

use crate::policy::PolicyArgs;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  cmake -B build -DCMAKE_CXX_COMPILER=clang++-22 "-DCMAKE_CXX_COMPILER_LAUNCHER=rlopt;wrap"
  make CC="rlopt wrap --model $PWD/model.rlopt clang-22" CFLAGS=-Oz
  RUSTC_WRAPPER=rlopt cargo build --release
  make CC="rlopt wrap --capture $PWD/capture cc" && trainer corpus extract capture -o corpus"#)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
    /// Use no policy, but note each compilation in this folder for `trainer corpus extract`
    #[arg(long, value_name = "DIR", env = "RLOPT_CAPTURE")]
    capture: Option<OsString>,
    /// The compiler and its arguments; ccache may come first
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "COMPILER"
    )]
    command: Vec<OsString>,
    /// Whether it was run as `rlopt COMPILER`, which is how cargo runs a wrapper.
    #[arg(skip)]
    pub by_cargo: bool,
}

/// A compiler's command line.
struct Invocation {
    words: Vec<OsString>,
    /// The same as text, to look at.
    text: Vec<String>,
    /// The index of the compiler, after other launchers.
    compiler: usize,
}

impl Invocation {
    fn new(words: Vec<OsString>) -> Self {
        let text: Vec<String> = words.iter().map(|word| word.to_string_lossy().into()).collect();
        Self { compiler: command::compiler_index(&text), text, words }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }

    /// Becomes the compiler, so that its status, output and signals are its own.
    fn exec(&self) -> Result<()> {
        Err(self.command().exec()).with_context(|| format!("cannot run {}", self.text[0]))
    }
}

pub fn run(args: Args) -> Result<()> {
    let invocation = Invocation::new(args.command);
    let capture = args.capture.filter(|folder| !folder.is_empty()).map(PathBuf::from);
    match command::name(&invocation.text[invocation.compiler]) {
        "clippy-driver" => invocation.exec(),
        name if name.starts_with("rustc") => {
            rustc::run(invocation, &args.policy, capture.as_deref(), args.by_cargo)
        }
        _ => match capture {
            Some(folder) => clang::capture(invocation, &folder),
            None => clang::run(invocation, &args.policy),
        },
    }
}
