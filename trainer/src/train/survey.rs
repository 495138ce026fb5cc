//! The first pass over the corpora: what the heuristic, and the teacher, do with each module.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail, ensure};
use rand::seq::SliceRandom;
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::objective::Sharing;
use rlopt_rollout::problem::Advisor;
use rlopt_support::progress::Progress;

use super::task::Task;
use super::teacher::Teacher;
use super::traces::Traces;
use crate::budget::Budget;
use crate::config::Reward;
use crate::run::{Identity, Purpose, Survey, SurveyedModule};

/// The survey ends once it has spent one of these shares of the budget, and has that many modules
/// to learn from.
const LIMITS: [(f64, usize); 2] = [(1.0 / 3.0, 16), (0.5, 4)];

/// A module that has decisions to make. Its cost depends on the functions that it shares with other
/// modules, so that is worked out only when all of them have been compiled.
struct Compiled {
    corpus: usize,
    module: usize,
    decisions: usize,
    heuristic: Rollout,
    start: Rollout,
}

/// Compiles the modules in a random order, and leaves out those for which the budget has no time.
/// Also returns the decisions of the teacher, or without one those of the heuristic.
pub fn take(
    task: &Task,
    identity: &Identity,
    teacher: Option<&Teacher>,
    budget: Budget,
) -> Result<(Survey, Traces)> {
    let Task { problem, corpora, workers, .. } = task;
    let random = &mut identity.random(Purpose::Survey, 0);
    let mut order = Vec::new();
    for (index, corpus) in corpora.iter().enumerate() {
        order.extend((0..corpus.modules.len()).map(|module| (index, module)));
    }
    order.shuffle(random);
    order.truncate(identity.config.survey);

    let mut advisors = vec![problem.options(Advisor::Heuristic)];
    advisors.extend(teacher.map(|teacher| problem.options(Advisor::Greedy(&teacher.path))));
    let progress = Progress::new("Tracing", order.len());
    let with_choices = AtomicUsize::new(0);
    let compile = |&(corpus, module): &(usize, usize)| {
        let found = with_choices.load(Ordering::Relaxed);
        if LIMITS.iter().any(|&(share, enough)| budget.has_spent(share) && found >= enough) {
            return Ok(None);
        }
        let result =
            workers.rollouts(&**problem, &corpora[corpus].modules[module], advisors.clone());
        if result.as_ref().is_ok_and(|rollouts| rollouts[0].episode.has_choices()) {
            with_choices.fetch_add(1, Ordering::Relaxed);
        }
        progress.step();
        result.map(Some)
    };

    let mut sharing = vec![Sharing::default(); corpora.len()];
    let mut traces = Traces::default();
    let (mut compiled, mut failures, mut left_out) = (Vec::new(), Vec::new(), 0);
    for chunk in order.chunks(task.modules_at_once()) {
        for (&(corpus, module), result) in chunk.iter().zip(workers.map(chunk, compile)?) {
            let rollouts = match result {
                Ok(Some(rollouts)) => rollouts,
                Err(error) => {
                    let name = &corpora[corpus].modules[module].name;
                    progress.skip(name, &error);
                    failures.push(format!("{name}: {error:#}"));
                    continue;
                }
                Ok(None) => {
                    left_out += 1;
                    continue;
                }
            };
            let (heuristic, start) = (&rollouts[0], &rollouts[rollouts.len() - 1]);
            if identity.config.reward == Reward::Linked {
                sharing[corpus].add(heuristic);
            }
            traces.add(&start.episode, random)?;
            if heuristic.episode.has_choices() && start.episode.has_choices() {
                let decisions = heuristic.episode.decisions.len();
                let (heuristic, start) = (heuristic.without_decisions(), start.without_decisions());
                compiled.push(Compiled { corpus, module, decisions, heuristic, start });
            }
        }
    }
    if failures.len() == order.len() {
        bail!("no module compiled; the first was {}", failures[0]);
    }
    ensure!(!compiled.is_empty(), "the compiler has no decisions to make in these modules");
    if left_out > 0 {
        let all = order.len();
        progress.note(format!(
            "note: {left_out} of {all} modules are left out; a larger --budget takes in more"
        ));
    }

    sharing.iter_mut().for_each(Sharing::prune);
    let modules = with_costs(task, compiled, &sharing);
    let held_out = (modules.len() as f64 * identity.config.validation_share).ceil() as usize;
    let held_out = held_out.min(modules.len() - 1);
    if held_out == 0 {
        progress.note("note: no module is held out, so validation uses the training modules");
    }
    Ok((Survey { modules, held_out, skipped: failures.len(), sharing }, traces))
}

fn with_costs(task: &Task, compiled: Vec<Compiled>, sharing: &[Sharing]) -> Vec<SurveyedModule> {
    let mut modules = Vec::new();
    for Compiled { corpus, module, decisions, heuristic, start } in compiled {
        let heuristic_cost = task.objective.cost(&heuristic, &sharing[corpus]);
        let starting_cost = task.objective.cost(&start, &sharing[corpus]);
        modules.push(SurveyedModule { corpus, module, decisions, heuristic_cost, starting_cost });
    }
    modules
}
