//! The user's own host: any program that takes a module and a model, and writes a log.

mod check;
mod command;
mod episodes;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
pub use command::{Invocation, Template};
pub(crate) use episodes::read_episode;
use rlopt::Model;
use rlopt_export::policy::LOGITS;
use rlopt_support::interrupt::Temporary;
use rlopt_support::process::{self, Limits};
use rlopt_support::{files, fingerprint};
use rlopt_toolchain::model_file;
use rlopt_toolchain::size::ObjectSize;
use tempfile::TempDir;

use crate::episode::Rollout;
use crate::executor::Process;
use crate::objective::ReportedCost;
use crate::pool::Pool;
use crate::problem::Advisor;
use crate::problem::hosted::{HostProblem, RolloutConfig};
use crate::record::decision_log::Mistake;
use crate::workers::WorkerConfig;

/// A rollout that has failed after this time is not tried again.
const MAX_TIME_TO_RETRY: Duration = Duration::from_secs(5);

/// One input of a host.
#[derive(Clone)]
pub struct Module {
    /// Its path as the user would write it.
    pub name: String,
    path: PathBuf,
}

/// What a host needs to run, as far as it can be checked without running it.
pub struct Setup {
    /// The problem that it decides.
    pub problem: HostProblem,
    /// Its inputs, of which there is at least one.
    pub modules: Vec<Module>,
    rollouts: RolloutConfig,
    /// The absolute path of the problem's folder.
    folder: PathBuf,
}

impl Setup {
    /// Finds the problem's program and its modules. If there are `other_modules`, they take the place
    /// of those.
    pub fn new(problem: HostProblem, other_modules: &[PathBuf]) -> Result<Self> {
        let file = problem.path.display().to_string();
        let rollouts = problem.rollouts.clone();
        let rollouts =
            rollouts.with_context(|| format!("{file} has no [rollout] to run a host"))?;
        let folder = std::path::absolute(files::folder_of(&problem.path))?;
        let program = rollouts.command.program(&folder);
        ensure!(
            process::locate(&program).is_some(),
            "{file}: cannot run {}: there is no such program, or it is not executable",
            program.display()
        );

        let mut modules = Vec::new();
        for path in other_modules {
            ensure!(path.exists(), "there is no module {}", path.display());
            modules.push(Module {
                name: path.display().to_string(),
                path: std::path::absolute(path)?,
            });
        }
        if modules.is_empty() {
            for path in matching(&rollouts.modules, &folder).context(file)? {
                let name = path.strip_prefix(&folder).unwrap_or(&path).display().to_string();
                modules.push(Module { name, path });
            }
        }
        Ok(Self { problem, modules, rollouts, folder })
    }

    /// A hash of the features, the actions, and the modules' names and sizes. It stays the same if the
    /// folder is moved, or if the command is mended.
    pub fn fingerprint(&self) -> Result<u64> {
        let mut listing = self.problem.signature();
        for Module { name, path } in &self.modules {
            let metadata = path.metadata().with_context(|| path.display().to_string())?;
            listing += &format!("\n{} {name}", if metadata.is_file() { metadata.len() } else { 0 });
        }
        Ok(fingerprint(listing.as_bytes()))
    }

    /// What its rollouts are judged by.
    pub fn objective(&self) -> ReportedCost {
        ReportedCost { is_noisy: self.rollouts.is_noisy }
    }

    /// Finds out whether a model suits the problem, before every module fails on it.
    pub fn check_model(&self, path: &Path) -> Result<()> {
        let (bytes, problem) = (model_file::read(path)?, &self.problem);
        let check = || {
            let (model, file) = (Model::load(&bytes)?, problem.path.display());
            for input in model.inputs() {
                let name = input.name();
                ensure!(
                    problem.features.iter().any(|it| it == name),
                    "{file} has no feature `{name}`"
                );
                ensure!(input.elements() == 1, "its input `{name}` is not a single value");
            }
            let logits = model.output(LOGITS).ok().context("it has no output `logits`")?.elements();
            let actions = problem.describe_actions();
            ensure!(
                logits == problem.logits(),
                "it gives {logits} logits, but {file} has {actions}"
            );
            Ok(())
        };
        check().with_context(|| path.display().to_string())
    }
}

