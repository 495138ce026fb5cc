//! `rlopt doctor`

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use rlopt_rollout::registry;
use rlopt_rollout::selection::Selection;
use rlopt_support::process::{self, Limits, locate};
use rlopt_toolchain::compiler::{self, LLVM_MAJOR, Toolchain};
use rlopt_toolchain::launcher::{RustcVersion, rustc};
use rlopt_toolchain::plugin::protocol::common;
use rlopt_toolchain::plugin::{self, Options};

use crate::args::model_paths;
use crate::wrap::rustc_policy;

/// The sample is freestanding, so that it needs no headers and no libraries.
const C_SAMPLE: &str = "int use(int);
int twice(int x) { return use(x) * use(x + 1); }
int sample(int x) { return twice(x) + twice(x + 2); }";
const RUST_SAMPLE: &str = "fn show(x: u64) -> String { format!(\"{x} {}\", x / 3) }
pub fn sample(x: u64) -> [String; 2] { [show(x), show(!x)] }";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rlopt doctor
  rlopt doctor --clang /opt/llvm/bin/clang --model model.rlopt")]
pub struct Args {
    /// Check only this compiler [default: each clang that is found, and rustc]
    #[arg(long, value_name = "PATH")]
    clang: Option<PathBuf>,
    /// The policy [default: the shipped ones]
    #[arg(long, value_name = "FILE", env = "RLOPT_MODEL")]
    model: Option<OsString>,
}

/// Fails unless a policy runs in at least one compiler.
pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let work = tempfile::TempDir::with_prefix("rlopt")?;
    std::fs::write(work.path().join("sample.c"), C_SAMPLE)?;
    std::fs::write(work.path().join("sample.rs"), RUST_SAMPLE)?;
    let models = model_paths(args.model.as_slice());
    let mut report = |what: &str, result: Result<String>| match result {
        Ok(found) => writeln!(out, "ok       {what}: {found}").map(|()| true),
        Err(error) => writeln!(out, "problem  {what}: {error:#}").map(|()| false),
    };

    let mut compilers = args.clang.clone().map_or_else(Toolchain::candidates, |given| vec![given]);
    let mut seen = HashSet::new();
    compilers.retain(|path| seen.insert(path.canonicalize().unwrap_or(path.clone())));
    if compilers.is_empty() {
        report(
            "clang",
            Err(anyhow!("not found: install clang-{LLVM_MAJOR} and lld-{LLVM_MAJOR}")),
        )?;
    }
    let mut any_works = false;
    for clang in compilers {
        let what = clang.display().to_string();
        let check = |host| check_clang(&clang, host, &models, work.path());
        if report(&what, check(Host::Clang))? {
            any_works = true;
            report(&format!("{what} with ThinLTO"), check(Host::Lld))?;
        }
    }
    if args.clang.is_none() {
        any_works |= report("rustc", check_rustc(&models, work.path()))?;
        report("trainer", check_trainer())?;
    }
    ensure!(any_works, "a policy runs in none of these compilers");
    Ok(())
}

/// The program that loads the plugin.
enum Host {
    Clang,
    Lld,
}

/// Builds the sample with the very flags that a build gets, and counts the recorded decisions.
fn check_clang(clang: &Path, host: Host, models: &[PathBuf], work: &Path) -> Result<String> {
    let toolchain = Toolchain::find(Some(clang))?;
    let plugin = plugin::find(&toolchain)?;
    let episodes = tempfile::TempDir::new_in(work)?;
    let selection =
        Selection::new(&[], models, Options::default().with(common::RECORD, episodes.path()))?;
    let flags = selection.flags(&plugin)?;
    selection.check(&toolchain, &plugin)?;

    let mut command = Command::new(&toolchain.clang);
    command.current_dir(work).args(["-Oz", "sample.c", "-o", "sample"]);
    let (name, advice) = match host {
        Host::Clang => {
            command.arg("-c").args(flags.compile());
            ("clang", "rlopt flags")
        }
        Host::Lld => {
            toolchain.linker()?;
            // Only the linker gets the policy, so any decision was made there.
            command.args(["-flto=thin", "-fuse-ld=lld", "-shared", "-nostdlib"]).args(flags.link());
            ("lld", "rlopt flags --link")
        }
    };
    process::run(command, Limits::default())?;
    let mut decisions = 0;
    for file in episodes.path().read_dir()? {
        decisions += registry::DEFAULT.problem.read_episode(&file?.path())?.decisions.len();
    }
    ensure!(decisions > 0, "the plugin loads, but the policy was never asked");
    let version = toolchain.version;
    Ok(format!("the policy made {decisions} decisions in {name} {version}; use `{advice}`"))
}

fn check_rustc(models: &[PathBuf], work: &Path) -> Result<String> {
    let program = locate("rustc".as_ref()).context("not found; only Rust projects need it")?;
    let version = RustcVersion::query(&program, None)?;
    version.check()?;
    let policy = rustc_policy(&Selection::new(&[], models, Options::default())?)?;
    let mut command = Command::new(program);
    command.args(["--crate-type=lib", "-Copt-level=z", "--out-dir"]);
    command.args([work, &work.join("sample.rs")]);
    let rustc::Outcome { status, decisions } = rustc::compile(command, policy)?;
    ensure!(
        status.success() && decisions > 0,
        "the policy was never asked; rustc ended with {status}"
    );
    Ok(format!(
        "the policy made {decisions} decisions in {}; set RUSTC_WRAPPER=rlopt",
        version.name
    ))
}

fn check_trainer() -> Result<String> {
    let trainer = locate(&std::env::current_exe()?.with_file_name("trainer"))
        .or_else(|| locate("trainer".as_ref()))
        .context("not found; only training needs it, and `make install` brings it")?;
    let version =
        compiler::query(&trainer, "--version").context("`make install` restores its libtorch")?;
    Ok(version.trim().into())
}
