//! `rlopt plugin`: finds the plugin that fits a compiler, or builds it.

use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rlopt_rollout::episode::symbol_id;
use rlopt_support::files::folder_of;
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::plugin::{Options, build};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  opt-22 -load-pass-plugin=$(rlopt plugin) -passes='default<Oz>' in.bc -o out.bc")]
pub struct Args {
    /// A clang of the LLVM that will load it [default: clang-22]
    #[arg(long, value_name = "PATH")]
    clang: Option<PathBuf>,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let plugin = find(&Toolchain::find(args.clang.as_deref())?)?;
    Ok(out.write_all(&[plugin.as_os_str().as_bytes(), b"\n"].concat())?)
}

/// A plugin that the compiler has just been seen to load. One that came with rlopt is tried first:
/// in `../lib/rlopt` once installed, beside this program before that.
pub fn find(toolchain: &Toolchain) -> Result<PathBuf> {
    let name = format!("rlopt-llvm{}.so", toolchain.major);
    let program = std::env::current_exe()?;
    let loads =
        |plugin: &Path| toolchain.check_plugin(plugin, &Options::default().flag("heuristic"));
    let prebuilt = [
        folder_of(folder_of(&program)).join("lib/rlopt").join(&name),
        program.with_file_name(&name),
    ];
    if let Some(plugin) = prebuilt.into_iter().find(|path| path.is_file() && loads(path).is_ok()) {
        return Ok(plugin);
    }
    let plugin = build(toolchain, &name)?;
    loads(&plugin).map(|()| plugin)
}

/// The same for a launcher, which cannot spend three starts of the compiler on each file. The
/// answer is remembered for as long as the compiler and this program stay the same.
pub fn find_quickly(compiler: &Path) -> Result<PathBuf> {
    let note = || {
        let key = format!(
            "{}{}",
            stamp(&rlopt_support::process::locate(compiler)?)?,
            stamp(&std::env::current_exe().ok()?)?
        );
        Some(
            rlopt_support::files::cache_folder()?
                .join(format!("compilers/{:016x}", symbol_id(key.as_bytes()))),
        )
    };
    let note = note();
    if let Some(plugin) =
        note.as_ref().and_then(|note| note.read_link().ok()).filter(|plugin| plugin.exists())
    {
        return Ok(plugin);
    }
    let plugin = find(&Toolchain::find(Some(compiler))?)?;
    if let Some(note) = note {
        // Another launcher may be doing the same, and a failure only costs time.
        let _ = (fs::create_dir_all(folder_of(&note)), fs::remove_file(&note));
        let _ = std::os::unix::fs::symlink(&plugin, &note);
    }
    Ok(plugin)
}

fn stamp(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    Some(format!("{path:?} {} {:?}", metadata.len(), metadata.modified().ok()?))
}
