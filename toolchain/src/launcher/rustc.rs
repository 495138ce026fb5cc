//! The launcher for Rust.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use rlopt_support::progress::note;

use super::invocation::Invocation;
use super::rustc_arguments::Arguments;
use super::{Answer, Policies, Route, Rustc, channel, child, rustc_capture, rustc_dependencies};
use crate::command_line::program_name;

/// These compile in a server of their own, which the channel's pipes do not reach.
const CACHES_WITH_A_SERVER: [&str; 2] = ["sccache", "cachepot"];

/// Whether cargo is asking for the compiler's version.
pub fn asks_version(invocation: &Invocation) -> bool {
    invocation.arguments() == ["-vV"]
}

/// Prints rustc's version, and a line about rlopt after it. Cargo takes no note of a wrapper, but
/// it builds everything anew when this answer changes.
pub fn print_version(invocation: Invocation) -> Result<()> {
    let status = child::run(invocation.command(Vec::new()))?;
    if status.success() {
        writeln!(std::io::stdout(), "wrapper: rlopt")?;
    }
    child::exit_as(status)
}

/// Runs rustc, and ends as it does. If it optimizes, it gets the policies that `select` gives.
pub fn run<P: Policies>(invocation: Invocation, select: impl FnOnce() -> Result<P>) -> Result<()> {
    let args = Arguments::read(invocation.arguments());
    if !args.optimizes() || args.has_policy() {
        return invocation.exec();
    }
    let policies = select()?;
    let rustc = Rustc::query(invocation.compiler(), invocation.rustup_toolchain())?;
    let (status, inputs) = match Route::of_rustc(&rustc, Answer::Remembered)? {
        Route::Plugin(plugin) => {
            let flags = policies.flags(&plugin)?;
            (child::run(rustc.with_plugin(&invocation, &flags)?)?, flags.dependencies())
        }
        Route::Channel(route) => {
            let mut launchers = invocation.text[..invocation.compiler_index].iter();
            if let Some(cache) =
                launchers.find(|it| CACHES_WITH_A_SERVER.contains(&program_name(it)))
            {
                note(format!("rlopt: warning: {} cannot get a policy through {cache}", rustc.name));
                return invocation.exec();
            }
            let policy = route.policy(&policies)?;
            // The shipped policy is part of this program.
            let input = policy.file.clone().map_or_else(std::env::current_exe, Ok)?;
            let status = channel::run(&invocation, route.dialect, policy, Stdio::inherit())?.status;
            if status.signal() == Some(libc::SIGSEGV) {
                note(
                    "rlopt: note: LLVM's advisor has a known crash in cleanup code; panic = \"abort\" avoids it",
                );
            }
            (status, vec![input])
        }
    };
    if status.success() {
        rustc_dependencies::add(&args, &inputs)?;
    }
    child::exit_as(status)
}

/// Runs rustc with no policy, and ends as it does. If it optimizes, its crate is added to the
/// capture in `folder`.
pub fn capture(invocation: Invocation, folder: &Path) -> Result<()> {
    let args = Arguments::read(invocation.arguments());
    if !args.optimizes() || args.reads_standard_input() {
        return invocation.exec();
    }
    let status = child::run(invocation.command(Vec::new()))?;
    if status.success() {
        let rustc = Rustc::query(invocation.compiler(), invocation.rustup_toolchain())?;
        rustc_capture::capture(&rustc, &args, folder)?;
        rustc_dependencies::add(&args, &[std::env::current_exe()?])?;
    }
    child::exit_as(status)
}
