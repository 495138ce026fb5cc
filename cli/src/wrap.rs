//! `rlopt wrap`

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use rlopt_toolchain::launcher::{CompilerKind, Invocation, clang, rustc};

use crate::args::PolicyArgs;

/// The variable in which `cargo rlopt` passes on the `RUSTC_WRAPPER` that it has replaced.
pub const INNER_WRAPPER: &str = "RLOPT_INNER_WRAPPER";

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  cmake -B build -DCMAKE_CXX_COMPILER=clang++-22 "-DCMAKE_CXX_COMPILER_LAUNCHER=rlopt;wrap"
  make CC="rlopt wrap --model $PWD/model.rlopt clang-22" CFLAGS=-Oz
  RUSTC_WRAPPER=rlopt cargo build --release
  make CC="rlopt wrap --capture $PWD/capture cc" && rlopt corpus extract capture -o corpus"#)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
    /// Use no policy, but note each compilation and link in this folder for `rlopt corpus extract`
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
    pub is_run_by_cargo: bool,
}

pub fn run(args: Args) -> Result<()> {
    let Args { policy, capture, command, is_run_by_cargo } = args;
    let invocation = Invocation::new(command);
    let capture = capture.filter(|folder| !folder.is_empty()).map(PathBuf::from);
    match (invocation.kind(), capture) {
        (CompilerKind::C, Some(folder)) => clang::capture(invocation, &folder),
        (CompilerKind::C, None) => clang::run(invocation, || policy.selection()),
        (CompilerKind::Clippy, _) => invocation.exec(),
        (CompilerKind::Rustc, _) if is_run_by_cargo && rustc::asks_version(&invocation) => {
            rustc::print_version(invocation)
        }
        (CompilerKind::Rustc, Some(folder)) => rustc::capture(invocation, &folder),
        (CompilerKind::Rustc, None) => rustc::run(invocation, || policy.selection()),
    }
}
