//! Finds out what kind of build a folder has, and gets its commands.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rlopt_support::files;
use rlopt_support::interrupt::Temporary;
use rlopt_support::process::{self, Limits};
use rlopt_support::progress::note;
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::extract::Database;
use serde::Serialize;

const CARGO_TIME_LIMIT: Duration = Duration::from_secs(6 * 3600);

/// The tool that runs a build.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum BuildSystem {
    CMake,
    Meson,
    Cargo,
    /// Make, or any other that a capture or a `compile_commands.json` has come from.
    Make,
}

/// A user's build.
pub struct Project {
    pub(super) system: BuildSystem,
    pub(super) database: Database,
    /// The folder of its top `CMakeLists.txt` or `meson.build`.
    pub(super) source_folder: Option<PathBuf>,
    /// What follows `cargo build`.
    pub(super) cargo_arguments: Vec<OsString>,
    /// Where cargo has built it.
    _work: Option<Temporary>,
}

impl Project {
    /// Reads the build in a folder. A package of cargo is built for that, in a temporary folder and
    /// with these further arguments.
    pub fn open(path: &Path, cargo_arguments: &[OsString]) -> Result<Self> {
        ensure!(path.exists(), "there is no {}", path.display());
        // A database is often linked out of its build, for an editor to find.
        let database = if path.is_dir() { &path.join("compile_commands.json") } else { path };
        let database = database.canonicalize().ok();
        let folder = database.as_deref().map_or(path, files::folder_of);
        let has = |name: &str| folder.join(name).exists();
        let is_of_c =
            ["compile_commands.json", "build.ninja", "CMakeCache.txt"].into_iter().any(has);
        if let Some(package) = cargo_package(folder).filter(|_| !is_of_c) {
            return Self::build_with_cargo(&package, cargo_arguments);
        }
        ensure!(cargo_arguments.is_empty(), "{} is no package of cargo", path.display());

        let database = match Database::read(path) {
            Err(_) if !is_of_c && has("Makefile") => bail!(
                "Make does not tell its commands, so capture them first:\n    \
                make -B CC=\"rlopt wrap --capture $PWD/capture clang\" CXX=\"rlopt wrap --capture $PWD/capture clang++\"\n    \
                rlopt trial capture"
            ),
            Err(_) if !is_of_c && (has("CMakeLists.txt") || has("meson.build")) => {
                bail!(
                    "{} has a project's sources; name the folder that it is built in",
                    path.display()
                )
            }
            result => result?,
        };
        let (system, source_folder) = if has("CMakeCache.txt") {
            let cache = files::read(&folder.join("CMakeCache.txt"))?;
            let cache = String::from_utf8_lossy(&cache);
            let home =
                cache.lines().find_map(|it| it.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="));
            (BuildSystem::CMake, home.map(PathBuf::from))
        } else if has("meson-info/meson-info.json") {
            let info: serde_json::Value =
                files::read_json(&folder.join("meson-info/meson-info.json"))?;
            (BuildSystem::Meson, info["directories"]["source"].as_str().map(PathBuf::from))
        } else if database.compilers() == [None, None] {
            (BuildSystem::Cargo, None)
        } else {
            (BuildSystem::Make, None)
        };
        let cargo_arguments = vec!["--release".into()];
        Ok(Self { system, database, source_folder, cargo_arguments, _work: None })
    }

    /// The clang that the build uses, if it uses one that rlopt can.
    pub fn clang(&self) -> Option<PathBuf> {
        let compiler = self.database.compilers().into_iter().flatten().next()?;
        Some(Toolchain::of_build(&compiler)?.clang)
    }

    fn build_with_cargo(package: &Path, given: &[OsString]) -> Result<Self> {
        let names_profile = |arg: &OsString| {
            ["--release", "-r", "--profile"]
                .contains(&arg.to_string_lossy().split('=').next().unwrap_or(""))
        };
        let mut cargo_arguments = given.to_vec();
        if !given.iter().any(names_profile) {
            cargo_arguments.insert(0, "--release".into());
        }
        let work = Temporary::folder_in(&std::env::temp_dir())?;
        let [target, capture] = ["target", "capture"].map(|name| work.path().join(name));
        note(format!("Building {} with cargo, in a temporary folder", package.display()));
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.current_dir(package).arg("build").args(&cargo_arguments);
        cargo.env("CARGO_TARGET_DIR", &target).env("CARGO_BUILD_BUILD_DIR", &target);
        cargo.env("RUSTC_WRAPPER", std::env::current_exe()?).env("RLOPT_CAPTURE", &capture);
        process::run(cargo, Limits { memory: u64::MAX, ..Limits::of_time(CARGO_TIME_LIMIT) })
            .with_context(|| format!("cargo cannot build {}", package.display()))?;
        ensure!(capture.exists(), "this profile optimizes nothing; give it opt-level = \"z\"");
        let (system, database) = (BuildSystem::Cargo, Database::read(&capture)?);
        Ok(Self { system, database, source_folder: None, cargo_arguments, _work: Some(work) })
    }
}

/// The folder of the package that `folder` is, or that it is the `target` folder of or lies in.
fn cargo_package(folder: &Path) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok()?;
    let target = folder.ancestors().take(3).find(|it| it.join(".rustc_info.json").exists());
    let candidates = [Some(&*folder), target.and_then(Path::parent)].into_iter().flatten();
    candidates.map(Path::to_owned).find(|it| it.join("Cargo.toml").exists())
}
