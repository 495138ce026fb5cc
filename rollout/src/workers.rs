//! Compiles a corpus's modules, several at once.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tempfile::TempDir;

use crate::compilation::{Compilation, Executor, Local};
use crate::corpus::Module;
use crate::episode::Episode;
use crate::problem::{Advisor, Problem};
use crate::size::ObjectSize;
use rlopt_support::files;
use rlopt_support::process::{self, Limits};
use rlopt_toolchain::command::Lto;
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::plugin::Options;

/// The most compilations that are under way at once.
pub const MAX_JOBS: usize = 4096;

/// A module compiled once: its decisions and their result.
#[derive(Clone, Debug)]
pub struct Rollout {
    /// The decisions.
    pub episode: Episode,
    /// The object's sizes.
    pub size: ObjectSize,
}

/// Threads that each wait for one compilation at a time, here or on a cluster.
pub struct Workers {
    toolchain: Toolchain,
    limits: Limits,
    executor: Box<dyn Executor>,
    folder: TempDir,
}

impl Workers {
    /// `count` workers, or one for each core. They keep their files in a new folder under `parent`.
    pub fn new(
        toolchain: Toolchain,
        count: Option<usize>,
        limits: Limits,
        parent: &Path,
    ) -> Result<Self> {
        let slots =
            count.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let folder =
            tempfile::Builder::new().prefix("rlopt").tempdir_in(std::path::absolute(parent)?);
        let folder =
            folder.with_context(|| format!("cannot create a folder in {}", parent.display()))?;
        let local = Local { toolchain: toolchain.clone(), folder: folder.path().into(), slots };
        Ok(Self { toolchain, limits, executor: Box::new(local), folder })
    }

    /// The same workers, with their modules compiled elsewhere. Links stay here.
    pub fn on(self, executor: impl Executor + 'static) -> Self {
        Self { executor: Box::new(executor), ..self }
    }

    /// The compiler.
    pub fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    /// The plugin that fits the compiler.
    pub fn plugin(&self) -> Result<&Path> {
        self.toolchain.plugin()
    }

    /// Finds a bad plugin or model once, instead of in every module.
    pub fn check(&self, options: &Options) -> Result<()> {
        self.toolchain.check_plugin(self.plugin()?, options)
    }

    /// The number of workers, for now.
    pub fn count(&self) -> usize {
        self.executor.slots().min(MAX_JOBS)
    }

