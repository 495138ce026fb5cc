//! Serves LLVM's interactive channel to rustc.
//!
//! LLVM opens the files `BASE.in` and `BASE.out` anew for each module, and rustc optimizes its
//! codegen units on several threads, which would mix their questions. But rustc starts a second
//! thread only with a token from its jobserver. Given one that has no tokens, it takes the units
//! one at a time, and the channel is one stream in which each module has a header.

use std::io::{self, BufReader, PipeReader, PipeWriter, Write};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

use anyhow::{Context, Result, bail, ensure};
use rlopt::{AlignedBytes, ElementType, Model, Tensor};
use rlopt_support::files;

use super::child;
use crate::plugin::protocol::common::LOGITS_OUTPUT;
use crate::plugin::protocol::inlining::DEFAULT_FEATURE;
use crate::training_log::{Column, Header, Reader, Record};

// The numbers of the file descriptors that the compiler gets.
const ANSWERS: RawFd = 230;
const QUESTIONS: RawFd = 231;
/// The two ends of a jobserver that has no tokens.
const TOKENS: [RawFd; 2] = [232, 233];
const ANSWERS_WRITER: RawFd = 234;
/// The channel's folder. Naming it by a descriptor makes the command line the same on every
/// machine, and leaves no space at which rustc would split it.
const FOLDER: RawFd = 235;

/// The answer that tells LLVM to inline.
const INLINE: i64 = 1;

/// Runs rustc with the model answering its inliner. If it `is_guarded`, every call that LLVM would
/// inline is inlined. Returns rustc's status, and the number of the model's answers.
pub fn run(
    mut rustc: Command,
    model: Model<'static>,
    is_guarded: bool,
) -> Result<(ExitStatus, u64)> {
    let logits = model
        .output(LOGITS_OUTPUT)
        .ok()
        .filter(|logits| logits.element_type() == ElementType::F32 && logits.elements() == 2)
        .with_context(|| format!("the model has no output '{LOGITS_OUTPUT}' of 2 f32"))?;

    rustc
        .arg("-Cllvm-args=-enable-ml-inliner=release")
        .arg("-Cllvm-args=-inliner-interactive-include-default");
    rustc.arg(format!(
        "-Cllvm-args=-inliner-interactive-channel-base=/proc/self/fd/{FOLDER}/channel"
    ));
    rustc.env("CARGO_MAKEFLAGS", format!("--jobserver-auth={},{}", TOKENS[0], TOKENS[1]));
    let (answers, questions, tokens) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let descriptors: Vec<(OwnedFd, RawFd)> = vec![
        (answers.0.into(), ANSWERS),
        // LLVM spins for ever if the answers end. While it holds a writer itself, they never do.
        (answers.1.try_clone()?.into(), ANSWERS_WRITER),
        (questions.1.into(), QUESTIONS),
        (tokens.0.into(), TOKENS[0]),
        (tokens.1.into(), TOKENS[1]),
        (std::fs::File::open(folder()?)?.into(), FOLDER),
    ];
    let program = rustc.get_program().to_owned();
    let compiler = child::spawn(rustc, descriptors)
        .with_context(|| format!("cannot run {}", program.display()))?;

    // The thread is not joined: something that the compiler started may keep the pipe open.
    static ANSWERED: AtomicU64 = AtomicU64::new(0);
    let (report, failure) = mpsc::channel();
    std::thread::spawn(move || {
        if let Err(error) = serve(model, logits, is_guarded, questions.0, answers.1, &ANSWERED) {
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
        _ => Ok((status, ANSWERED.swap(0, Ordering::SeqCst))),
    }
}

/// A folder in which `channel.in` and `channel.out` lead to the pipes of whichever process looks.
/// Unlike FIFOs they are the same for every compiler, so a kill leaves nothing to clear away.
fn folder() -> Result<PathBuf> {
    const UNWRITABLE: &str = "cannot write to the cache folder: set RLOPT_CACHE";
    let folder = files::cache_folder().context(UNWRITABLE)?.join("channel");
    for (name, descriptor) in [("channel.in", ANSWERS), ("channel.out", QUESTIONS)] {
        let target = format!("/proc/self/fd/{descriptor}");
        ensure!(files::ensure_symlink(&folder.join(name), Path::new(&target)), UNWRITABLE);
    }
    Ok(folder)
}

/// Answers each question until the compiler closes the channel.
fn serve(
    model: Model,
    logits: Tensor,
    is_guarded: bool,
    questions: PipeReader,
    mut answers: PipeWriter,
    answered: &AtomicU64,
) -> Result<()> {
    let mut reader = Reader::new(BufReader::new(questions));
    let (mut inputs, mut scratch) = (Vec::new(), AlignedBytes::zeroed(model.scratch_size()));
    // With the guard, this is where an observation holds the heuristic's decision.
    let mut heuristic = None;
    while let Some(record) = reader.record().context("LLVM's channel")? {
        match record {
            Record::Header(header) => {
                inputs = bind(model, &header)?;
                heuristic = header.column(DEFAULT_FEATURE).filter(|_| is_guarded);
            }
            Record::Context(_) => {}
            Record::Observation(bytes)
                if heuristic.is_some_and(|column| column.get(bytes) != 0) =>
            {
                answers.write_all(&INLINE.to_ne_bytes())?;
            }
            Record::Observation(bytes) => {
                for (input, column) in &inputs {
                    input.view_mut(&mut scratch)?[0] = column.get(bytes);
                }
                model.run(&mut scratch)?;
                let choice =
                    rlopt::argmax(logits.view(&scratch)?).context("the policy made no decision")?;
                answered.fetch_add(1, Ordering::SeqCst);
                answers.write_all(&(choice as i64).to_ne_bytes())?;
            }
        }
    }
    Ok(())
}

/// Pairs each of the model's inputs with the feature of the same name.
fn bind<'a>(model: Model<'a>, header: &Header) -> Result<Vec<(Tensor<'a>, Column)>> {
    let find = |input: Tensor<'a>| {
        let Some(column) = header.column(input.name()) else {
            bail!(
                "the model needs the feature '{}', which rustc does not give: train it on a corpus of Rust",
                input.name()
            );
        };
        let is_int64 = input.element_type() == ElementType::I64 && input.elements() == 1;
        ensure!(
            is_int64,
            "the model's input '{}' is not a single int64, as the feature is",
            input.name()
        );
        Ok((input, column))
    };
    model.inputs().map(find).collect()
}
