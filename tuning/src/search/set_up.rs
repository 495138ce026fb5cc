//! The set-up of a search, which compiles every module with the policy and without, and
//! counts against the budget.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rlopt_rollout::workers::Workers;
use rlopt_support::progress::Progress;

use super::Request;

/// A search has no result until it is set up, so set-up may pass the budget by this much.
const GRACE: Duration = Duration::from_secs(10);

pub struct SetUp {
    pub progress: Progress,
    started: Instant,
    budget: Duration,
    grace: Duration,
    /// The number of compilations that it needs, and the number that have been started.
    needed: usize,
    done: AtomicUsize,
}

impl SetUp {
    pub fn new(needed: usize, request: &Request) -> Self {
        let Request { started, budget, set_up_may_overrun, .. } = *request;
        let grace = if set_up_may_overrun { Duration::MAX } else { GRACE };
        let progress = Progress::new("Compiling", needed);
        Self { progress, started, budget, grace, needed, done: AtomicUsize::new(0) }
    }

    /// Compiles every module, as [`Workers::map`] does. It fails if the time runs out first.
    pub fn compile<M: Sync, R: Send>(
        &self,
        workers: &Workers,
        modules: &[M],
        compile: impl Fn(&M) -> Result<R> + Sync,
    ) -> Result<Vec<Result<R>>> {
        let results = workers.map(modules, |module| {
            if self.started.elapsed().saturating_sub(self.budget) > self.grace {
                return Ok(None);
            }
            self.done.fetch_add(1, Ordering::Relaxed);
            self.progress.step();
            compile(module).map(Some)
        })?;
        match results.into_iter().map(Result::transpose).collect() {
            Some(results) => Ok(results),
            None => bail!(
                "--budget was spent after {} of the {} compilations that come before the search; pass a larger one",
                self.done.load(Ordering::Relaxed),
                self.needed
            ),
        }
    }

    /// Tells the user if no time is left for the search.
    pub fn finish(self) {
        let spent = self.started.elapsed();
        if spent >= self.budget {
            self.progress.note(format!(
                "note: set-up took {spent:.1?}, which leaves nothing of --budget for the search"
            ));
        }
    }
}
