//! Finds the plugin that fits a compiler.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use rlopt_support::files::folder_of;
use rlopt_support::process::{self, Limits};

use super::build::build;
use super::options::Options;
use crate::compiler::{PLUGIN_MAJORS, Toolchain, joined};

/// A plugin that the compiler has just been seen to load.
pub fn find(toolchain: &Toolchain) -> Result<PathBuf> {
    toolchain.check_release()?;
    find_for_host(toolchain.major, Some(toolchain), |plugin| {
        check(toolchain, plugin, &Options::default())
    })
}

/// A plugin for any program with this release of LLVM, which `try_loading` has accepted.
///
/// One that came with rlopt is tried first. That is in `../lib/rlopt` of an installation, and
/// beside this program in the build folder. If neither loads, one is built: by `nearest_clang` if
/// that has the same release, and else by any clang that has.
pub(crate) fn find_for_host(
    major: u32,
    nearest_clang: Option<&Toolchain>,
    try_loading: impl Fn(&Path) -> Result<()>,
) -> Result<PathBuf> {
    ensure!(PLUGIN_MAJORS.contains(&major), "there is no plugin for LLVM {major}");
    let name = super::file_name(major);
    let program = std::env::current_exe()?;
    let installed = folder_of(folder_of(&program)).join("lib/rlopt").join(&name);
    for plugin in [installed, program.with_file_name(&name)] {
        if plugin.is_file() && try_loading(&plugin).is_ok() {
            return Ok(plugin);
        }
    }
    let builder = nearest_clang.filter(|clang| clang.major == major).cloned();
    let builder = builder.or_else(|| Toolchain::of_major(major)).with_context(|| {
        format!("no plugin fits it: install clang-{major} and llvm-{major}-dev to have one built")
    })?;
    let plugin = build(&builder, &name)?;
    try_loading(&plugin)?;
    Ok(plugin)
}

/// Compiles an empty file with a plugin and its options, to find a fault before a build does.
pub fn check(toolchain: &Toolchain, plugin: &Path, options: &Options) -> Result<()> {
    let mut command = Command::new(&toolchain.clang);
    command.arg(joined("-fpass-plugin=", plugin)).args(["-mllvm", &options.llvm_argument()]);
    command.args(["-Oz", "-S", "-x", "c", "/dev/null", "-o", "-"]);
    let Err(error) = process::run(command, Limits::default()) else { return Ok(()) };
    Err(match error.to_string().split_once("error: rlopt: ") {
        Some((_, cause)) => anyhow!("{cause}"),
        None => error.context(format!("{} cannot run the plugin", toolchain.clang.display())),
    })
}