    /// A folder that lasts as long as the workers.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Applies `work` to every job. Jobs start in order, so callers can put long ones first, and
    /// results are in that order too. Fails if the jobs' own failures cannot be trusted.
    pub fn map<J: Sync, R: Send>(
        &self,
        jobs: &[J],
        work: impl Fn(&J) -> R + Sync,
    ) -> Result<Vec<R>> {
        let (next, (sender, finished)) = (AtomicUsize::new(0), mpsc::channel());
        let work_on = |sender: mpsc::Sender<(usize, R)>| {
            while self.executor.healthy().is_ok() {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(job) = jobs.get(index) else { break };
                let _ = sender.send((index, work(job)));
            }
        };
        let mut results = Vec::new();
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            // A cluster may grow meanwhile.
            while !threads.iter().any(std::thread::ScopedJoinHandle::is_finished)
                && next.load(Ordering::Relaxed) < jobs.len()
            {
                for _ in threads.len()..self.count().min(jobs.len()) {
                    let sender = sender.clone();
                    threads.push(scope.spawn(|| work_on(sender)));
                }
                results.extend(finished.recv_timeout(Duration::from_millis(500)));
            }
        });
        self.executor.healthy()?;
        results.extend(finished.try_iter());
        results.sort_by_key(|result| result.0);
        Ok(results.into_iter().map(|result| result.1).collect())
    }

    /// The same for jobs that compile nothing and are used up, on this machine's cores.
    pub fn map_owned<J: Send, R: Send>(
        &self,
        jobs: Vec<J>,
        work: impl Fn(J) -> R + Sync + Send,
    ) -> Vec<R> {
        jobs.into_par_iter().map(work).collect()
    }

    /// An episode with no decisions: the features that the plugin gives, and their shape.
    pub fn empty_episode(&self, problem: &dyn Problem) -> Result<Episode> {
        let record = self.folder().join("features");
        self.check(&problem.options(Advisor::Heuristic, Some(&record)))?;
        problem.read(&record)
    }

    /// Runs clang within the limits, and returns what it printed.
    pub fn clang(&self, folder: &Path, args: &[OsString]) -> Result<String> {
        let mut command = self.toolchain.command(folder);
        command.args(args);
        process::run(command, self.limits)
    }

    /// Runs a linker, which under LTO may compile every one of its modules.
    pub(crate) fn link(&self, command: Command, modules: usize) -> Result<()> {
        let time = self.limits.time.saturating_mul(modules.clamp(1, 1000) as u32);
        process::run(command, Limits { memory: u64::MAX, ..Limits::of_time(time) }).map(drop)
    }

    /// Compiles a module to `object`: with the plugin and these options, or as stock clang.
    /// Returns the CPU time that it took.
    pub fn compile(
        &self,
        module: &Module,
        plugin: Option<&Options>,
        object: &Path,
    ) -> Result<Duration> {
        self.executor.run(self.compilation(module, plugin, object)?)
    }

    /// The same, but to bitcode for the linker.
    pub fn compile_for_lto(
        &self,
        module: &Module,
        plugin: Option<&Options>,
        lto: Lto,
        object: &Path,
    ) -> Result<Duration> {
        let mut compilation = self.compilation(module, plugin, object)?;
        let args = &mut compilation.args;
        args.retain(|arg| arg != "-emit-obj");
        let kind = if lto == Lto::Thin { "-flto=thin" } else { "-flto=full" };
        args.splice(1..1, ["-emit-llvm-bc", kind, "-flto-unit"].map(OsString::from));
        self.executor.run(compilation)
    }

    fn compilation(
        &self,
        module: &Module,
        plugin: Option<&Options>,
        object: &Path,
    ) -> Result<Compilation> {
        Ok(Compilation {
            args: module.arguments()?,
            plugin: plugin.cloned(),
            batch: Vec::new(),
            object: object.into(),
            limits: self.limits,
        })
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
        self.compile(module, Some(&problem.options(advisor, Some(&record))), &object)?;
        // At -O0 there is no inliner to record.
        let episode = if record.exists() { problem.read(&record)? } else { Episode::default() };
        Ok(Rollout { episode, size: ObjectSize::read(&object)? })
    }

    /// The same for each advisor, from one start of the compiler, which forks at the first
    /// decision. Code is generated only for functions that no earlier rollout had alike, so a
    /// module's total may be off by the padding between them.
    pub fn rollouts(
        &self,
        problem: &dyn Problem,
        module: &Module,
        advisors: &[Advisor],
    ) -> Result<Vec<Rollout>> {
        let folder = TempDir::new_in(self.folder())?;
        let record = |index: usize| folder.path().join(format!("episode.{index}"));
        let options = |(index, &advisor)| problem.options(advisor, Some(&record(index)));
        let shared = problem.shared_options();
        let batch = Compilation {
            batch: advisors.iter().enumerate().map(options).collect(),
            ..self.compilation(module, Some(&shared), &folder.path().join("batch"))?
        };
        self.executor.run(batch.clone())?;

        ensure!(batch.of_batch(0)[0].exists(), "no inliner ran on it, or none with the plugin");
        let mut rollouts: Vec<Rollout> = Vec::new();
        for index in 0..advisors.len() {
            let episode = problem.read(&record(index))?;
            // One that repeats another's decisions may end early, with an empty object.
            let is_twin = |other: &&Rollout| other.episode.decisions == episode.decisions;
            // And a study has one object, the heuristic's.
            let shared = rollouts.first().filter(|_| !batch.of_batch(index)[0].exists());
            let size = match shared.or(rollouts.iter().find(is_twin)) {
                Some(twin) => twin.size.clone(),
                None => completed(batch.of_batch(index), &rollouts)?,
            };
            rollouts.push(Rollout { episode, size });
        }
        Ok(rollouts)
    }
}

/// The sizes of a batch's object, with the functions that it left to earlier rollouts.
fn completed([object, list]: [PathBuf; 2], earlier: &[Rollout]) -> Result<ObjectSize> {
    let mut size = ObjectSize::read(&object)?;
    let list = if list.exists() { files::read(&list)? } else { Vec::new() };
    for pair in list.as_chunks::<8>().0.as_chunks::<2>().0 {
        let [id, rollout] = pair.map(u64::from_ne_bytes);
        size.adopt(id, &earlier.get(rollout as usize).context("a function has no source")?.size);
    }
    Ok(size)
}
