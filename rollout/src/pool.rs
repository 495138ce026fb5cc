//! Runs jobs several at once, and tells their failures from those of the machine.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::ScopedJoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use rlopt_support::interrupt::Temporary;
use rlopt_support::machine;
use rlopt_support::process::Failure;
use rlopt_toolchain::runner::Runner;

use crate::cluster::Cluster;
use crate::executor::{Executor, Local, Process};
use crate::workers::WorkerConfig;

/// The most processes that are under way at once.
pub const MAX_JOBS: usize = 4096;
/// A disk that has no room for this many bytes counts as full.
const MIN_FREE_BYTES: usize = 256 << 10;

/// Threads that each wait for one process at a time, here or on a cluster.
pub struct Pool {
    executor: Box<dyn Executor>,
    folder: Temporary,
}

impl Pool {
    /// Starts a pool that keeps its files in `folder`. Without a runner, it cannot run clang.
    pub(crate) fn start(
        config: &WorkerConfig,
        runner: Option<Arc<Runner>>,
        folder: Temporary,
    ) -> Result<Self> {
        let clang = runner.as_ref().map_or("", |runner| &runner.toolchain().version);
        let executor: Box<dyn Executor> = match &config.cluster {
            Some(address) => Box::new(Cluster::connect(address, clang)?),
            None => Box::new(Local { runner, slots: config.jobs }),
        };
        Ok(Self { executor, folder })
    }

    /// Returns once the process's outputs are in their places, with the time that it took.
    pub(crate) fn run(&self, process: Process) -> Result<Duration> {
        self.executor.run(process)
    }

    /// A folder for temporary files, which lasts as long as the workers.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The number of workers. On a cluster it may change.
    pub fn count(&self) -> usize {
        self.executor.slots().min(MAX_JOBS)
    }

    /// Applies `work` to every job, and returns the results in the same order. Jobs also start in
    /// that order, so callers can put long ones first.
    ///
    /// An error among the results is the fault of its job. A job that fails through the fault of the
    /// machine is repeated. If the machine does not recover, or the cluster breaks down, the whole
    /// call fails, because the jobs' failures then say nothing about their modules.
    pub fn map<J: Sync, R: Send>(
        &self,
        jobs: &[J],
        work: impl Fn(&J) -> Result<R> + Sync,
    ) -> Result<Vec<Result<R>>> {
        let next = AtomicUsize::new(0);
        let (sender, finished) = mpsc::channel();
        let breakdown = OnceLock::new();
        let take_jobs = |sender: mpsc::Sender<(usize, Result<R>)>| {
            while breakdown.get().is_none() && self.executor.check_health().is_ok() {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(job) = jobs.get(index) else { break };
                match machine::retry(|| self.attempt(|| work(job))) {
                    Ok(result) => drop(sender.send((index, result))),
                    Err(error) => drop(breakdown.set(error)),
                }
            }
        };
        let mut results = Vec::new();
        std::thread::scope(|scope| {
            // A cluster may grow meanwhile, so threads are added for as long as jobs are waiting.
            let mut threads = Vec::new();
            while !threads.iter().any(ScopedJoinHandle::is_finished)
                && next.load(Ordering::Relaxed) < jobs.len()
            {
                for _ in threads.len()..self.count().min(jobs.len()) {
                    let sender = sender.clone();
                    threads.push(scope.spawn(|| take_jobs(sender)));
                }
                results.extend(finished.recv_timeout(Duration::from_millis(500)));
            }
        });
        self.executor.check_health()?;
        if let Some(error) = breakdown.into_inner() {
            return Err(error.context("this machine cannot work now; no module is at fault"));
        }
        results.extend(finished.try_iter());
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Runs one job. The inner error is the job's fault, and the outer one is the machine's.
    fn attempt<R>(&self, job: impl Fn() -> Result<R>) -> Result<Result<R>> {
        let mut result = job();
        // A compiler that is killed from outside, or meets a full disk, does not always say so.
        if let Err(error) = &result
            && let Some(Failure::Crashed { .. } | Failure::Exited { .. }) = error.downcast_ref()
            && !machine::is_at_fault(error)
        {
            result = job();
        }
        match result {
            Err(error) if self.executor.check_health().is_ok() => {
                if machine::is_at_fault(&error) {
                    return Err(error);
                }
                self.check_room()?;
                Ok(Err(error))
            }
            result => Ok(result),
        }
    }

    /// Fails if the disk is full, which would explain a damaged or a missing output.
    fn check_room(&self) -> Result<()> {
        tempfile::tempfile_in(self.folder())
            .and_then(|mut file| file.write_all(&vec![1; MIN_FREE_BYTES]))
            .with_context(|| format!("cannot write in {}", self.folder().display()))
    }
}
