//! Asks rustc what it is, and tells it to load a plugin.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rlopt_support::files;
use rlopt_support::process::{self, Limits};

use super::invocation::{CompilerKind, Invocation};
use super::memo::{Answer, Memo};
use super::rustc_arguments::Arguments;
use crate::plugin::Flags;
use crate::sample::Samples;

/// The variable that opens a stable rustc's unstable options, for all crates or for a list of them.
pub(super) const BOOTSTRAP: &str = "RUSTC_BOOTSTRAP";

/// An installed rustc.
pub struct Rustc {
    pub(super) program: PathBuf,
    pub(super) rustup_toolchain: Option<String>,
    /// All that `rustc -vV` prints.
    pub(super) banner: String,
    /// Its name and release, such as `rustc 1.95.0`.
    pub name: String,
    pub(super) host: String,
    pub(super) llvm_major: u32,
}

impl Rustc {
    /// Asks `program`, which may be rustup's proxy with a `+TOOLCHAIN`.
    pub fn query(program: &Path, rustup_toolchain: Option<&str>) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(rustup_toolchain).arg("-vV");
        let banner = process::run(command, Limits::default())
            .with_context(|| format!("{} -vV", program.display()))?;
        let parse = || {
            let field = |key| banner.lines().find_map(|line| line.strip_prefix(key));
            Some(Self {
                program: program.into(),
                rustup_toolchain: rustup_toolchain.map(Into::into),
                banner: banner.clone(),
                name: format!("rustc {}", field("release: ")?),
                host: field("host: ")?.into(),
                llvm_major: field("LLVM version: ")?.split('.').next()?.parse().ok()?,
            })
        };
        parse().with_context(|| format!("{} is not a rustc with LLVM", program.display()))
    }

    /// A command that runs it with these arguments.
    pub fn invocation(&self, args: Vec<PathBuf>) -> Invocation {
        let args = self.rustup_toolchain.iter().map(PathBuf::from).chain(args).collect();
        Invocation::direct(CompilerKind::Rustc, &self.program, args)
    }

    /// The command of an invocation, which now loads the plugin.
    ///
    /// The option for that is unstable. Opening it would also open unstable features to the crate,
    /// and build scripts that probe for those would then choose other code. An empty list of
    /// allowed features keeps them closed.
    pub fn with_plugin(&self, invocation: &Invocation, flags: &Flags) -> Result<Command> {
        let args = Arguments::read(invocation.arguments());
        let mut options = flags.rustc();
        if self.is_unstable_for(args.value("--crate-name=")) {
            return Ok(invocation.command(options));
        }
        options.push("-Zallow-features=".into());
        // Some releases also switch to the newer mangling of symbols, as coverage always does.
        if args.value("-Cinstrument-coverage").is_none() && self.has_legacy_symbols()? {
            options
                .extend(["-Zunstable-options", "-Csymbol-mangling-version=legacy"].map(Into::into));
        }
        let mut command = invocation.command(options);
        command.env(BOOTSTRAP, "1");
        Ok(command)
    }

    /// Whether it gives symbols their older names by default.
    fn has_legacy_symbols(&self) -> Result<bool> {
        let memo = Memo::of(&format!("symbols {}", self.banner), &[&self.program]);
        memo.get(
            Answer::Remembered,
            |_| true,
            || {
                let samples = Samples::new()?;
                let mut command = self.invocation(samples.for_rustc()).command(Vec::new());
                command.env(BOOTSTRAP, "-1");
                process::run(command, Limits::default())?;
                let object = files::read(&samples.path("output"))?;
                Ok(String::from_utf8_lossy(&object).contains("_ZN6sample"))
            },
        )
    }

    /// Whether this crate may use unstable options and features without rlopt.
    fn is_unstable_for(&self, crate_name: Option<&str>) -> bool {
        let bootstrap = std::env::var(BOOTSTRAP).unwrap_or_default();
        let is_nightly = self.name.contains("-nightly") || self.name.contains("-dev");
        let is_listed = bootstrap.split(',').any(|name| Some(name) == crate_name);
        bootstrap == "1" || is_listed || (is_nightly && bootstrap != "-1")
    }
}
