//! Where compilations run.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rlopt_toolchain::compilation::Compilation;
use rlopt_toolchain::runner::Runner;

/// Something that runs compilations: this machine, or a [cluster](crate::cluster::Cluster).
pub trait Executor: Send + Sync {
    /// Returns once the compilation's outputs are in their places, with the CPU time that it took.
    fn run(&self, compilation: Compilation) -> Result<Duration>;

    /// How many compilations should be under way at once. The number may change.
    fn slots(&self) -> usize;

    /// Fails once compilations fail through no fault of their modules.
    fn check_health(&self) -> Result<()>;
}

/// This machine's cores.
pub(crate) struct Local {
    pub runner: Arc<Runner>,
    pub slots: usize,
}

impl Executor for Local {
    fn run(&self, compilation: Compilation) -> Result<Duration> {
        self.runner.compile(&compilation, self.runner.folder())
    }

    fn slots(&self) -> usize {
        self.slots
    }

    fn check_health(&self) -> Result<()> {
        Ok(())
    }
}
