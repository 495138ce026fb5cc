//! What the user is told at the end of a run.

use std::fmt;
use std::time::Duration;

use super::learner::Learner;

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
