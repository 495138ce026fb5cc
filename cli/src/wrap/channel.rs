//! Serves LLVM's interactive channel to rustc.
//!
//! LLVM opens the files `BASE.in` and `BASE.out` anew for each module, and rustc optimizes its
//! codegen units on several threads, which would mix their questions. But rustc starts a second
//! thread only with a token from its jobserver. Given one that has no tokens, it takes the units
//! one at a time, and the channel is one stream in which each module has a header.

use std::io::{self, BufReader, PipeReader, PipeWriter, Write};
use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

use anyhow::{Context, Result, bail, ensure};
use rlopt::{AlignedBytes, ElementType, Model, Tensor};
use rlopt_rollout::log::{Column, Header, Reader, Record};
use rlopt_rollout::problem::Guard;

use super::child;

/// The compiler's numbers for its ends of the pipes.
const ANSWERS: RawFd = 230;
const QUESTIONS: RawFd = 231;
const TOKENS: [RawFd; 2] = [232, 233];
const SPARE: RawFd = 234;
/// Through this, the command line is the same on every machine, and has no space to split at.
const FOLDER: RawFd = 235;

/// Runs rustc with the model answering its inliner. Returns its status, and the number of answers.
pub fn run(mut rustc: Command, model: Model<'static>) -> Result<(ExitStatus, u64)> {
    let logits = model
        .output("logits")
        .ok()
        .filter(|logits| logits.element_type() == ElementType::F32 && logits.elements() == 2);
    let logits = logits.context("the model has no output 'logits' of 2 f32")?;
    let problem = model.metadata_value("problem").unwrap_or("inline-size");
    ensure!(
        problem == "inline-size",
        "the model is for the problem '{problem}', not 'inline-size'"
    );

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
        // LLVM spins at the end of its answers. With a writer of its own it never sees the end.
        (answers.1.try_clone()?.into(), SPARE),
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
        if let Err(error) = serve(model, logits, questions.0, answers.1, &ANSWERED) {
            let _ = report.send(error);
            child::send(libc::SIGKILL);
        }
    });
    let status = child::wait(compiler)?;
    // A compiler that fails by itself may do so in mid-question.
    let was_stopped = std::os::unix::process::ExitStatusExt::signal(&status) == Some(libc::SIGKILL);
    match failure.try_recv() {
        Ok(error) if was_stopped || status.success() => Err(error),
        _ => Ok((status, ANSWERED.swap(0, Ordering::SeqCst))),
    }
}

/// A folder in which `channel.in` and `channel.out` lead to the pipes of whichever process looks.
/// Unlike FIFOs they are the same for every compiler, so a kill leaves nothing to clear away.
fn folder() -> Result<PathBuf> {
    let create = |folder: PathBuf| {
        std::fs::create_dir_all(&folder).ok()?;
        for (name, descriptor) in [("channel.in", ANSWERS), ("channel.out", QUESTIONS)] {
            let (link, target) =
                (folder.join(name), PathBuf::from(format!("/proc/self/fd/{descriptor}")));
            // It may be there already, so only the result counts.
            let _ = std::os::unix::fs::symlink(&target, &link);
            (link.read_link().ok()? == target).then_some(())?;
        }
        Some(folder)
    };
    rlopt_support::files::cache_folder()
        .and_then(|cache| create(cache.join("channel")))
        .context("cannot write to the cache folder: set RLOPT_CACHE")
}

fn serve(
    model: Model,
    logits: Tensor,
    questions: PipeReader,
    mut answers: PipeWriter,
    answered: &AtomicU64,
) -> Result<()> {
    let mut reader = Reader::new(BufReader::new(questions));
    let (mut inputs, mut scratch) = (Vec::new(), AlignedBytes::zeroed(model.scratch_size()));
    let is_guarded = Guard::in_rustc(model.metadata_value(Guard::KEY)) != Guard::None;
    let mut default = None;
    while let Some(record) = reader.record().context("LLVM's channel")? {
        match record {
            Record::Header(header) => {
                inputs = bind(model, &header)?;
                default = header.column("inlining_default").filter(|_| is_guarded);
            }
            Record::Context(_) => {}
            Record::Observation(bytes)
                if default.as_ref().is_some_and(|column| column.get(bytes) != 0) =>
            {
                answers.write_all(&1i64.to_ne_bytes())?;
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
