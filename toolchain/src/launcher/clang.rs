//! The launcher for C and C++.

use std::path::Path;

use anyhow::Result;
use rlopt_support::progress::note;

use super::invocation::Invocation;
use crate::command_line;
use crate::extract::capture;
use crate::plugin::{self, Flags};

/// Runs clang with the flags that `flags_for` gives for the plugin that fits it.
pub fn run(
    mut invocation: Invocation,
    flags_for: impl FnOnce(&Path) -> Result<Flags>,
) -> Result<()> {
    let args = command_line::expand(invocation.arguments(), Path::new(""))?;
    // The driver's own jobs, and questions such as `--version`, take no flags.
    let is_job = args.first().is_some_and(|first| first.starts_with("-cc1"));
    let has_input = args.iter().any(|arg| !arg.starts_with('-') || arg == "-");
    if is_job || !has_input {
        return invocation.exec();
    }

    let flags = flags_for(&plugin::find_cached(invocation.compiler().as_ref())?)?;
    let mut added = flags.compile();
    if links(&args) {
        if chooses_lld(&args) {
            added.extend(flags.link());
        } else if command_line::lto(&args).is_some() {
            note("rlopt: warning: the policy does not run in this link: add -fuse-ld=lld");
        }
    }
    let after_compiler = invocation.compiler_index + 1;
    invocation.words.splice(after_compiler..after_compiler, added);
    invocation.exec()
}

/// Notes each source of the command in `folder` as a command of its own, and then runs the command
/// as it is.
pub fn capture(invocation: Invocation, folder: &Path) -> Result<()> {
    let directory = std::env::current_dir()?;
    let words = command_line::expand(&invocation.text[invocation.compiler_index..], &directory)?;
    let sources = if generates_code(&words) { source_indices(&words) } else { Vec::new() };
    for &source in &sources {
        let kept = (0..words.len()).filter(|index| *index == source || !sources.contains(index));
        let command: Vec<String> = kept.map(|index| words[index].clone()).collect();
        capture::note_source(folder, &directory, &words[source], &command)?;
    }
    invocation.exec()
}

/// Where a command names the files that it compiles.
fn source_indices(words: &[String]) -> Vec<usize> {
    const OPTIONS_WITH_A_FILE: [&str; 6] = ["-o", "-include", "-imacros", "-MF", "-MT", "-MQ"];
    let is_source = |&index: &usize| {
        !OPTIONS_WITH_A_FILE.contains(&words[index - 1].as_str())
            && !words[index].starts_with('-')
            && command_line::is_source(words[index].as_ref())
    };
    (1..words.len()).filter(is_source).collect()
}

fn has_any(args: &[String], options: &[&str]) -> bool {
    args.iter().any(|arg| options.contains(&arg.as_str()))
}

fn generates_code(args: &[String]) -> bool {
    !has_any(args, &["-E", "-M", "-MM", "-fsyntax-only", "-###"])
}

fn links(args: &[String]) -> bool {
    generates_code(args) && !has_any(args, &["-c", "-S", "--precompile"])
}

fn chooses_lld(args: &[String]) -> bool {
    let choice =
        args.iter().rfind(|arg| arg.starts_with("-fuse-ld=") || arg.starts_with("--ld-path="));
    choice.is_some_and(|linker| command_line::program_name(linker).contains("lld"))
}
