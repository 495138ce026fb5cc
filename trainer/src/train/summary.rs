//! What the user is told at the end of a run.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use rlopt_export::Precision;
use rlopt_support::files;

use super::learner::Learner;
use super::task::Task;
use crate::export;
use crate::run::Policy;

/// A few lines about a run's result.
pub struct Summary(Vec<String>);

impl Summary {
    pub(super) fn of(learner: &Learner) -> Self {
        let state = &learner.state;
        let mut lines = vec![format!(
            "{} iterations, {} rollouts, {}; {} modules skipped",
            state.iteration(),
            state.rollouts(),
            humantime::format_duration(Duration::from_secs(state.seconds as u64)),
            learner.skipped_modules()
        )];
        let Some((iteration, change)) = state.best_validation() else { return Self(lines) };

        let start = &state.starting_point;
        let mut best = format!(
            "best: iteration {iteration}, estimated {} on the validation modules",
            learner.task.describe(change)
        );
        if let Some(name) = &start.name {
            best += &format!(" ({name}: {:+.2}%)", 100.0 * start.validation);
        }
        lines.push(best);
        if let Some(better) = start.baseline_not_beaten(change) {
            let advice =
                if learner.can_iterate() { " A larger --budget continues the run." } else { "" };
            lines.push(format!("This policy does not beat {better}.{advice}"));
        }
        Self(lines)
    }

    /// Adds what the best policy does once it is quantized, if the run is to measure that.
    pub(super) fn with_measurement(mut self, learner: &Learner) -> Result<Self> {
        let Task { compiler, folder, .. } = learner.task;
        let write_model = || {
            let (model, policy) =
                (compiler.pool().folder().join("best.rlopt"), Policy::read(&folder.best())?);
            files::write(&model, &export::quantize(&policy, Precision::Int8.into())?)?;
            Ok(model)
        };
        if learner.state.identity.config.measure {
            self.0.extend(compiler.measure(learner.survey(), &write_model)?);
        }
        Ok(self)
    }
}

impl From<String> for Summary {
    fn from(line: String) -> Self {
        Self(vec![line])
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.join("\n"))
    }
}
