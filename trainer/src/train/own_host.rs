//! The user's own host, as a run's compiler.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use rlopt_learn::environment::Actor;
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::host::{self, Host};
use rlopt_rollout::objective::{Linkage, Sharing};
use rlopt_rollout::pool::Pool;
use rlopt_rollout::problem::Advisor;
use rlopt_support::lock;
use rlopt_support::progress::Progress;
use rlopt_toolchain::corpus::Frontend;
use rlopt_tuning::evaluate::HostReport;

use super::compiler::{Compiler, InputSources, advisor};
use super::validation::MAX_MODULES;
use crate::budget::Budget;
use crate::policy_inputs::PolicyInputs;
use crate::run::{Identity, ModuleId, Survey};

/// A module is given up after this many failures in a row.
const MAX_FAILURES_IN_A_ROW: usize = 24;
/// The first failure of each kind is reported, up to this many. Others are only counted.
const MAX_WARNINGS: usize = 8;

/// The time that a rollout may take while nothing is known of its module. It leaves most of the budget
/// if the host hangs.
pub fn longest_rollout(budget: Budget) -> Duration {
    (budget.total / 4).max(Duration::from_secs(10))
}

/// How a module's rollouts have gone.
#[derive(Clone, Copy, Default)]
struct ModuleHistory {
    longest: Option<Duration>,
    failures_in_a_row: usize,
}

#[derive(Default)]
struct Failures {
    count: usize,
    /// The messages that have been reported, without their digits.
    kinds: HashSet<String>,
}

pub struct OwnHost {
    host: Host,
    histories: Mutex<Vec<ModuleHistory>>,
    failures: Mutex<Failures>,
}

impl OwnHost {
    pub fn new(host: Host) -> Self {
        let histories = Mutex::new(vec![ModuleHistory::default(); host.setup.modules.len()]);
        Self { host, histories, failures: Mutex::default() }
    }

    fn report(&self, id: ModuleId, error: &anyhow::Error, progress: &Progress) {
        let (message, mut failures) = (format!("{error:#}"), lock(&self.failures));
        failures.count += 1;
        if failures.kinds.len() < MAX_WARNINGS
            && failures.kinds.insert(message.replace(char::is_numeric, ""))
        {
            progress
                .note(format!("warning: a rollout of {} failed: {message}", self.module_name(id)));
        }
    }

    fn rollout(&self, module: usize, advisor: Advisor) -> Result<Rollout> {
        let longest = lock(&self.histories)[module].longest;
        let time = longest.map_or(Duration::MAX, host::hang_timeout);
        let result = self.host.timed_rollout(module, advisor, time);
        let history = &mut lock(&self.histories)[module];
        history.failures_in_a_row += 1;
        let (rollout, time) = result?;
        *history = ModuleHistory { longest: history.longest.max(Some(time)), failures_in_a_row: 0 };
        Ok(rollout)
    }
}

impl Compiler for OwnHost {
    fn pool(&self) -> &Pool {
        &self.host.pool
    }

    fn corpus_sizes(&self) -> Vec<usize> {
        vec![self.host.setup.modules.len()]
    }

    fn module_name(&self, id: ModuleId) -> &str {
        &self.host.setup.modules[id.module].name
    }

    fn is_one_program(&self) -> bool {
        false
    }

    fn frontend(&self) -> Frontend {
        Frontend::Clang
    }

    fn levels(&self) -> &[String] {
        &[]
    }

    fn metadata(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn has_plugin(&self) -> bool {
        false
    }

    fn would_fail_again(&self, id: ModuleId) -> bool {
        lock(&self.histories)[id.module].failures_in_a_row >= MAX_FAILURES_IN_A_ROW
    }

    fn check_model(&self, model: &Path) -> Result<()> {
        self.host.setup.check_model(model)
    }

    fn survey(&self, id: ModuleId, advisors: &[Advisor], _: &Path) -> Result<Vec<Rollout>> {
        advisors.iter().map(|&it| host::with_retries(|| self.rollout(id.module, it))).collect()
    }

    fn sharing(&self, _: usize, _: &Linkage, _: &Path) -> Sharing {
        Sharing::default()
    }

    fn policy_inputs(&self, identity: &Identity, sources: InputSources) -> Result<PolicyInputs> {
        let samples = sources.traces.examples.items.iter().map(|it| (&it.row[..], it.action));
        Ok(PolicyInputs::of_host(&self.host.setup.problem, samples, &identity.config))
    }

    fn rollouts(
        &self,
        id: ModuleId,
        actors: &[Actor],
        models: &[PathBuf],
        progress: &Progress,
    ) -> Result<Vec<Rollout>> {
        let run = |actor: &Actor| match advisor(actor, models) {
            // Another sample is as good as this one, but nothing stands in for a greedy rollout.
            sampling @ Advisor::Sampling(..) => self.rollout(id.module, sampling),
            other => host::with_retries(|| self.rollout(id.module, other)),
        };
        let rollouts: Result<_> = actors.iter().map(run).collect();
        rollouts.inspect_err(|error| self.report(id, error, progress))
    }

    fn measure(&self, survey: &Survey, model: &dyn Fn() -> Result<PathBuf>) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        if let failures @ 1.. = lock(&self.failures).count {
            lines.push(format!(
                "The host failed {failures} times, and the run went on without those rollouts."
            ));
        }
        let (modules, which) = match survey.held_out {
            0 => (survey.training_modules(), "training"),
            _ => (survey.held_out_modules(), "validation"),
        };
        let modules =
            Vec::from_iter(survey.modules[modules].iter().take(MAX_MODULES).map(|it| it.id.module));
        let model = model()?;
        let run = |module, advisor: Advisor| self.rollout(module, advisor);
        lines.push(match HostReport::measure_with(&self.host, &model, &modules, &run) {
            Ok(report) => {
                format!("As exported, on {} {which} modules: {}", modules.len(), report.summary())
            }
            Err(error) => format!("The exported policy could not be measured: {error:#}"),
        });
        Ok(lines)
    }
}
