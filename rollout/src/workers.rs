//! Compiles a corpus's modules, several at once.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rlopt_support::interrupt::Temporary;
use rlopt_support::process::Limits;
use rlopt_support::{files, machine};
use rlopt_toolchain::command_line::Lto;
use rlopt_toolchain::compilation::Compilation;
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::corpus::Module;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::common::{self, ReusedFunction};
use rlopt_toolchain::runner::Runner;
use rlopt_toolchain::size::ObjectSize;
use tempfile::TempDir;

use crate::episode::{Episode, Rollout};
use crate::executor::Process;
use crate::pool::Pool;
use crate::problem::{Advisor, Problem};
use crate::registry;

/// Which compiler to run, where, and under what limits.
pub struct WorkerConfig {
    /// The compiler. Without one, an installed one is looked for.
    pub clang: Option<PathBuf>,
    /// What one compilation may use.
    pub limits: Limits,
    /// The number of compilations at once on this machine.
    pub jobs: usize,
    /// The address of a Dask scheduler that compiles instead. Links stay on this machine.
    pub cluster: Option<String>,
}

/// A pool that runs clang with the plugin.
pub struct Workers {
    pool: Pool,
    runner: Arc<Runner>,
}

impl Deref for Workers {
    type Target = Pool;

    fn deref(&self) -> &Pool {
        &self.pool
    }
}

impl Workers {
    /// Starts workers that keep their files in a new folder under `parent`.
    pub fn start(config: &WorkerConfig, parent: &Path) -> Result<Self> {
        let toolchain = Toolchain::find(config.clang.as_deref())?;
        let runner = Arc::new(Runner::new(toolchain, config.limits, parent)?);
        let folder = Temporary::new(runner.folder());
        // Finding the plugin may mean building it, which had better happen once and first.
        runner.plugin()?;
        Ok(Self { pool: Pool::start(config, Some(runner.clone()), folder)?, runner })
    }

    /// The toolchain on this machine, for links and checks.
    pub fn runner(&self) -> &Runner {
        &self.runner
    }

    /// Compiles a module to `object`: with the plugin and these options, or else as stock clang.
    /// Returns the CPU time that it took.
    pub fn compile(
        &self,
        module: &Module,
        plugin: Option<&Options>,
        object: &Path,
    ) -> Result<Duration> {
        self.run(Process::Clang(Compilation::new(module, plugin, object, self.runner.limits())?))
    }

    /// Compiles a module as [`Self::compile`] does, but to bitcode for the linker.
    pub fn compile_for_lto(
        &self,
        module: &Module,
        plugin: Option<&Options>,
        lto: Lto,
        object: &Path,
    ) -> Result<Duration> {
        let compilation = Compilation::new(module, plugin, object, self.runner.limits())?;
        self.run(Process::Clang(compilation.for_lto(lto)))
    }

    /// Finds out whether the plugin can use an advisor, before every module fails on it.
    pub fn check(&self, problem: &dyn Problem, advisor: Advisor) -> Result<()> {
        self.runner.check(&registry::options_for_only(problem, advisor))
    }

    /// An episode with no decisions. It tells which features the plugin gives for a problem.
    pub fn empty_episode(&self, problem: &dyn Problem) -> Result<Episode> {
        let record = self.folder().join("features");
        let options = rollout_options(problem, Advisor::Heuristic, &record);
        machine::retry(|| self.runner.check(&options))?;
        problem.read_episode(&record)
    }

    /// Compiles a module under an advisor, and records the episode.
    pub fn rollout(
        &self,
        problem: &dyn Problem,
        module: &Module,
        advisor: Advisor,
    ) -> Result<Rollout> {
        let folder = TempDir::new_in(self.folder())?;
        let (record, object) = (folder.path().join("episode"), folder.path().join("object"));
        self.compile(module, Some(&rollout_options(problem, advisor, &record)), &object)?;
        // At -O0 the passes that would ask do not run, and nothing is recorded.
        let episode =
            if record.exists() { problem.read_episode(&record)? } else { Episode::default() };
        Ok(Rollout::new(episode, ObjectSize::read(&object)?))
    }

