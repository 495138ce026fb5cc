//! Builds the plugin for a compiler, from the sources that are bundled in this crate.
//!
//! The plugins that come with rlopt and those that it builds on a user's machine are compiled by
//! the same command, which is in `Builder::compile`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rlopt_support::files::{self, folder_of};
use rlopt_support::fingerprint;
use rlopt_support::process::{self, Limits};

use super::weaken::weaken_llvm_symbols;
use crate::compiler::{Toolchain, joined};

/// The name and the bytes of each file that the plugin is built from: its sources, the generated
/// headers, the shipped policies and the runtime's object. This crate's build script makes the list.
const BUNDLE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

const RUNTIME_OBJECT: &str = "runtime.o";

/// LLVM's symbols are left undefined, for the compiler that loads the plugin to provide. The plugin
/// finds them in its GNU hash table, to check that they are there.
const FLAGS: &[&str] = &[
    "--driver-mode=g++",
    "-std=c++17",
    "-O2",
    "-DNDEBUG",
    "-fno-exceptions",
    "-fno-rtti",
    "-fvisibility=hidden",
    "-fPIC",
    "-I.",
    "-shared",
    "-Wl,--gc-sections,--hash-style=gnu",
    "-Wl,--version-script=exports.map",
];

/// conda-forge gives an old clang the headers of the newest C++ library, which it cannot always
/// compile. Those of the system are then tried.
const SYSTEM_CXX_LIBRARY: &[&str] = &["--gcc-toolchain=/usr", "--sysroot=/"];

const TIME_LIMIT: Duration = Duration::from_secs(900);

/// The plugin for this compiler in the cache folder, under `name`. It is built if it is not there.
pub fn build(toolchain: &Toolchain, name: &str) -> Result<PathBuf> {
    let builder = Builder::new(toolchain)?;
    let cache =
        files::cache_folder().context("set HOME or RLOPT_CACHE, to build the plugin there")?;
    let folder = cache.join("plugins").join(builder.digest());
    let plugin = folder.join(name);
    if plugin.exists() {
        return Ok(plugin);
    }
    builder.check_headers()?;

    // The launchers of a parallel build all arrive here at once, and only the first should build.
    // Where the file system has no locks, each builds the same plugin, which only costs time.
    let _turn = files::wait_for_turn(&folder)?;
    if !plugin.exists() {
        builder.compile(&plugin, Warnings::Ignore)?;
    }
    Ok(plugin)
}

/// Builds a plugin that comes with rlopt, unless the file is up to date. Any warning is an error,
/// and the compiler's messages go to standard error.
pub fn prebuild(toolchain: &Toolchain, plugin: &Path) -> Result<()> {
    let builder = Builder::new(toolchain)?;
    let digest = builder.digest();
    let stamp = plugin.with_added_extension("digest");
    if plugin.exists() && fs::read_to_string(&stamp).is_ok_and(|old| old == digest) {
        return Ok(());
    }
    builder.check_headers()?;
    builder.compile(plugin, Warnings::Deny)?;
    files::write(&stamp, digest.as_bytes())
}

/// The runtime's C API as one freestanding object file. It is linked into the plugin, and the C
/// library is made from it.
pub fn runtime_object() -> &'static [u8] {
    let file = BUNDLE.iter().find(|(name, _)| *name == RUNTIME_OBJECT);
    file.expect("the build script bundles the runtime").1
}

/// Whether a folder has the headers that the plugin is built with.
pub(crate) fn has_llvm_headers(folder: &Path) -> bool {
    folder.join("llvm/Pass.h").exists()
}

#[derive(Clone, Copy)]
enum Warnings {
    /// A user's compiler may warn of new things, about which the user can do nothing.
    Ignore,
    Deny,
}

struct Builder<'a> {
    toolchain: &'a Toolchain,
    /// The folder with the headers of the compiler's own LLVM.
    headers: PathBuf,
}

impl<'a> Builder<'a> {
    fn new(toolchain: &'a Toolchain) -> Result<Self> {
        Ok(Self { toolchain, headers: toolchain.headers()? })
    }

    /// A hash of all that the plugin depends on, in hexadecimal.
    fn digest(&self) -> String {
        let files: Vec<_> = BUNDLE.iter().map(|(name, bytes)| (name, fingerprint(bytes))).collect();
        let inputs = format!("{files:?} {FLAGS:?} {:?} {}", self.headers, self.toolchain.version);
        format!("{:016x}", fingerprint(inputs.as_bytes()))
    }

    fn check_headers(&self) -> Result<()> {
        ensure!(
            has_llvm_headers(&self.headers),
            "no plugin fits {}, and {} lacks LLVM's headers to build one: install llvm-{}-dev, or llvmdev from conda-forge",
            self.toolchain.clang.display(),
            self.headers.display(),
            self.toolchain.major
        );
        Ok(())
    }

    /// Compiles the plugin in a temporary folder, and then moves it into place in one step, because
    /// a running compiler may have loaded the file that is there.
    fn compile(&self, plugin: &Path, warnings: Warnings) -> Result<()> {
        let Toolchain { clang, version, .. } = self.toolchain;
        let folder = folder_of(plugin);
        let _ = writeln!(
            io::stderr(),
            "rlopt: building the plugin for clang {version} into {}",
            folder.display()
        );
        let work = tempfile::TempDir::new_in(folder)?;
        let source = unpack_bundle(work.path())?;

        let command = |more_flags: &[&str]| {
            let mut command = Command::new(clang);
            command.current_dir(work.path()).args(FLAGS).arg(joined("-isystem", &self.headers));
            command.args([source, RUNTIME_OBJECT, "-o", "plugin.so", "-ldl"]).args(more_flags);
            command
        };
        let failure = || format!("{} cannot build the plugin", clang.display());
        match warnings {
            Warnings::Ignore => {
                let run = |more_flags: &[&str]| {
                    let flags = [&["-w", "-Wfatal-errors"], more_flags].concat();
                    process::run(command(&flags), Limits::of_time(TIME_LIMIT))
                };
                let built = run(&[]).or_else(|error| run(SYSTEM_CXX_LIBRARY).map_err(|_| error));
                built.with_context(failure)?;
            }
            Warnings::Deny => {
                let status = command(&["-Wall", "-Wextra", "-Werror"]).status();
                ensure!(status.with_context(failure)?.success(), failure());
            }
        }
        let built = work.path().join("plugin.so");
        weaken_llvm_symbols(&built).with_context(failure)?;
        Ok(fs::rename(built, plugin)?)
    }
}

/// Writes the bundle into a folder, and returns the name of one more file there, which includes
/// every source. They are compiled as one because LLVM's headers take most of the time.
fn unpack_bundle(folder: &Path) -> Result<&'static str> {
    const ALL_SOURCES: &str = "all.cpp";
    let mut includes = String::new();
    for (name, bytes) in BUNDLE {
        let path = folder.join(name);
        fs::create_dir_all(folder_of(&path))?;
        fs::write(path, bytes)?;
        if name.ends_with(".cpp") {
            includes += &format!("#include \"{name}\"\n");
        }
    }
    fs::write(folder.join(ALL_SOURCES), includes)?;
    Ok(ALL_SOURCES)
}
