//! The training loop: when to iterate, when to validate, and when to stop.

use anyhow::Result;
use rlopt_support::progress::Progress;

use super::learner::Learner;
use crate::budget::Budget;
use crate::config::Config;

/// Iterates for as long as another iteration and a last validation fit the budget. A checkpoint is
/// written after each step.
pub fn run(learner: &mut Learner, Budget { started, total }: Budget) -> Result<()> {
    let (used_before, budget) = (learner.state.seconds, total.as_secs_f64());
    let clock = || used_before + started.elapsed().as_secs_f64();
    let Config { iterations, validation_interval, .. } = learner.state.identity.config;
    let progress = Progress::by_share("Training");
    // How long each kind of step is expected to take.
    let (mut iteration_seconds, mut validation_seconds) = (0.0f64, 0.0f64);
    if learner.can_iterate() && learner.state.iteration() == 0 && clock() >= budget {
        progress.note(format!(
            "note: set-up took {:.1}s, which leaves nothing of --budget for learning",
            clock()
        ));
    }
    loop {
        let (iteration, step_started) = (learner.state.iteration(), clock());
        let ends_after = |more: u64| {
            let needed = (more + 1) as f64 * iteration_seconds + validation_seconds;
            (iterations > 0 && iteration + more >= iterations) || step_started + needed >= budget
        };
        let is_over = ends_after(0) || !learner.can_iterate();
        let is_last_iteration = ends_after(1);
        let is_validation_due = is_over || iteration.is_multiple_of(validation_interval);

        if is_validation_due && !learner.state.is_validated() {
            learner.validate(&progress)?;
            validation_seconds = validation_seconds.max(clock() - step_started);
        } else if is_over {
            return Ok(());
        } else {
            let by_count = if iterations > 0 { iteration as f64 / iterations as f64 } else { 0.0 };
            progress.set_share(by_count.max(step_started / budget), status(learner));
            learner.iterate(is_last_iteration, &progress, clock)?;
            // The estimate rises at once after a slow iteration, and falls slowly after quick ones.
            iteration_seconds = (0.9 * iteration_seconds).max(clock() - step_started);
        }
        learner.save(clock())?;
    }
}

/// The text beside the progress bar.
fn status(Learner { task, state, .. }: &Learner) -> String {
    let latest = task.describe(state.latest_validation().unwrap_or(0.0));
    let best = state.best_validation().map_or(0.0, |(_, change)| 100.0 * change);
    format!("iteration {}: {latest} (best {best:+.2}%)", state.iteration())
}
