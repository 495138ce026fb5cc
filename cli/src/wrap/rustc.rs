//! The launcher for Rust.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rlopt::AlignedBytes;
use rlopt_rollout::corpus::capture;
use rlopt_support::files;
use rlopt_support::process::{self, Limits};
use rlopt_toolchain::compiler::{self as toolchain, LLVM_MAJOR};
use rlopt_toolchain::plugin::Options;

use super::{Invocation, channel, child};
use crate::model_file;
use crate::policy::{PolicyArgs, digest};

const SHIPPED: &[u8] = include_bytes!("../../../models/inline-size-rust.rlopt");

pub(super) fn run(
    invocation: Invocation,
    policy: &PolicyArgs,
    capture: Option<&Path>,
    by_cargo: bool,
) -> Result<()> {
    let args = Arguments::read(&invocation.text[invocation.compiler + 1..])?;
    if by_cargo && args.0 == ["-vV"] {
        // Cargo takes no note of a wrapper, but builds anew when this answer changes.
        let status = invocation.command().status()?;
        if status.success() {
            writeln!(std::io::stdout(), "wrapper: rlopt")?;
        }
        child::exit_as(status);
    }
    if !args.optimizes() {
        return invocation.exec();
    }
    let model = policy.model()?;
    let status = match capture {
        Some(_) => child::wait(
            child::spawn(invocation.command(), Vec::new())
                .with_context(|| format!("cannot run {}", invocation.text[0]))?,
        )?,
        None => {
            ensure!(
                invocation.compiler == 0,
                "rustc cannot be given a policy through {}",
                invocation.text[0]
            );
            ensure!(
                !policy.has_options_of_clang(),
                "--keep-hot, --growth, --record and --tuned need clang"
            );
            Version::of(&invocation.words[0], &args)?.check()?;
            let status = compile(invocation.command(), model.as_deref())?.0;
            if status.signal() == Some(libc::SIGSEGV) {
                let _ = writeln!(
                    std::io::stderr(),
                    "rlopt: note: LLVM's advisor has a known crash in cleanup code; panic = \"abort\" avoids it"
                );
            }
            status
        }
    };
    if status.success() {
        if let Some(folder) = capture {
            capture_crate(&invocation.words[invocation.compiler], &args, folder)?;
        }
        // The shipped policy is part of this program.
        note_dependency(&args, &model.map_or_else(std::env::current_exe, Ok)?)?;
    }
    child::exit_as(status)
}

/// Runs rustc with a model, or the shipped one. Returns its status, and the number of decisions.
pub fn compile(mut rustc: Command, model: Option<&Path>) -> Result<(ExitStatus, u64)> {
    let bytes = model.map_or(Ok(SHIPPED.to_vec()), files::read)?;
    // Incremental builds reuse nothing that was made with other options for LLVM.
    rustc.arg(format!(
        "-Cllvm-args={}",
        Options::default().with("digest", Some(digest(&bytes))).selector()
    ));
    let bytes: &AlignedBytes = Box::leak(Box::new(AlignedBytes::from(&bytes[..])));
    (model_file::load(bytes).and_then(|model| channel::run(rustc, model))).with_context(|| {
        model.map_or("the shipped policy".into(), |path| path.display().to_string())
    })
}

/// What `rustc -vV` tells.
pub struct Version {
    pub banner: String,
    host: String,
    llvm: u32,
}

impl Version {
    pub fn of(rustc: impl AsRef<Path>, args: &Arguments) -> Result<Self> {
        let mut command = Command::new(rustc.as_ref());
        command.args(args.0.first().filter(|first| first.starts_with('+'))).arg("-vV");
        let text = process::run(command, Limits::default())
            .with_context(|| format!("{} -vV", rustc.as_ref().display()))?;
        let field = |key| text.lines().find_map(|line| line.strip_prefix(key));
        let read = || {
            let llvm = field("LLVM version: ")?.split('.').next()?.parse().ok()?;
            Some(Self {
                banner: format!("rustc {}", field("release: ")?),
                host: field("host: ")?.into(),
                llvm,
            })
        };
        read().with_context(|| format!("{} is not a rustc with LLVM", rustc.as_ref().display()))
    }

    /// Older releases of LLVM do not put the heuristic's decision on the channel correctly.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.llvm >= LLVM_MAJOR,
            "{} has LLVM {}; rlopt needs LLVM {LLVM_MAJOR}, as in Rust 1.95",
            self.banner,
            self.llvm
        );
        Ok(())
    }
}

/// rustc's arguments, with `@FILE` read, and each option that matters here as one word.
#[derive(Default)]
pub struct Arguments(Vec<String>);

