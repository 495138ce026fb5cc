//! Builds the plugin for a compiler, from the sources that are bundled in this crate.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rlopt_support::files::{self, folder_of};
use rlopt_support::fingerprint;
use rlopt_support::process::{self, Limits};

use crate::compiler::{self, Toolchain, joined};

/// The plugin's sources, the shipped policies, and the runtime's object.
const BUNDLE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

/// The plugin for this compiler in the cache folder, under `name`. It is built if it is not there.
pub fn build(toolchain: &Toolchain, name: &str) -> Result<PathBuf> {
    // The resource folder is PREFIX/lib/clang/MAJOR.
    let resources = compiler::query(&toolchain.clang, "-print-resource-dir")?;
    let headers = files::normal(&Path::new(resources.trim_end()).join("../../../include"));
    let sources = || BUNDLE.iter();
    let digests: Vec<_> = sources().map(|file| fingerprint(file.1)).collect();
    let key = fingerprint(format!("{digests:?} {headers:?} {}", toolchain.version).as_bytes());
    let cache =
        files::cache_folder().context("set HOME or RLOPT_CACHE, to build the plugin there")?;
    let plugin = cache.join(format!("plugins/{key:016x}")).join(name);
    if plugin.exists() {
        return Ok(plugin);
    }
    ensure!(
        headers.join("llvm/Pass.h").exists(),
        "no plugin fits {}, and {} lacks LLVM's headers to build one: install llvm-{}-dev",
        toolchain.clang.display(),
        headers.display(),
        toolchain.major
    );

    // The launchers of a parallel build all arrive here at once.
    let folder = folder_of(&plugin);
    let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let lock = lock.with_context(|| format!("cannot create {}", folder.display()))?;
    let _ = lock.lock();
    if plugin.exists() {
        return Ok(plugin);
    }
    let _ = writeln!(
        std::io::stderr(),
        "rlopt: building the plugin for clang {} into {}",
        toolchain.version,
        folder.display()
    );
    let work = tempfile::TempDir::new_in(folder)?;
    for (name, bytes) in BUNDLE {
        let path = work.path().join(name);
        fs::create_dir_all(folder_of(&path))?;
        fs::write(path, bytes)?;
    }
    let units = BUNDLE.iter().filter(|file| file.0.ends_with(".cpp"));
    fs::write(
        work.path().join("all.cpp"),
        units.map(|file| format!("#include \"{}\"\n", file.0)).collect::<String>(),
    )?;
    let mut command = Command::new(&toolchain.clang);
    command
        .current_dir(work.path())
        .args(["--driver-mode=g++", "@flags.txt", "-w"])
        .arg(joined("-isystem", &headers));
    command.arg("-DRLOPT_MODELS=\"models\"");
    command.args(["-Wl,--version-script=exports.map", "all.cpp", "runtime.o", "-o", name]);
    process::run(command, Limits::of_time(Duration::from_secs(900)))
        .with_context(|| format!("{} cannot build the plugin", toolchain.clang.display()))?;
    fs::rename(work.path().join(name), &plugin)?;
    Ok(plugin)
}
