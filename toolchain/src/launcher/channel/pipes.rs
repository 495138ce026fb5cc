//! Connects a compiler to this process through LLVM's interactive channel.
//!
//! LLVM opens the files `BASE.in` and `BASE.out` anew for each module, and rustc optimizes its
//! codegen units on several threads, which would mix their questions. But rustc starts a second
//! thread only with a token from its jobserver. Given one that has no tokens, it takes the units
//! one at a time, and the channel is one stream in which each module has a header.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use rlopt_support::files;

use crate::launcher::{CompilerKind, Invocation, child};
use crate::plugin::{past_driver, without_warnings};

// The numbers of the file descriptors that the compiler gets.
const ANSWERS: RawFd = 230;
const QUESTIONS: RawFd = 231;
/// The two ends of a jobserver that has no tokens.
const TOKENS: [RawFd; 2] = [232, 233];
const ANSWERS_WRITER: RawFd = 234;
/// The channel's folder. Naming it by a descriptor makes the command line the same on every
/// machine, and leaves no space at which rustc would split it.
const FOLDER: RawFd = 235;

/// Runs a compiler, while `serve` reads its questions and writes the answers on another thread.
/// The channel's `name` becomes part of the command line, and so of any cache's key.
pub(super) fn connect(
    invocation: &Invocation,
    name: &str,
    stderr: Stdio,
    serve: impl FnOnce(PipeReader, PipeWriter) -> Result<()> + Send + 'static,
) -> Result<ExitStatus> {
    let (answers, questions) = (io::pipe()?, io::pipe()?);
    let mut descriptors: Vec<(OwnedFd, RawFd)> = vec![
        (answers.0.into(), ANSWERS),
        // LLVM spins for ever if the answers end. While it holds a writer itself, they never do.
        (answers.1.try_clone()?.into(), ANSWERS_WRITER),
        (questions.1.into(), QUESTIONS),
        (std::fs::File::open(folder(name)?)?.into(), FOLDER),
    ];
    let llvm_options = [
        "-enable-ml-inliner=release".into(),
        "-inliner-interactive-include-default".into(),
        format!("-inliner-interactive-channel-base=/proc/self/fd/{FOLDER}/{name}"),
    ];
    let mut compiler;
    if invocation.kind() == CompilerKind::Rustc {
        compiler =
            invocation.command(llvm_options.map(|it| format!("-Cllvm-args={it}").into()).into());
        let tokens = io::pipe()?;
        descriptors.extend([(tokens.0.into(), TOKENS[0]), (tokens.1.into(), TOKENS[1])]);
        compiler.env("CARGO_MAKEFLAGS", format!("--jobserver-auth={},{}", TOKENS[0], TOKENS[1]));
    } else {
        let args = llvm_options.into_iter().flat_map(|option| ["-mllvm".into(), option.into()]);
        compiler = invocation.command(without_warnings(args.map(past_driver)));
    }
    compiler.stderr(stderr);
    let compiler = child::spawn(compiler, descriptors)?;

    // The thread is not joined: something that the compiler started may keep the pipe open.
    let (report, failure) = mpsc::channel();
    std::thread::spawn(move || {
        if let Err(error) = serve(questions.0, answers.1) {
            let _ = report.send(error);
            child::send(libc::SIGKILL);
        }
    });
    let status = child::wait(compiler)?;
    // A compiler that fails by itself may stop in the middle of a question. Its own status is then
    // the news, and not our failure to read the rest.
    let was_stopped = status.signal() == Some(libc::SIGKILL);
    match failure.try_recv() {
        Ok(error) if was_stopped || status.success() => Err(error),
        _ => Ok(status),
    }
}

/// A folder in which `NAME.in` and `NAME.out` lead to the pipes of whichever process looks. Unlike
/// FIFOs they are the same for every compiler, so a kill leaves nothing to clear away.
fn folder(name: &str) -> Result<PathBuf> {
    const UNWRITABLE: &str = "cannot write to the cache folder: set RLOPT_CACHE";
    let folder = files::cache_folder().context(UNWRITABLE)?.join("channel");
    for (extension, descriptor) in [("in", ANSWERS), ("out", QUESTIONS)] {
        let link = folder.join(name).with_extension(extension);
        let target = format!("/proc/self/fd/{descriptor}");
        ensure!(files::ensure_symlink(&link, Path::new(&target)), UNWRITABLE);
    }
    Ok(folder)
}
