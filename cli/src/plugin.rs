//! `rlopt plugin`: finds the plugin that fits a compiler, or builds it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rlopt_compile::episode::symbol_id;
use rlopt_compile::files::{self, folder_of};
use rlopt_compile::options::Options;
use rlopt_compile::process::{self, Limits};
use rlopt_compile::toolchain::{self, Toolchain, joined};

/// The plugin's sources, and the runtime's object.
const BUNDLE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));
/// The policies that it embeds.
const SHIPPED: [(&str, &[u8]); 2] = [
    ("inline-size.rlopt", include_bytes!("../../models/inline-size.rlopt")),
    ("regalloc-evict.rlopt", include_bytes!("../../models/regalloc-evict.rlopt")),
];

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
            stamp(&toolchain::locate(compiler)?)?,
            stamp(&std::env::current_exe().ok()?)?
        );
        Some(
            toolchain::cache_folder()?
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

fn build(toolchain: &Toolchain, name: &str) -> Result<PathBuf> {
    // The resource folder is PREFIX/lib/clang/MAJOR.
    let resources = toolchain::query(&toolchain.clang, "-print-resource-dir")?;
    let headers = files::normal(&Path::new(resources.trim_end()).join("../../../include"));
    let sources = || BUNDLE.iter().chain(&SHIPPED);
    let digests: Vec<_> = sources().map(|file| symbol_id(file.1)).collect();
    let key = symbol_id(format!("{digests:?} {headers:?} {}", toolchain.version).as_bytes());
    let cache =
        toolchain::cache_folder().context("set HOME or RLOPT_CACHE, to build the plugin there")?;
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
    sources().try_for_each(|(name, bytes)| fs::write(work.path().join(name), bytes))?;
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
    command.arg("-DRLOPT_MODELS=\".\"");
    command.args(["-Wl,--version-script=exports.map", "all.cpp", "runtime.o", "-o", name]);
    process::run(command, Limits::of_time(Duration::from_secs(900)))
        .with_context(|| format!("{} cannot build the plugin", toolchain.clang.display()))?;
    fs::rename(work.path().join(name), &plugin)?;
    Ok(plugin)
}