impl Arguments {
    fn read(args: &[String]) -> Result<Self> {
        let mut all = Vec::new();
        for arg in args {
            match arg.strip_prefix('@').map(Path::new).filter(|file| file.is_file()) {
                Some(file) => all.extend(files::read_text(file)?.lines().map(String::from)),
                None => all.push(arg.clone()),
            }
        }
        let (mut words, mut joined) = (all.into_iter(), Vec::new());
        while let Some(word) = words.next() {
            joined.push(match &word[..] {
                "-O" => "-Copt-level=3".into(),
                "-C" | "--codegen" => format!("-C{}", words.next().unwrap_or_default()),
                "-o" => format!("-o{}", words.next().unwrap_or_default()),
                "--emit" | "--out-dir" | "--crate-name" | "--target" | "--print" | "--json"
                | "--error-format" => {
                    format!("{word}={}", words.next().unwrap_or_default())
                }
                _ => {
                    word.strip_prefix("--codegen=").map_or(word.clone(), |rest| format!("-C{rest}"))
                }
            });
        }
        Ok(Self(joined))
    }

    fn value(&self, prefix: &str) -> Option<&str> {
        self.0.iter().rev().find_map(|arg| arg.strip_prefix(prefix))
    }

    fn emits(&self, kinds: &[&str]) -> bool {
        let all = self
            .0
            .iter()
            .filter_map(|arg| arg.strip_prefix("--emit="))
            .flat_map(|list| list.split(','));
        all.chain(self.value("--emit=").is_none().then_some("link"))
            .any(|kind| kinds.contains(&kind.split('=').next().unwrap_or(kind)))
    }

    /// Whether LLVM's inliner will run.
    fn optimizes(&self) -> bool {
        let level = self.value("-Copt-level=").or(self.value("-Copt_level="));
        level.is_some_and(|level| level != "0")
            && self.value("--print=").is_none()
            && self.emits(&["link", "obj", "asm", "llvm-ir", "llvm-bc"])
    }
}

/// Makes cargo compile the crate again when the policy, or the choice of it, changes.
fn note_dependency(args: &Arguments, policy: &Path) -> Result<()> {
    let (Some(folder), Some(name)) = (args.value("--out-dir="), args.value("--crate-name=")) else {
        return Ok(());
    };
    let file = Path::new(folder)
        .join(format!("{name}{}.d", args.value("-Cextra-filename=").unwrap_or("")));
    if !args.emits(&["dep-info"]) || !file.exists() {
        return Ok(());
    }
    let text = files::read_text(&file)?;
    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let policy = policy.to_string_lossy().replace(' ', "\\ ");
    let mut text = format!("{first} {policy}\n{rest}\n{policy}:\n");
    for name in ["RLOPT_MODEL", "RLOPT_CAPTURE"] {
        let value = std::env::var(name)
            .map(|value| format!("={}", value.replace('\\', "\\\\").replace('\n', "\\n")));
        text += &format!("# env-dep:{name}{}\n", value.unwrap_or_default());
    }
    files::write(&file, text.as_bytes())
}

/// Runs the front end again, for the bitcode of each codegen unit.
fn capture_crate(rustc: &OsString, args: &Arguments, folder: &Path) -> Result<()> {
    const REPLACED: [&str; 11] = [
        "--emit=",
        "--out-dir=",
        "-o",
        "--json=",
        "--error-format=",
        "-Clto",
        "-Clinker-plugin-lto",
        "-Cembed-bitcode",
        "-Cincremental",
        "-Cdebuginfo",
        "-Csave-temps",
    ];
    let work = tempfile::TempDir::with_prefix("rlopt")?;
    let mut command = Command::new(rustc);
    command
        .args(args.0.iter().filter(|arg| !REPLACED.iter().any(|prefix| arg.starts_with(prefix))));
    command.args(["--emit=llvm-bc", "-Cno-prepopulate-passes", "-Clto=off", "-Copt-level=z"]);
    // Asking for bitcode would otherwise change the default to one unit.
    command.args(args.value("-Ccodegen-units=").is_none().then_some("-Ccodegen-units=16"));
    command.arg(toolchain::joined("--out-dir=", work.path()));
    let name = args.value("--crate-name=").unwrap_or("crate");
    process::run(
        command,
        Limits { memory: u64::MAX, ..Limits::of_time(Duration::from_secs(3600)) },
    )
    .with_context(|| format!("cannot capture {name}"))?;

    let mut units: Vec<PathBuf> =
        work.path().read_dir()?.flatten().map(|entry| entry.path()).collect();
    units.retain(|path| path.extension().is_some_and(|ending| ending == "bc"));
    // A crate that turns out to have one unit also gets a copy of it under its own name.
    let is_numbered = |path: &PathBuf| path.to_string_lossy().ends_with(".rcgu.bc");
    if units.iter().any(is_numbered) {
        units.retain(is_numbered);
    }
    units.sort();
    let host = Version::of(rustc, args)?.host;
    let sources: Vec<_> = args.0.iter().filter(|arg| arg.ends_with(".rs")).collect();
    let id = format!("{:?} {sources:?}", std::env::current_dir()?);
    capture::note_crate(folder, name, &id, args.value("--target=").unwrap_or(&host), &units)
}
