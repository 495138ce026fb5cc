//! Captures a crate, by running rustc's front end again for the bitcode of each codegen unit.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rlopt_support::process::{self, Limits};

use super::rustc_arguments::Arguments;
use super::rustc_command::RustcCommand;
use super::rustc_installation::Rustc;
use crate::compiler::joined;
use crate::extract::capture;

/// The build's arguments that start like these are left out.
const REPLACED: [&str; 13] = [
    "+",
    "--print=",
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
pub(super) fn capture(rustc: &Rustc, args: &Arguments, folder: &Path) -> Result<()> {
    let work = tempfile::TempDir::with_prefix("rlopt")?;
    let is_kept = |arg: &&String| !REPLACED.iter().any(|prefix| arg.starts_with(prefix));
    let kept: Vec<&str> = args.0.iter().filter(is_kept).map(String::as_str).collect();
    // They may be too long for a command line. A file has one on each line.
    let passed = if kept.iter().any(|arg| arg.contains('\n')) {
        kept.iter().map(PathBuf::from).collect()
    } else {
        let file = work.path().join("arguments");
        std::fs::write(&file, kept.join("\n"))?;
        vec![joined("@", &file).into()]
    };
    let mut command = rustc.invocation(passed).command(Vec::new());
    command.args(["--emit=llvm-bc", "-Cno-prepopulate-passes", "-Clto=off", "-Copt-level=z"]);
    // Asking for bitcode would otherwise change the default to one unit.
    if args.value("-Ccodegen-units=").is_none() {
        command.arg("-Ccodegen-units=16");
    }
    command.arg(joined("--out-dir=", work.path()));
    let name = args.value("--crate-name=").unwrap_or("crate");
    let limits = Limits { memory: u64::MAX, ..Limits::of_time(Duration::from_secs(3600)) };
    process::run(command, limits).with_context(|| format!("cannot capture {name}"))?;

    let triple = args.value("--target=").unwrap_or(&rustc.host);
    let sources: Vec<_> = args.0.iter().filter(|arg| arg.ends_with(".rs")).collect();
    let id = format!("{:?} {sources:?}", std::env::current_dir()?);
    let command = RustcCommand::of(rustc, args)?;
    capture::note_crate(folder, name, &id, command, triple, &codegen_units(work.path())?)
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
