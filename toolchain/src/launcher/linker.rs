//! Finds out whether the linker that clang will run can load a plugin.
//!
//! Only some of lld's flavours can, and only if lld was built to. Its release need not be clang's.
//! So the answer comes from linking a sample in the same way.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use rlopt_support::machine;
use rlopt_support::process::{self, Limits};

use super::memo::{Answer, Memo};
use crate::compiler::{self, Toolchain};
use crate::plugin::protocol::common;
use crate::plugin::{self, Flags, Options};
use crate::sample::Samples;

const NO_LIBRARY: &str = "/dev/null";
/// A plugin that runs proves it by writing the sample's key into this file.
const KEY_FILE: &str = "key";

/// The linker that a clang runs when it is given some arguments.
pub struct Linker {
    clang: PathBuf,
    choice: Vec<String>,
    program: PathBuf,
}

impl Linker {
    /// Asks clang. `choice` holds the arguments that matter, such as `-fuse-ld=lld`.
    pub fn of(clang: &Path, choice: Vec<String>) -> Result<Self> {
        let mut command = Command::new(clang);
        command.args(&choice).args(["-###", "-nostdlib", "/dev/null"]);
        let printed = process::run(command, Limits::default())?;
        let job = printed.lines().rfind(|line| line.starts_with(" \"")).and_then(shlex::split);
        let program =
            job.and_then(|job| job.into_iter().next()).context("clang names no linker")?;
        Ok(Self { clang: clang.into(), choice, program: program.into() })
    }

    /// A plugin that this linker has been seen to run, or why there is none.
    pub fn plugin(&self, wanted: Answer) -> Result<PathBuf> {
        let memo = Memo::of(&format!("linker {:?}", self.choice), &[&self.clang, &self.program]);
        let still_holds =
            |found: &Result<PathBuf, String>| found.as_ref().map_or(true, |it| it.exists());
        let find_out = || match self.find_plugin() {
            Err(error) if machine::is_at_fault(&error) => Err(error),
            found => Ok(found.map_err(|cause| format!("{cause:#}"))),
        };
        memo.get(wanted, still_holds, find_out)?.map_err(|cause| anyhow!(cause))
    }

    /// Its version and the first number of that, if it is lld.
    pub fn version(&self) -> Result<(String, u32)> {
        let banner = compiler::query(&self.program, "--version").unwrap_or_default();
        let (version, major) = compiler::version_after(&banner, "LLD ")
            .with_context(|| format!("{} is not lld: add -fuse-ld=lld", self.program.display()))?;
        Ok((version.into(), major))
    }

    fn find_plugin(&self) -> Result<PathBuf> {
        let name = self.program.display();
        let (_, major) = self.version()?;
        let clang = Toolchain::identify(&self.clang)?;
        let samples = Samples::new()?;
        // A linker that loads plugins complains of one that is no library. Others do not know the
        // option, and then no plugin need be built for them.
        let answer = self.link(&samples, NO_LIBRARY.as_ref()).unwrap_or_else(|it| it.to_string());
        ensure!(
            answer.contains(NO_LIBRARY) && !answer.contains("unknown"),
            "{name} loads no plugins for this target"
        );

        let try_loading = |plugin: &Path| {
            // Some releases only warn if a plugin does not load.
            let messages = self.link(&samples, plugin)?;
            ensure!(samples.path(KEY_FILE).exists(), "the plugin did not run: {}", messages.trim());
            Ok(())
        };
        plugin::find_for_host(major, Some(&clang), try_loading)
            .with_context(|| format!("{name} is lld {major}"))
    }

    /// Links the sample with a plugin, and returns the linker's messages.
    fn link(&self, samples: &Samples, plugin: &Path) -> Result<String> {
        let options = Options::default().with(common::KEY, samples.path(KEY_FILE));
        let mut command = Command::new(&self.clang);
        command.args(&self.choice).args(samples.for_link("-flto"));
        command.args(Flags::new(plugin, options, false)?.link());
        process::run(command, Limits::default())
    }
}
