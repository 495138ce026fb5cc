//! Where processes run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rlopt_toolchain::compilation::Compilation;
use rlopt_toolchain::plugin::protocol::Access;
use rlopt_toolchain::runner::Runner;
use serde::{Deserialize, Serialize};

use crate::host::Invocation;

/// One process, described well enough to run on another machine.
#[derive(Serialize, Deserialize)]
pub enum Process {
    /// A compilation. Its time is CPU time.
    Clang(Compilation),
    /// A run of the user's host. Its time is that of the clock.
    Host(Invocation),
}

impl Process {
    /// Runs it on this machine, where relative paths start at `folder`. Returns its time.
    pub(crate) fn run(&self, runner: Option<&Runner>, folder: &Path) -> Result<Duration> {
        match self {
            Self::Clang(it) => runner.context("there is no compiler")?.compile(it, folder),
            Self::Host(it) => it.run(folder),
        }
    }

    /// Replaces the path of every file that must travel with it.
    pub(crate) fn relocate(&mut self, new_path: &mut dyn FnMut(Access, &Path) -> PathBuf) {
        match self {
            Self::Clang(it) => it.relocate(new_path),
            Self::Host(it) => it.relocate(new_path),
        }
    }

    /// Every file that it may write, in an order that does not depend on their paths.
    pub(crate) fn outputs(&self) -> Vec<PathBuf> {
        match self {
            Self::Clang(it) => it.outputs(),
            Self::Host(it) => vec![it.log().into()],
        }
    }
}

/// Something that runs processes: this machine, or a [cluster](crate::cluster::Cluster).
pub trait Executor: Send + Sync {
    /// Returns once the process's outputs are in their places, with the time that it took.
    fn run(&self, process: Process) -> Result<Duration>;

    /// How many processes should be under way at once. The number may change.
    fn slots(&self) -> usize;

    /// Fails once processes fail through no fault of their modules.
    fn check_health(&self) -> Result<()>;
}

/// This machine's cores.
pub(crate) struct Local {
    /// A host needs none.
    pub runner: Option<Arc<Runner>>,
    pub slots: usize,
}

impl Executor for Local {
    fn run(&self, process: Process) -> Result<Duration> {
        let runner = self.runner.as_deref();
        process.run(runner, runner.map_or(Path::new(""), Runner::folder))
    }

    fn slots(&self) -> usize {
        self.slots
    }

    fn check_health(&self) -> Result<()> {
        Ok(())
    }
}
