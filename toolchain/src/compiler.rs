//! Finds a clang that the plugin can be built for, and its linker.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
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
    /// The first number of that version.
    pub major: u32,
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
        let needed = "rlopt needs clang 19 or 22";
        let banner = query(&clang, "--version")?;
        let version = version_in(&banner)
            .with_context(|| format!("{} is not clang; {needed}", clang.display()))?;
        let major = version.split('.').next().and_then(|major| major.parse().ok());
        let major = major
            .filter(|major| LLVM_MAJORS.contains(major))
            .with_context(|| format!("{} is clang {version}; {needed}", clang.display()))?;
        Ok(Self { version: version.into(), major, clang })
    }

    /// The compilers that are installed, the preferred one first: each `clang-MAJOR` on `PATH` or
    /// where set-up unpacks it, and then plain `clang`.
    pub fn candidates() -> Vec<PathBuf> {
        let mut found = Vec::new();
        for major in LLVM_MAJORS {
            let name = PathBuf::from(format!("clang-{major}"));
            let unpacked = || locate(&cache_folder()?.join("debian/bin").join(&name));
            found.extend(locate(&name).or_else(unpacked));
        }
        found.extend(locate(Path::new("clang")));
        found
    }

    /// The lld of the same installation, or else one on `PATH`.
    pub fn linker(&self) -> Result<PathBuf> {
        let versioned = format!("ld.lld-{}", self.major);
        let clang = self.clang.canonicalize()?;
        let places = [
            clang.with_file_name(&versioned),
            clang.with_file_name("ld.lld"),
            versioned.into(),
            "ld.lld".into(),
        ];
        let linker = places.iter().find_map(|place| locate(place));
        linker.with_context(|| format!("found no ld.lld: install lld-{}", self.major))
    }

    /// A command that runs the compiler in `folder`.
    pub(crate) fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.clang);
        // After a crash, symbolizing the stack trace would take longer than the compilation.
        command.current_dir(folder).env("LLVM_DISABLE_SYMBOLIZATION", "1");
        command
    }
}

/// The version in what `clang --version` prints.
fn version_in(banner: &str) -> Option<&str> {
    let (_, rest) = banner.split_once("clang version ")?;
    rest.split(|c: char| !c.is_ascii_digit() && c != '.').next()
}

/// What a compiler prints for an option such as `--version`.
pub fn query(compiler: &Path, option: &str) -> Result<String> {
    let mut command = Command::new(compiler);
    command.arg(option);
    process::run(command, Limits::of_time(Duration::from_secs(60)))
        .with_context(|| format!("{} {option}", compiler.display()))
}

/// One argument that is `prefix` followed by a path, which need not be UTF-8.
pub fn joined(prefix: &str, path: &Path) -> OsString {
    [prefix.as_ref(), path.as_os_str()].into_iter().collect()
}
