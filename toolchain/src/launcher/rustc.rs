//! The launcher for Rust.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use rlopt::AlignedBytes;
use rlopt_support::files;
use rlopt_support::progress::note;

use super::invocation::Invocation;
use super::rustc_arguments::Arguments;
use super::rustc_version::RustcVersion;
use super::{channel, child, rustc_capture};
use crate::model_file;
use crate::plugin::protocol::common;
use crate::plugin::{Options, digest};

/// A policy that answers rustc's inliner.
pub struct Policy {
    /// The model.
    pub model: AlignedBytes,
    /// Its file, unless it is the shipped one.
    pub file: Option<PathBuf>,
    /// Whether every call that LLVM would inline is inlined without asking the model.
    pub is_guarded: bool,
}

/// How a run of rustc under a policy went.
pub struct Outcome {
    /// How rustc ended.
    pub status: ExitStatus,
    /// The number of decisions that the model made.
    pub decisions: u64,
}

/// Whether cargo is asking for the compiler's version.
pub fn asks_version(invocation: &Invocation) -> bool {
    invocation.arguments() == ["-vV"]
}

/// Prints rustc's version, and a line about rlopt after it. Cargo takes no note of a wrapper, but
/// it builds everything anew when this answer changes.
pub fn print_version(invocation: Invocation) -> Result<()> {
    let status = invocation.command().status()?;
    if status.success() {
        writeln!(std::io::stdout(), "wrapper: rlopt")?;
    }
    child::exit_as(status)
}

/// Runs rustc, and ends as it does. If it optimizes, it gets the policy that `load_policy` gives.
pub fn run(invocation: Invocation, load_policy: impl FnOnce() -> Result<Policy>) -> Result<()> {
    let args = Arguments::read(invocation.arguments())?;
    if !args.optimizes() {
        return invocation.exec();
    }
    let policy = load_policy()?;
    ensure!(
        invocation.compiler_index == 0,
        "rustc cannot be given a policy through {}",
        invocation.text[0]
    );
    RustcVersion::query(invocation.compiler().as_ref(), args.rustup_toolchain())?.check()?;
    // The shipped policy is part of this program.
    let policy_file = policy.file.clone().map_or_else(std::env::current_exe, Ok)?;
    let Outcome { status, .. } = compile(invocation.command(), policy)?;
    if status.success() {
        add_dependency(&args, &policy_file)?;
    } else if status.signal() == Some(libc::SIGSEGV) {
        note(
            "rlopt: note: LLVM's advisor has a known crash in cleanup code; panic = \"abort\" avoids it",
        );
    }
    child::exit_as(status)
}

/// Runs rustc with no policy, and ends as it does. If it optimizes, its crate is added to the
/// capture in `folder`.
pub fn capture(invocation: Invocation, folder: &Path) -> Result<()> {
    let args = Arguments::read(invocation.arguments())?;
    if !args.optimizes() {
        return invocation.exec();
    }
    let rustc = child::spawn(invocation.command(), Vec::new())
        .with_context(|| format!("cannot run {}", invocation.text[0]))?;
    let status = child::wait(rustc)?;
    if status.success() {
        rustc_capture::capture(invocation.compiler().as_ref(), &args, folder)?;
        add_dependency(&args, &std::env::current_exe()?)?;
    }
    child::exit_as(status)
}

/// Runs a command of rustc, with the policy answering its inliner.
pub fn compile(mut rustc: Command, policy: Policy) -> Result<Outcome> {
    // An incremental build reuses nothing that was made with other options for LLVM.
    let options = Options::default().with(common::DIGEST, digest(&policy.model));
    rustc.arg(format!("-Cllvm-args={}", options.selector()));
    // The thread that serves the channel is never joined, so the model must outlive it.
    let bytes: &AlignedBytes = Box::leak(Box::new(policy.model));
    let name = policy.file.map_or("the shipped policy".into(), |file| file.display().to_string());
    let (status, decisions) = model_file::load(bytes)
        .and_then(|model| channel::run(rustc, model, policy.is_guarded))
        .context(name)?;
    Ok(Outcome { status, decisions })
}

/// Adds the policy's file, and the variables that choose it, to the dependency file that rustc has
/// written. Cargo then compiles the crate again when any of them changes.
fn add_dependency(args: &Arguments, policy: &Path) -> Result<()> {
    let (Some(folder), Some(name)) = (args.value("--out-dir="), args.value("--crate-name=")) else {
        return Ok(());
    };
    let suffix = args.value("-Cextra-filename=").unwrap_or("");
    let file = Path::new(folder).join(format!("{name}{suffix}.d"));
    if !args.emits(&["dep-info"]) || !file.exists() {
        return Ok(());
    }
    let text = files::read_text(&file)?;
    let (first_rule, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let policy = policy.to_string_lossy().replace(' ', "\\ ");
    let mut text = format!("{first_rule} {policy}\n{rest}\n{policy}:\n");
    for name in ["RLOPT_MODEL", "RLOPT_CAPTURE"] {
        text += &format!("# env-dep:{name}");
        if let Ok(value) = std::env::var(name) {
            text += &format!("={}", value.replace('\\', "\\\\").replace('\n', "\\n"));
        }
        text.push('\n');
    }
    files::write(&file, text.as_bytes())
}
