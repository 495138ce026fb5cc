//! Captures a crate, by running rustc's front end again for the bitcode of each codegen unit.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rlopt_support::process::{self, Limits};

use super::rustc_arguments::Arguments;
use super::rustc_version::RustcVersion;
use crate::compiler::joined;
use crate::extract::capture;

/// The build's arguments that start like these are left out.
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

/// Adds the crate that `args` compile to the capture in `folder`.
pub(super) fn capture(rustc: &Path, args: &Arguments, folder: &Path) -> Result<()> {
    let work = tempfile::TempDir::with_prefix("rlopt")?;
    let mut command = Command::new(rustc);
    let is_kept = |arg: &&String| !REPLACED.iter().any(|prefix| arg.starts_with(prefix));
    command.args(args.0.iter().filter(is_kept));
    command.args(["--emit=llvm-bc", "-Cno-prepopulate-passes", "-Clto=off", "-Copt-level=z"]);
    // Asking for bitcode would otherwise change the default to one unit.
    if args.value("-Ccodegen-units=").is_none() {
        command.arg("-Ccodegen-units=16");
    }
    command.arg(joined("--out-dir=", work.path()));
    let name = args.value("--crate-name=").unwrap_or("crate");
    let limits = Limits { memory: u64::MAX, ..Limits::of_time(Duration::from_secs(3600)) };
    process::run(command, limits).with_context(|| format!("cannot capture {name}"))?;

    let host = RustcVersion::query(rustc, args.rustup_toolchain())?.host;
    let triple = args.value("--target=").unwrap_or(&host);
    let sources: Vec<_> = args.0.iter().filter(|arg| arg.ends_with(".rs")).collect();
    let id = format!("{:?} {sources:?}", std::env::current_dir()?);
    capture::note_crate(folder, name, &id, triple, &codegen_units(work.path())?)
}

/// The bitcode files that rustc has left in `folder`, sorted.
fn codegen_units(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut units: Vec<PathBuf> = folder.read_dir()?.flatten().map(|entry| entry.path()).collect();
    units.retain(|path| path.extension().is_some_and(|ending| ending == "bc"));
    // A crate that turns out to have one unit also gets a copy of it under its own name.
    let is_numbered = |path: &PathBuf| path.to_string_lossy().ends_with(".rcgu.bc");
    if units.iter().any(is_numbered) {
        units.retain(is_numbered);
    }
    units.sort();
    Ok(units)
}
