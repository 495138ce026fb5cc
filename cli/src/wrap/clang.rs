//! The launcher for C and C++.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use rlopt_rollout::corpus::capture;
use rlopt_toolchain::command;

use super::Invocation;
use crate::plugin;
use crate::policy::PolicyArgs;

pub fn run(mut invocation: Invocation, policy: &PolicyArgs) -> Result<()> {
    let after = invocation.compiler + 1;
    let args = command::expand(&invocation.text[after..], Path::new(""))?;
    // The driver's own jobs, and questions such as `--version`, take no flags.
    if args.first().is_some_and(|first| first.starts_with("-cc1"))
        || args.iter().all(|arg| arg.starts_with('-') && arg != "-")
    {
        return invocation.exec();
    }
    let flags =
        policy.flags(&plugin::find_quickly(invocation.words[invocation.compiler].as_ref())?)?;
    let mut added = flags.compile();
    if links(&args) {
        let linker =
            args.iter().rfind(|arg| arg.starts_with("-fuse-ld=") || arg.starts_with("--ld-path="));
        if linker.is_some_and(|linker| command::name(linker).contains("lld")) {
            added.extend(flags.link());
        } else if command::lto(&args).is_some() {
            let _ = writeln!(
                std::io::stderr(),
                "rlopt: warning: the policy does not run in this link: add -fuse-ld=lld"
            );
        }
    }
    invocation.words.splice(after..after, added);
    invocation.exec()
}

fn stops_early(args: &[String]) -> bool {
    args.iter().any(|arg| ["-E", "-M", "-MM", "-fsyntax-only", "-###"].contains(&&arg[..]))
}

fn links(args: &[String]) -> bool {
    !stops_early(args) && !args.iter().any(|arg| ["-c", "-S", "--precompile"].contains(&&arg[..]))
}

/// Notes each source of the command as a command of its own.
pub fn capture(invocation: Invocation, folder: &Path) -> Result<()> {
    let directory = std::env::current_dir()?;
    let words = command::expand(&invocation.text[invocation.compiler..], &directory)?;
    let is_source = |index: &usize| {
        let is_value =
            ["-o", "-include", "-imacros", "-MF", "-MT", "-MQ"].contains(&&words[index - 1][..]);
        !is_value && !words[*index].starts_with('-') && command::is_source(words[*index].as_ref())
    };
    let sources: Vec<usize> = (1..words.len()).filter(is_source).collect();
    for &source in sources.iter().filter(|_| !stops_early(&words)) {
        let kept = (0..words.len()).filter(|index| *index == source || !sources.contains(index));
        let alone: Vec<String> = kept.map(|index| words[index].clone()).collect();
        capture::note_source(folder, &directory, &words[source], &alone)?;
    }
    invocation.exec()
}
