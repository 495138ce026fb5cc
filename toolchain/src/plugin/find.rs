//! Finds the plugin that fits a compiler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};
use rlopt_support::files::{self, folder_of};
use rlopt_support::fingerprint;
use rlopt_support::process::{self, Limits};

use super::build::build;
use super::options::Options;
use crate::compiler::{Toolchain, joined};

/// A plugin that the compiler has just been seen to load.
///
/// One that came with rlopt is tried first. That is in `../lib/rlopt` of an installation, and
/// beside this program in the build folder. If neither loads, one is built.
pub fn find(toolchain: &Toolchain) -> Result<PathBuf> {
    let name = super::file_name(toolchain.major);
    let program = std::env::current_exe()?;
    let installed = folder_of(folder_of(&program)).join("lib/rlopt").join(&name);
    for plugin in [installed, program.with_file_name(&name)] {
        if plugin.is_file() && check(toolchain, &plugin, &Options::default()).is_ok() {
            return Ok(plugin);
        }
    }
    let plugin = build(toolchain, &name)?;
    check(toolchain, &plugin, &Options::default())?;
    Ok(plugin)
}

/// Does what [`find`] does, and remembers the answer for as long as the compiler and this program
/// stay the same. A launcher cannot afford three starts of the compiler for each file.
pub fn find_cached(compiler: &Path) -> Result<PathBuf> {
    let link = cache_entry(compiler);
    if let Some(link) = &link
        && let Ok(plugin) = link.read_link()
        && plugin.exists()
    {
        return Ok(plugin);
    }
    let plugin = find(&Toolchain::find(Some(compiler))?)?;
    if let Some(link) = link {
        // Another launcher may be doing the same, and a failure only costs time.
        let _ = fs::create_dir_all(folder_of(&link));
        let _ = fs::remove_file(&link);
        let _ = std::os::unix::fs::symlink(&plugin, &link);
    }
    Ok(plugin)
}

/// The symbolic link in the cache folder that leads to this compiler's plugin.
fn cache_entry(compiler: &Path) -> Option<PathBuf> {
    let mut key = String::new();
    for program in [process::locate(compiler)?, std::env::current_exe().ok()?] {
        let metadata = program.metadata().ok()?;
        key += &format!("{program:?} {} {:?}", metadata.len(), metadata.modified().ok()?);
    }
    Some(files::cache_folder()?.join(format!("compilers/{:016x}", fingerprint(key.as_bytes()))))
}

/// Compiles an empty file with a plugin and its options, to find a fault before a build does.
pub fn check(toolchain: &Toolchain, plugin: &Path, options: &Options) -> Result<()> {
    let mut command = Command::new(&toolchain.clang);
    command.arg(joined("-fpass-plugin=", plugin)).args(["-mllvm", &options.selector()]);
    command.args(["-Oz", "-S", "-x", "c", "/dev/null", "-o", "-"]);
    let Err(error) = process::run(command, Limits::default()) else { return Ok(()) };
    Err(match error.to_string().split_once("error: rlopt: ") {
        Some((_, cause)) => anyhow!("{cause}"),
        None => error.context(format!("{} cannot run the plugin", toolchain.clang.display())),
    })
}
