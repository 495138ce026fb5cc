//! `rlopt doctor`

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rlopt_rollout::episode::Episode;
use rlopt_support::process::{self, Limits};
use rlopt_toolchain::compiler::{self as toolchain, LLVM_MAJOR, Toolchain};

use crate::plugin;
use crate::policy::PolicyArgs;
use crate::wrap::rustc;

/// Freestanding, so that it needs no headers and no libraries.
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
    let policy = PolicyArgs {
        model: Vec::from_iter(args.model),
        record: Some(work.path().join("episodes")),
        ..PolicyArgs::default()
    };
    let mut report = |what: &str, result: Result<String>| match result {
        Ok(found) => writeln!(out, "ok       {what}: {found}").map(|()| true),
        Err(error) => writeln!(out, "problem  {what}: {error:#}").map(|()| false),
    };

    let mut works = false;
    let mut compilers = args.clang.clone().map_or_else(Toolchain::candidates, |given| vec![given]);
    let mut seen = std::collections::HashSet::new();
    compilers.retain(|path| seen.insert(path.canonicalize().unwrap_or(path.clone())));
    if compilers.is_empty() {
        report(
            "clang",
            Err(anyhow::anyhow!("not found: install clang-{LLVM_MAJOR} and lld-{LLVM_MAJOR}")),
        )?;
    }
    for clang in compilers {
        let what = clang.display().to_string();
        let check = |lto| check_clang(&clang, &policy, work.path(), lto);
        if report(&what, check(false))? {
            works = true;
            report(&format!("{what} with ThinLTO"), check(true))?;
        }
    }
    if args.clang.is_none() {
        works |= report("rustc", check_rustc(&policy, work.path()))?;
        report("trainer", check_trainer())?;
    }
    ensure!(works, "a policy runs in none of these compilers");
    Ok(())
}

/// Builds the sample with the very flags that a build gets, and counts the recorded decisions.
fn check_clang(clang: &Path, policy: &PolicyArgs, work: &Path, lto: bool) -> Result<String> {
    let toolchain = Toolchain::find(Some(clang))?;
    let plugin = plugin::find(&toolchain)?;
    let episodes = work.join("episodes");
    let _ = std::fs::remove_dir_all(&episodes);
    let flags = policy.flags(&plugin)?;
    toolchain.check_plugin(&plugin, &flags.options)?;

    let mut command = Command::new(&toolchain.clang);
    command.current_dir(work).args(["-Oz", "sample.c", "-o", "sample"]);
    if lto {
        toolchain.linker()?;
        // Only the linker gets the policy, so any decision was made there.
        command.args(["-flto=thin", "-fuse-ld=lld", "-shared", "-nostdlib"]).args(flags.link());
    } else {
        command.arg("-c").args(flags.compile());
    }
    process::run(command, Limits::default())?;
    let count = |entry: std::io::Result<std::fs::DirEntry>| {
        Ok(Episode::read(&entry?.path())?.decisions.len())
    };
    let decisions: usize = episodes.read_dir()?.map(count).sum::<Result<_>>()?;
    ensure!(decisions > 0, "the plugin loads, but the policy was never asked");
    let (host, flags) = if lto { ("lld", "rlopt flags --link") } else { ("clang", "rlopt flags") };
    Ok(format!(
        "the policy made {decisions} decisions in {host} {}; use `{flags}`",
        toolchain.version
    ))
}

fn check_rustc(policy: &PolicyArgs, work: &Path) -> Result<String> {
    let program = rlopt_support::process::locate("rustc".as_ref())
        .context("not found; only Rust projects need it")?;
    let version = rustc::Version::of(&program, &Default::default())?;
    version.check()?;
    let mut command = Command::new(program);
    command
        .args(["--crate-type=lib", "-Copt-level=z", "--out-dir"])
        .args([work, &work.join("sample.rs")]);
    let (status, decisions) = rustc::compile(command, policy.model()?.as_deref())?;
    ensure!(
        status.success() && decisions > 0,
        "the policy was never asked; rustc ended with {status}"
    );
    Ok(format!(
        "the policy made {decisions} decisions in {}; set RUSTC_WRAPPER=rlopt",
        version.banner
    ))
}

fn check_trainer() -> Result<String> {
    let trainer =
        (rlopt_support::process::locate(&std::env::current_exe()?.with_file_name("trainer")))
            .or_else(|| rlopt_support::process::locate("trainer".as_ref()))
            .context("not found; only training needs it, and `make install` brings it")?;
    Ok(toolchain::query(&trainer, "--version")
        .context("`make install` restores its libtorch")?
        .trim()
        .into())
}
