//! Finds clang, its linker, and the plugin that fits it.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use crate::plugin::Options;
use rlopt_support::files::cache_folder;
use rlopt_support::process::{self, Limits, locate};

/// The LLVM release that is used by default.
pub const LLVM_MAJOR: u32 = 22;
/// The LLVM releases that the plugin can be built for, the preferred one first.
pub const LLVM_MAJORS: [u32; 2] = [LLVM_MAJOR, 19];

/// A clang of a release that the plugin can be built for.
#[derive(Clone, Debug)]
pub struct Toolchain {
    /// The compiler's absolute path.
    pub clang: PathBuf,
    /// Its full version, such as `22.1.8`.
    pub version: String,
    /// The first number of that.
    pub major: u32,
    plugin: Arc<OnceLock<PathBuf>>,
}

impl Toolchain {
    /// Checks the given compiler. Without one, takes the first of [`Self::candidates`].
    pub fn find(given: Option<&Path>) -> Result<Self> {
        let clang = match given {
            Some(given) => locate(given)
                .with_context(|| format!("there is no compiler {}", given.display()))?,
            None => Self::candidates().into_iter().next().with_context(|| {
                format!("found no clang: install clang-{LLVM_MAJOR}, or pass --clang")
            })?,
        };
        let banner = query(&clang, "--version")?;
        let needed = "rlopt needs clang 19 or 22";
        let version = (banner.split_once("clang version ").map(|(_, rest)| rest))
            .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit() && c != '.').next())
            .with_context(|| format!("{} is not clang; {needed}", clang.display()))?;
        let major = (version.split('.').next().and_then(|major| major.parse().ok()))
            .filter(|major| LLVM_MAJORS.contains(major))
            .with_context(|| format!("{} is clang {version}; {needed}", clang.display()))?;
        Ok(Self { version: version.into(), major, clang, plugin: Arc::default() })
    }

    /// `clang-22` and `clang-19`, on `PATH` or where set-up unpacks them, and then `clang`.
    pub fn candidates() -> Vec<PathBuf> {
        let versioned = LLVM_MAJORS.map(|major| PathBuf::from(format!("clang-{major}")));
        let find = |name: &PathBuf| {
            locate(name).or_else(|| locate(&cache_folder()?.join("debian/bin").join(name)))
        };
        versioned.iter().filter_map(find).chain(locate(Path::new("clang"))).collect()
    }

    /// The lld of the same installation.
    pub fn linker(&self) -> Result<PathBuf> {
        let versioned = format!("ld.lld-{}", self.major);
        let real = self.clang.canonicalize()?;
        (locate(&real.with_file_name(&versioned)))
            .or_else(|| locate(&real.with_file_name("ld.lld")))
            .or_else(|| locate(Path::new(&versioned)))
            .or_else(|| locate(Path::new("ld.lld")))
            .with_context(|| format!("found no ld.lld: install lld-{}", self.major))
    }

    /// The compiler, to be run in `folder`.
    pub fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.clang);
        command.current_dir(folder).env("LLVM_DISABLE_SYMBOLIZATION", "1");
        command
    }

    /// Asks `rlopt plugin`, which can also build one. It is beside this program, or on `PATH`.
    pub fn plugin(&self) -> Result<&Path> {
        if let Some(plugin) = self.plugin.get() {
            return Ok(plugin);
        }
        let rlopt = (locate(&env::current_exe()?.with_file_name("rlopt")))
            .or_else(|| locate(Path::new("rlopt")))
            .context("found no rlopt command, which provides the plugin")?;
        let output = Command::new(&rlopt).arg("plugin").arg("--clang").arg(&self.clang).output();
        let mut output = output.with_context(|| format!("cannot run {}", rlopt.display()))?;
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = said.split_once("error: ").map_or(&*said, |(_, cause)| cause).trim();
        ensure!(output.status.success() && output.stdout.pop().is_some(), "{cause}");
        Ok(self.plugin.get_or_init(|| OsString::from_vec(output.stdout).into()))
    }

    /// Compiles an empty file with a plugin and options, to find a fault before a build does.
    pub fn check_plugin(&self, plugin: &Path, options: &Options) -> Result<()> {
        let mut command = Command::new(&self.clang);
        command.arg(joined("-fpass-plugin=", plugin)).args(["-mllvm", &options.selector()]);
        command.args(["-Oz", "-S", "-x", "c", "/dev/null", "-o", "-"]);
        process::run(command, Limits::default()).map(drop).map_err(|error| {
            match error.to_string().split_once("error: rlopt: ") {
                Some((_, cause)) => anyhow!("{cause}"),
                None => error.context(format!("{} cannot run the plugin", self.clang.display())),
            }
        })
    }
}

/// What a compiler prints for an option such as `--version`.
pub fn query(compiler: &Path, option: &str) -> Result<String> {
    let mut command = Command::new(compiler);
    command.arg(option);
    process::run(command, Limits::of_time(Duration::from_secs(60)))
        .with_context(|| format!("{} {option}", compiler.display()))
}

/// `prefix` followed by a path, which need not be UTF-8.
pub fn joined(prefix: &str, path: &Path) -> OsString {
    [prefix.as_ref(), path.as_os_str()].into_iter().collect()
}
