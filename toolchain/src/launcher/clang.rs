//! The launcher for C and C++.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Seek};
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use rlopt_support::progress::note;

use super::clang_arguments::Arguments;
use super::invocation::Invocation;
use super::{Answer, Channel, Linker, Policies, Route, channel, child};
use crate::command_line;
use crate::extract::capture;

/// Runs clang, and ends as it does. It gets the policies that `select` gives.
pub fn run<P: Policies>(invocation: Invocation, select: impl FnOnce() -> Result<P>) -> Result<()> {
    let args = Arguments(command_line::expand(invocation.arguments(), Path::new(""))?);
    if !args.takes_flags() {
        return invocation.exec();
    }
    let route = Route::of_clang(invocation.compiler(), Answer::Remembered)?;
    let policies = select()?;
    let link_flags = link_flags(&invocation, &args, &policies)?;
    match route {
        Route::Plugin(plugin) => {
            let flags = policies.flags(&plugin)?;
            let inputs = flags.dependencies();
            let listed = if args.writes_dependency_file() { &inputs[..] } else { &[] };
            // ccache keeps no links, and clang may link through a gcc that would read these files.
            let cached = if args.links() { &[] } else { &inputs[..] };
            invocation.exec_with([flags.compile_watching(listed, cached), link_flags].concat())
        }
        Route::Channel(route) => {
            let compiler = &invocation.text[invocation.compiler_index];
            if !args.optimizes() || args.compiles_for_device(compiler) {
                return invocation.exec_with(link_flags);
            }
            run_through_channel(invocation.with_options(link_flags), &args, &route, &policies)
        }
    }
}

/// The flags that load the plugin into the command's linker. There are none if the command does not
/// link, or if its linker loads no plugin.
fn link_flags(
    invocation: &Invocation,
    args: &Arguments,
    policies: &impl Policies,
) -> Result<Vec<OsString>> {
    // lld also optimizes the bitcode in an archive, of which the arguments show nothing.
    if !args.links() || !(args.names_lld() || args.links_bitcode()) {
        return Ok(Vec::new());
    }
    let linker = Linker::of(invocation.compiler(), args.choice_of_linker());
    match linker.and_then(|linker| linker.plugin(Answer::Remembered)) {
        Ok(plugin) => Ok(policies.flags(&plugin)?.link()),
        Err(cause) => {
            if args.links_bitcode() {
                note(format!("rlopt: warning: the policy does not run in this link: {cause:#}"));
            }
            Ok(Vec::new())
        }
    }
}

/// The channel shows too little of the code to tell where it counts on LLVM's inlining. So if the
/// command fails with the policy, its messages are dropped and it runs again without.
fn run_through_channel(
    invocation: Invocation,
    args: &Arguments,
    route: &Channel,
    policies: &impl Policies,
) -> Result<()> {
    let policy = route.policy(policies)?;
    if args.uses_standard_streams() {
        child::exit_as(channel::run(&invocation, route.dialect, policy, Stdio::inherit())?.status);
    }
    // clang would see that its messages go to a file, and leave out their colours.
    let colours = io::stderr().is_terminal() && !args.links();
    let invocation =
        invocation.with_options(Vec::from_iter(colours.then(|| "-fcolor-diagnostics".into())));
    let mut messages = tempfile::tempfile()?;
    let status =
        channel::run(&invocation, route.dialect, policy, messages.try_clone()?.into())?.status;
    if status.success() || child::was_stopped(status) {
        messages.rewind()?;
        let _ = io::copy(&mut messages, &mut io::stderr());
        child::exit_as(status);
    }
    let status = child::run(invocation.command(Vec::new()))?;
    if status.success() {
        let output = command_line::output(&args.0).unwrap_or("this file");
        note(format!(
            "rlopt: warning: {output} did not build with the policy, and was built without"
        ));
    }
    child::exit_as(status)
}

/// Notes what the command compiles and links in `folder`, and then runs the command as it is.
pub fn capture(invocation: Invocation, folder: &Path) -> Result<()> {
    capture::note_command(folder, &invocation.words)?;
    invocation.exec()
}