/// The paths that match any of the patterns, each of which must match some.
fn matching(patterns: &[String], folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let folder = glob::Pattern::escape(folder.to_str().context("its path is not UTF-8")?);
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut all = BTreeSet::new();
    for pattern in patterns {
        let whole = Path::new(&folder).join(pattern);
        let paths = glob::glob_with(&whole.to_string_lossy(), options);
        let paths = paths.with_context(|| format!("modules: {pattern:?}"))?;
        let paths: Vec<PathBuf> = paths.collect::<Result<_, _>>()?;
        ensure!(!paths.is_empty(), "modules: nothing matches {pattern:?}, relative to this file");
        all.extend(paths);
    }
    Ok(all)
}

/// The time after which a rollout counts as hung, if another of its module has taken `longest`.
/// `--timeout` must allow for the largest module, so with that alone one hang could spend a budget.
pub fn hang_timeout(longest: Duration) -> Duration {
    20 * longest + Duration::from_secs(2)
}

/// Makes a rollout that no other can stand in for, and so tries it up to three times. It does not
/// repeat a mistake in the log, or a failure that has taken long.
pub fn with_retries(rollout: impl Fn() -> Result<Rollout>) -> Result<Rollout> {
    let started = Instant::now();
    let retry = |error: anyhow::Error| {
        if error.is::<Mistake>() || started.elapsed() > MAX_TIME_TO_RETRY {
            Err(error)
        } else {
            rollout()
        }
    };
    rollout().or_else(retry).or_else(retry)
}

/// A host, and the workers that run it.
pub struct Host {
    /// Its problem and its modules.
    pub setup: Setup,
    /// Its workers.
    pub pool: Pool,
    limits: Limits,
}

impl Host {
    /// Starts workers that keep their files in a new folder under `parent`. They need no clang.
    pub fn start(setup: Setup, config: &WorkerConfig, parent: &Path) -> Result<Self> {
        ensure!(config.clang.is_none(), "--clang has no effect on a host of your own");
        let pool = Pool::start(config, None, Temporary::folder_in(parent)?)?;
        Ok(Self { setup, pool, limits: config.limits })
    }

    /// Lowers the time that a rollout may take.
    pub fn limit_time(&mut self, time: Duration) {
        self.limits.time = self.limits.time.min(time);
    }

    /// Runs the host on a module under an advisor, and reads its log.
    pub fn rollout(&self, module: usize, advisor: Advisor) -> Result<Rollout> {
        Ok(self.timed_rollout(module, advisor, Duration::MAX)?.0)
    }

    /// The same within a time, if that is less than the workers' limit. It also returns the time that
    /// the host took.
    pub fn timed_rollout(
        &self,
        module: usize,
        advisor: Advisor,
        time: Duration,
    ) -> Result<(Rollout, Duration)> {
        let (model, seed) = match advisor {
            Advisor::Heuristic => (None, None),
            Advisor::Greedy(model) => (Some(model), None),
            // A seed fits an `int`, and a double, however the host reads it.
            Advisor::Sampling(model, seed) => (Some(model), Some(seed as u32 >> 1)),
            other => bail!("a host cannot be told of {other:?}"),
        };
        let Setup { problem, modules, rollouts, folder } = &self.setup;
        let files = TempDir::new_in(self.pool.folder())?;
        let log = files.path().join("log.jsonl");
        let time = self.pool.run(Process::Host(Invocation {
            command: rollouts.command.clone(),
            folder: folder.into(),
            module: modules[module].path.clone().into(),
            model: model.map(std::path::absolute).transpose()?.map(Into::into),
            log: log.clone().into(),
            seed,
            limits: Limits { time: self.limits.time.min(time), ..self.limits },
        }))?;

        let episode = read_episode(problem, &log, model)?;
        Ok((Rollout { episode, size: ObjectSize::default() }, time))
    }
}
