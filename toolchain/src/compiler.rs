//! Finds a clang, its headers and its linker.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rlopt_support::files::{self, cache_folder};
use rlopt_support::process::{self, Limits, locate};

/// The LLVM release that is used by default.
pub const LLVM_MAJOR: u32 = 22;
/// The LLVM releases that the plugin can be built for.
pub const PLUGIN_MAJORS: RangeInclusive<u32> = 18..=LLVM_MAJOR;

/// The names under which a clang is looked for, the preferred one first.
const CLANG_NAMES: [&str; 6] =
    ["clang-22", "clang-19", "clang", "clang-21", "clang-20", "clang-18"];

/// An installed clang.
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
    /// Checks that the plugin can be built for the given compiler. Without one, takes the first of
    /// [`Self::candidates`] that it can be built for.
    pub fn find(given: Option<&Path>) -> Result<Self> {
        if let Some(given) = given {
            let toolchain = Self::identify(given)?;
            return toolchain.check_release().map(|()| toolchain);
        }
        let mut first_error = None;
        for candidate in Self::candidates() {
            match Self::find(Some(&candidate)) {
                Ok(toolchain) => return Ok(toolchain),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.with_context(|| {
            format!("found no clang: install clang-{LLVM_MAJOR}, or pass --clang")
        })?)
    }

    /// The clang that a build's compiler belongs to, if that is a clang which can load the plugin.
    pub fn of_build(compiler: &Path) -> Option<Self> {
        let own = Self::find(Some(compiler)).ok()?;
        // The build may run it as `clang++`, or under the name of a target.
        let usual = Self::of_major(own.major).filter(|usual| usual.version == own.version);
        let is_same = |other: &Self| other.headers().ok() == own.headers().ok();
        let plain =
            || Self::find(Some(&own.clang.canonicalize().ok()?.with_file_name("clang"))).ok();
        Some(usual.filter(is_same).or_else(|| plain().filter(is_same)).unwrap_or(own))
    }

    /// Whether a compiler is a clang of the same version.
    pub fn has_version_of(&self, compiler: &Path) -> bool {
        Self::identify(compiler).is_ok_and(|other| other.version == self.version)
    }

    /// Asks a clang of any release for its version.
    pub fn identify(program: &Path) -> Result<Self> {
        let clang = locate(program)
            .with_context(|| format!("there is no compiler {}", program.display()))?;
        let banner = query(&clang, "--version")?;
        let (version, major) = version_after(&banner, "clang version ")
            .with_context(|| format!("{} is not clang, which rlopt needs", clang.display()))?;
        Ok(Self { version: version.into(), major, clang })
    }

    /// Fails unless the plugin can be built for its release.
    pub(crate) fn check_release(&self) -> Result<()> {
        ensure!(
            PLUGIN_MAJORS.contains(&self.major),
            "{} is clang {}, and the plugin needs clang {} to {}{}",
            self.clang.display(),
            self.version,
            PLUGIN_MAJORS.start(),
            PLUGIN_MAJORS.end(),
            if self.major > LLVM_MAJOR { "; `rlopt wrap` works without it" } else { "" }
        );
        Ok(())
    }

    /// The compilers that are on `PATH` or where set-up unpacks them, the preferred one first.
    pub fn candidates() -> Vec<PathBuf> {
        CLANG_NAMES.into_iter().filter_map(locate_clang).collect()
    }

    /// The installed clang of this release, if there is one.
    pub(crate) fn of_major(major: u32) -> Option<Self> {
        let names = [&format!("clang-{major}"), "clang"];
        let mut found =
            names.into_iter().filter_map(|name| Self::identify(&locate_clang(name)?).ok());
        found.find(|toolchain| toolchain.major == major)
    }

    /// The folder in which the headers of its own LLVM are, if they are installed.
    pub(crate) fn headers(&self) -> Result<PathBuf> {
        // The resource folder is PREFIX/lib/clang/MAJOR.
        let resources = query(&self.clang, "-print-resource-dir")?;
        Ok(files::normalize(&Path::new(resources.trim_end()).join("../../../include")))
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

fn locate_clang(name: &str) -> Option<PathBuf> {
    locate(name.as_ref()).or_else(|| locate(&cache_folder()?.join("debian/bin").join(name)))
}

/// The version that follows `label` in what a program says of itself, and its first number.
pub(crate) fn version_after<'a>(banner: &'a str, label: &str) -> Option<(&'a str, u32)> {
    let (_, rest) = banner.split_once(label)?;
    let version = rest.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    Some((version, version.split('.').next()?.parse().ok()?))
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
