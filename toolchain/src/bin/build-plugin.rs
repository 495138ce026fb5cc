//! Builds the plugins that come with rlopt. `scripts/build.sh` runs it, and it is not installed.
//!
//! `build-plugin FOLDER CLANG...` writes `rlopt-llvmMAJOR.so` for each compiler into the folder,
//! and also the runtime's object, from which `ffi/Makefile` makes the C library. It leaves alone
//! each file that is up to date.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use rlopt_support::files;
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::plugin::build::{prebuild, runtime_object};
use rlopt_toolchain::plugin::file_name;

fn main() -> Result<()> {
    let args: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let (folder, compilers) = args.split_first().context("usage: build-plugin FOLDER CLANG...")?;

    let object = folder.join("rlopt_runtime.rust.o");
    if !fs::read(&object).is_ok_and(|old| old == runtime_object()) {
        files::write(&object, runtime_object())?;
    }

    thread::scope(|scope| {
        let builds: Vec<_> =
            compilers.iter().map(|clang| scope.spawn(|| build_for(clang, folder))).collect();
        builds.into_iter().try_for_each(|build| build.join().expect("a build does not panic"))
    })
}

fn build_for(clang: &Path, folder: &Path) -> Result<()> {
    let toolchain = Toolchain::find(Some(clang))?;
    prebuild(&toolchain, &folder.join(file_name(toolchain.major)))
}
