//! Finds clang, its linker, and the plugin that fits it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use crate::files::folder_of;
use crate::process::{self, Limits};

/// The LLVM release that the plugin is built for.
pub const LLVM_MAJOR: u32 = 22;

/// A clang that the plugin fits.
#[derive(Clone, Debug)]
pub struct Toolchain {
    /// The compiler's absolute path.
    pub clang: PathBuf,
    /// Its full version, such as `22.1.8`.
    pub version: String,
}

impl Toolchain {
    /// Checks the given compiler. Without one, takes `clang-22` from `PATH`, then the one that
    /// set-up unpacked, then `clang`.
    pub fn find(given: Option<&Path>) -> Result<Self> {
        let versioned = PathBuf::from(format!("clang-{LLVM_MAJOR}"));
        let clang = match given {
            Some(given) => locate(given)
                .with_context(|| format!("there is no compiler {}", given.display()))?,
            None => (locate(&versioned))
                .or_else(|| locate(&cache_folder()?.join("debian/bin").join(&versioned)))
                .or_else(|| locate(Path::new("clang")))
                .with_context(|| {
                    format!("found no clang: install clang-{LLVM_MAJOR}, or pass --clang")
                })?,
        };
        let mut command = Command::new(&clang);
        command.arg("--version");
        let limits = Limits { time: Duration::from_secs(30), ..Limits::default() };
        let banner = process::run(command, limits)
            .with_context(|| format!("{} --version", clang.display()))?;
        let version = (banner.split_once("clang version ").map(|(_, rest)| rest))
            .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit() && c != '.').next())
            .with_context(|| {
                format!("{} is not clang; rlopt needs clang {LLVM_MAJOR}", clang.display())
            })?;
        ensure!(
            version.split('.').next() == Some(&LLVM_MAJOR.to_string()),
            "{} is clang {version}; rlopt needs clang {LLVM_MAJOR}",
            clang.display()
        );
        Ok(Self { version: version.into(), clang })
    }

    /// The lld of the same installation.
    pub fn linker(&self) -> Result<PathBuf> {
        let versioned = format!("ld.lld-{LLVM_MAJOR}");
        let real = self.clang.canonicalize()?;
        (locate(&real.with_file_name("ld.lld")))
            .or_else(|| locate(&real.with_file_name(&versioned)))
            .or_else(|| locate(Path::new(&versioned)))
            .or_else(|| locate(Path::new("ld.lld")))
            .with_context(|| format!("found no ld.lld: install lld-{LLVM_MAJOR}"))
    }

    /// The plugin: in `../lib/rlopt` from this program once installed, beside it before that.
    pub fn plugin(&self) -> Result<PathBuf> {
        let name = format!("rlopt-llvm{LLVM_MAJOR}.so");
        let program = env::current_exe()?;
        let installed = folder_of(folder_of(&program)).join("lib/rlopt").join(&name);
        [&installed, &program.with_file_name(&name)]
            .into_iter()
            .find(|path| path.is_file())
            .cloned()
            .with_context(|| {
                format!("the plugin {} is missing: run `make install`", installed.display())
            })
    }

    /// Compiles an empty file with these options, to find a bad model before a build does.
    pub fn check_plugin(&self, options: &[OsString]) -> Result<()> {
        let mut command = Command::new(&self.clang);
        command.args(flags(&self.plugin()?, options)).args([
            "-Oz",
            "-S",
            "-x",
            "c",
            "/dev/null",
            "-o",
            "-",
        ]);
        process::run(command, Limits::default()).map(drop).map_err(|error| {
            match error.to_string().split_once("error: rlopt: ") {
                Some((_, cause)) => anyhow!("{cause}"),
                None => error.context(format!("{} cannot run the plugin", self.clang.display())),
            }
        })
    }
}

/// The flags that make clang's driver load a plugin and pass it `options`.
pub fn flags(plugin: &Path, options: &[OsString]) -> Vec<OsString> {
    let mut flags = vec![joined("-fpass-plugin=", plugin)];
    // A plain `-mllvm` is an error when the same flags assemble a file, and a warning when they
    // link. The brackets keep `-Werror` builds quiet.
    if !options.is_empty() {
        flags.push("--start-no-unused-arguments".into());
        flags.extend(
            options
                .iter()
                .flat_map(|option| ["-Xclang=-mllvm".into(), joined("-Xclang=", option.as_ref())]),
        );
        flags.push("--end-no-unused-arguments".into());
    }
    flags
}

/// `prefix` followed by a path, which need not be UTF-8.
pub fn joined(prefix: &str, path: &Path) -> OsString {
    [prefix.as_ref(), path.as_os_str()].into_iter().collect()
}

/// Where rlopt keeps what it can make again.
pub fn cache_folder() -> Option<PathBuf> {
    let var = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    var("RLOPT_CACHE").or_else(|| {
        Some(var("XDG_CACHE_HOME").or(var("HOME").map(|home| home.join(".cache")))?.join("rlopt"))
    })
}

/// A program's absolute path, as a shell would find it.
fn locate(program: &Path) -> Option<PathBuf> {
    let found = if program.components().count() > 1 {
        Some(program.to_owned()).filter(|path| path.is_file())
    } else {
        env::split_paths(&env::var_os("PATH")?)
            .map(|folder| folder.join(program))
            .find(|path| path.is_file())
    };
    std::path::absolute(found?).ok()
}