    /// Makes one rollout for each entry of `options_by_rollout`. An entry is what
    /// [`Problem::options`] gives for that rollout's advisor.
    ///
    /// They form a batch: the compiler starts once, and forks at the first decision. Code is
    /// generated only for functions that no earlier rollout had alike, so a module's total may be
    /// off by the padding between them.
    pub fn rollouts(
        &self,
        problem: &dyn Problem,
        module: &Module,
        options_by_rollout: Vec<Options>,
    ) -> Result<Vec<Rollout>> {
        self.rollouts_keeping(problem, module, options_by_rollout, None)
    }

    /// The same, which moves the first rollout's object to `first_object`. That one is complete.
    pub fn rollouts_keeping(
        &self,
        problem: &dyn Problem,
        module: &Module,
        options_by_rollout: Vec<Options>,
        first_object: Option<&Path>,
    ) -> Result<Vec<Rollout>> {
        self.batch(problem, module, registry::others_off(problem), options_by_rollout, first_object)
    }

    /// The same, in which `others` are the options for all other problems.
    pub fn batch(
        &self,
        problem: &dyn Problem,
        module: &Module,
        others: Options,
        options_by_rollout: Vec<Options>,
        first_object: Option<&Path>,
    ) -> Result<Vec<Rollout>> {
        let folder = TempDir::new_in(self.folder())?;
        let (mut records, mut lines) = (Vec::new(), Vec::new());
        for (index, options) in options_by_rollout.into_iter().enumerate() {
            records.push(folder.path().join(format!("episode.{index}")));
            lines.push(options.with(common::RECORD, &records[index]));
        }
        let shared = others.and(problem.recording_options());
        let object = folder.path().join("batch");
        let batch =
            Compilation::new(module, Some(&shared), &object, self.runner.limits())?.batched(lines);
        self.run(Process::Clang(batch.clone()))?;
        ensure!(
            batch.batch_object(0).exists(),
            "the compiler never ran the pass that makes these decisions"
        );

        let mut rollouts = Vec::new();
        for record in records {
            let episode = problem.read_episode(&record)?;
            let size = size_in_batch(&batch, &episode, &rollouts)?;
            rollouts.push(Rollout::new(episode, size));
        }
        if let Some(object) = first_object {
            std::fs::rename(batch.batch_object(0), object)?;
        }
        Ok(rollouts)
    }
}

/// The plugin's options for one rollout that is not part of a batch.
fn rollout_options(problem: &dyn Problem, advisor: Advisor, record: &Path) -> Options {
    let options = registry::options_for_only(problem, advisor);
    options.and(problem.recording_options()).with(common::RECORD, record)
}

/// The sizes of one rollout of a batch. `earlier` holds all rollouts before it, because its object
/// leaves out the functions that they have generated already.
fn size_in_batch(
    batch: &Compilation,
    episode: &Episode,
    earlier: &[Rollout],
) -> Result<ObjectSize> {
    let index = earlier.len();
    // A batch that forks for each function writes only one object, the heuristic's.
    if !batch.batch_object(index).exists() {
        return Ok(earlier[0].size.clone());
    }
    // A rollout that repeats an earlier one may have ended early, with an empty object.
    if let Some(same) = earlier.iter().find(|other| other.episode.has_same_effect(episode)) {
        return Ok(same.size.clone());
    }
    let mut size = ObjectSize::read(&batch.batch_object(index))?;
    let list = batch.reused_functions(index);
    let list = if list.exists() { files::read(&list)? } else { Vec::new() };
    for entry in list.chunks_exact(size_of::<ReusedFunction>()) {
        let ReusedFunction { symbol, rollout } = bytemuck::pod_read_unaligned(entry);
        let source = earlier.get(rollout as usize).context("a function has no source")?;
        size.add_function_of(&source.size, symbol);
    }
    Ok(size)
}
