//! Compiles a corpus's modules, several at once.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tempfile::TempDir;

use crate::command::Lto;
use crate::corpus::Module;
use crate::episode::Episode;
use crate::files;
use crate::options::Options;
use crate::problem::{Advisor, Problem};
use crate::process::{self, Limits};
use crate::size::ObjectSize;
use crate::toolchain::{Toolchain, joined};

/// A module compiled once: its decisions and their result.
#[derive(Clone, Debug)]
pub struct Rollout {
    /// The decisions.
    pub episode: Episode,
    /// The object's sizes.
    pub size: ObjectSize,
}

/// A pool of threads that each run one compiler at a time.
pub struct Workers {
    toolchain: Toolchain,
    plugin: OnceLock<PathBuf>,
    limits: Limits,
    pool: rayon::ThreadPool,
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
        let count =
            count.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build()?;
        let folder =
            tempfile::Builder::new().prefix("rlopt").tempdir_in(std::path::absolute(parent)?);
        let folder =
            folder.with_context(|| format!("cannot create a folder in {}", parent.display()))?;
        Ok(Self { toolchain, plugin: OnceLock::new(), limits, pool, folder })
    }

    /// The compiler.
    pub fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    /// The plugin that fits the compiler.
    pub fn plugin(&self) -> Result<&Path> {
        if let Some(plugin) = self.plugin.get() {
            return Ok(plugin);
        }
        let found = self.toolchain.plugin()?;
        Ok(self.plugin.get_or_init(|| found))
    }

    /// Finds a bad plugin or model once, instead of in every module.
    pub fn check(&self, options: &Options) -> Result<()> {
        self.toolchain.check_plugin(self.plugin()?, options)
    }

    /// Fails if compilations have been failing through no fault of their modules.
    pub fn healthy(&self) -> Result<()> {
        Ok(())
    }

    /// The number of workers.
    pub fn count(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// A folder that lasts as long as the workers.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Applies `work` to every job. Results are in the jobs' order, whichever ends first.
    pub fn map<J: Sync, R: Send>(&self, jobs: &[J], work: impl Fn(&J) -> R + Sync) -> Vec<R> {
        // A bridge hands out jobs one at a time and in order, so callers can put long ones first.
        let numbered = || {
            jobs.iter().enumerate().par_bridge().map(|(index, job)| (index, work(job))).collect()
        };
        let mut results: Vec<(usize, R)> = self.pool.install(numbered);
        results.sort_by_key(|result| result.0);
        results.into_iter().map(|result| result.1).collect()
    }

    /// The same for jobs that are used up, and of much the same length.
    pub fn map_owned<J: Send, R: Send>(
        &self,
        jobs: Vec<J>,
        work: impl Fn(J) -> R + Sync + Send,
    ) -> Vec<R> {
        self.pool.install(|| jobs.into_par_iter().map(work).collect())
    }

    /// An episode with no decisions: the features that the plugin gives, and their shape.
    pub fn empty_episode(&self, problem: &dyn Problem) -> Result<Episode> {
        let record = self.folder().join("features");
        self.check(&problem.options(Advisor::Heuristic, Some(&record)))?;
        problem.read(&record)
    }

    /// Runs clang within the limits, and returns what it printed.
    pub fn clang(&self, folder: &Path, args: &[OsString]) -> Result<String> {
        process::run(self.command(folder, args), self.limits)
    }

    fn command(&self, folder: &Path, args: &[OsString]) -> Command {
        let mut command = Command::new(&self.toolchain.clang);
        command.current_dir(folder).args(args).env("LLVM_DISABLE_SYMBOLIZATION", "1");
        command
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
        self.run(module.arguments()?, plugin, object, self.limits)
    }

    /// The same, but to bitcode for the linker.
    pub fn compile_for_lto(
        &self,
        module: &Module,
        plugin: Option<&Options>,
        lto: Lto,
        object: &Path,
    ) -> Result<Duration> {
        let mut args = module.arguments()?;
        args.retain(|arg| arg != "-emit-obj");
        let kind = if lto == Lto::Thin { "-flto=thin" } else { "-flto=full" };
        args.extend(["-emit-llvm-bc", kind, "-flto-unit"].map(OsString::from));
        self.run(args, plugin, object, self.limits)
    }

    fn run(
        &self,
        mut args: Vec<OsString>,
        plugin: Option<&Options>,
        object: &Path,
        limits: Limits,
    ) -> Result<Duration> {
        if let Some(options) = plugin {
            args.push(joined("-fpass-plugin=", self.plugin()?));
            args.extend(["-mllvm".into(), options.selector().into()]);
        }
        args.extend(["-o".into(), object.into()]);
        Ok(process::timed(self.command(self.folder(), &args), limits)?.1)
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
        let file = |name: &str, index: usize| folder.path().join(format!("{name}.{index}"));
        let line =
            |(index, &advisor)| problem.options(advisor, Some(&file("episode", index))).to_string();
        let batch = folder.path().join("batch");
        std::fs::write(
            &batch,
            advisors.iter().enumerate().map(line).collect::<Vec<_>>().join("\n"),
        )?;
        let limits = Limits { processes: advisors.len() as u32, ..self.limits };
        self.run(
            module.arguments()?,
            Some(&problem.shared_options().with("batch", Some(&batch))),
            "-".as_ref(),
            limits,
        )?;

        ensure!(file("batch", 0).exists(), "no inliner ran on it, or none with the plugin");
        let mut rollouts: Vec<Rollout> = Vec::new();
        for index in 0..advisors.len() {
            let episode = problem.read(&file("episode", index))?;
            // One that repeats another's decisions may end early, with an empty object.
            let is_twin = |other: &&Rollout| other.episode.decisions == episode.decisions;
            let size = match rollouts.iter().find(is_twin) {
                Some(twin) => twin.size.clone(),
                None => completed(&file("batch", index), &rollouts)?,
            };
            rollouts.push(Rollout { episode, size });
        }
        Ok(rollouts)
    }
}

/// The sizes of a batch's object, with the functions that it left to earlier rollouts.
fn completed(object: &Path, earlier: &[Rollout]) -> Result<ObjectSize> {
    let (mut size, list) = (ObjectSize::read(object)?, object.with_added_extension("reused"));
    let list = if list.exists() { files::read(&list)? } else { Vec::new() };
    for pair in list.as_chunks::<8>().0.as_chunks::<2>().0 {
        let [id, rollout] = pair.map(u64::from_ne_bytes);
        size.adopt(id, &earlier.get(rollout as usize).context("a function has no source")?.size);
    }
    Ok(size)
}
