//! Measures a policy's likeliest actions on the validation modules.

use anyhow::Result;
use rlopt_export::Row;
use rlopt_learn::Layers;
use rlopt_learn::environment::{Actor, Job};
use rlopt_rollout::episode::Rollout;
use rlopt_support::reservoir::Reservoir;

use super::collector::Collector;
use super::task::Task;
use crate::run::{Preparation, Purpose, State, Survey};

/// A validation compiles at most this many modules. More would add time, but little precision.
pub const MAX_MODULES: usize = 256;

/// The result of a validation. A change in cost is given as a fraction of the heuristic's cost.
pub struct Validation {
    /// The policy's change.
    pub change: f64,
    /// The starting point's change on the same modules.
    pub starting_change: f64,
    /// The features of some of the held-out decisions, to check a quantized model on.
    pub held_out: Vec<Row>,
}

/// `cost` against the heuristic's, as a share of it. A host's costs may be tiny, or negative.
pub fn relative_change(cost: f64, heuristic_cost: f64) -> f64 {
    (cost - heuristic_cost) / if heuristic_cost == 0.0 { 1.0 } else { heuristic_cost.abs() }
}

/// The modules that a validation compiles, which are mainly the held-out ones.
///
/// A policy for a single program will be used on its training modules too, so some of those are
/// added. If no module is held out, validation uses only training modules.
pub fn modules(task: &Task, survey: &Survey, state: &State) -> Vec<usize> {
    let mut modules = state.usable(survey.held_out_modules());
    let from_training = if modules.is_empty() {
        MAX_MODULES
    } else if task.compiler.is_one_program() {
        state.identity.config.validation_extra
    } else {
        0
    };
    modules.extend(state.usable(survey.training_modules()).into_iter().take(from_training));
    modules.truncate(MAX_MODULES);
    modules
}

pub fn measure(collector: Collector, policy: &Layers, state: &mut State) -> Result<Validation> {
    let Collector { task, preparation: Preparation { survey, inputs, .. }, .. } = collector;
    let random = &mut state.identity.random(Purpose::Validation, state.iteration());
    let job = |module| Job { module, actors: vec![Actor::Greedy(0)] };
    let jobs: Vec<Job> = modules(task, survey, state).into_iter().map(job).collect();

    let (mut cost, mut heuristic_cost, mut starting_cost) = (0.0, 0.0, 0.0);
    let mut held_out = Reservoir::new(inputs.kept_decisions());
    for jobs in jobs.chunks(task.modules_at_once()) {
        for (module, result) in collector.rollouts(std::slice::from_ref(policy), jobs)? {
            let surveyed = &survey.modules[module];
            heuristic_cost += surveyed.heuristic_cost;
            starting_cost += surveyed.starting_cost;
            let rollout @ Rollout { episode, .. } = match &result {
                Ok(rollouts) => &rollouts[0],
                Err(error) => {
                    // The policy may be why it failed, so a failure counts as doubling the cost.
                    collector.drop_module(module, error, state);
                    cost += surveyed.heuristic_cost + surveyed.heuristic_cost.abs();
                    continue;
                }
            };
            cost += task.objective.cost(rollout, survey.sharing_of(module));
            if survey.held_out_modules().contains(&module) || survey.held_out == 0 {
                let columns = episode.columns(&inputs.recorded_features())?;
                for step in episode.choices() {
                    held_out.offer(random, || columns.select(episode.row(step)));
                }
            }
        }
    }
    Ok(Validation {
        change: relative_change(cost, heuristic_cost),
        starting_change: relative_change(starting_cost, heuristic_cost),
        held_out: held_out.items,
    })
}
