//! The first pass over the corpora: what the heuristic, and the teacher, do with each module.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail, ensure};
use rand::seq::SliceRandom;
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::objective::{Linkage, Sharing};
use rlopt_rollout::problem::Advisor;
use rlopt_support::progress::Progress;
use rlopt_toolchain::symbol::SymbolId;

use super::task::Task;
use super::teacher::Teacher;
use super::traces::Traces;
use crate::budget::Budget;
use crate::config::Reward;
use crate::run::{Identity, ModuleId, Purpose, Survey, SurveyedModule};

/// The survey ends once it has spent one of these shares of the budget, and has that many modules
/// to learn from.
const LIMITS: [(f64, usize); 2] = [(1.0 / 3.0, 16), (0.5, 4)];

/// A module that has decisions to make. Its cost depends on the functions that it shares with other
/// modules, so that is worked out only when all of them have been compiled.
struct Compiled {
    id: ModuleId,
    decisions: usize,
    /// The functions in which a policy has a choice.
    deciding: HashSet<SymbolId>,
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
    let (compiler, random) = (task.compiler, &mut identity.random(Purpose::Survey, 0));
    let (corpus_sizes, mut order) = (compiler.corpus_sizes(), Vec::new());
    for (corpus, &size) in corpus_sizes.iter().enumerate() {
        order.extend((0..size).map(|module| ModuleId { corpus, module }));
    }
    order.shuffle(random);
    let all_modules = order.len();
    order.truncate(identity.config.survey);

    let mut advisors = vec![Advisor::Heuristic];
    advisors.extend(teacher.map(|teacher| Advisor::Greedy(&teacher.path)));
    let progress = Progress::new("Tracing", order.len());
    let with_choices = AtomicUsize::new(0);
    let objects = tempfile::TempDir::new_in(compiler.pool().folder())?;
    let compile = |&id: &ModuleId| {
        let found = with_choices.load(Ordering::Relaxed);
        if LIMITS.iter().any(|&(share, enough)| budget.has_spent(share) && found >= enough) {
            return Ok(None);
        }
        let result = compiler.survey(id, &advisors, objects.path());
        if result.as_ref().is_ok_and(|rollouts| rollouts[0].episode.has_choices()) {
            with_choices.fetch_add(1, Ordering::Relaxed);
        }
        progress.step();
        result.map(Some)
    };

    let mut linkages = vec![Linkage::default(); corpus_sizes.len()];
    let mut traces = Traces::default();
    let (mut compiled, mut failures, mut left_out) = (Vec::new(), Vec::new(), 0);
    for chunk in order.chunks(task.modules_at_once()) {
        for (&id, result) in chunk.iter().zip(compiler.pool().map(chunk, compile)?) {
            let rollouts = match result {
                Ok(Some(rollouts)) => rollouts,
                Err(error) => {
                    let name = compiler.module_name(id);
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
            if identity.config.reward != Reward::Objects {
                linkages[id.corpus].add(heuristic);
            }
            traces.add(&start.episode, random)?;
            if heuristic.episode.has_choices() && start.episode.has_choices() {
                let decisions = heuristic.episode.decisions.len();
                let episode = &heuristic.episode;
                let deciding =
                    episode.choices().map(|step| episode.decisions[step].function).collect();
                let (heuristic, start) = (heuristic.without_decisions(), start.without_decisions());
                compiled.push(Compiled { id, decisions, deciding, heuristic, start });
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

    let sharing = |(corpus, linkage)| compiler.sharing(corpus, linkage, objects.path());
    let sharing = Vec::from_iter(linkages.iter().enumerate().map(sharing));
    compiled.retain(|it| it.deciding.iter().any(|&name| !sharing[it.id.corpus].is_dead(name)));
    ensure!(!compiled.is_empty(), "the link drops all code that has decisions to make");
    let modules = with_costs(task, compiled, &sharing);
    let held_out = (modules.len() as f64 * identity.config.validation_share).ceil() as usize;
    let held_out = held_out.min(modules.len() - 1);
    if held_out == 0 {
        progress.note("note: no module is held out, so validation uses the training modules");
    }
    let is_partial = left_out > 0 || order.len() < all_modules;
    Ok((Survey { modules, held_out, skipped: failures.len(), is_partial, sharing }, traces))
}

fn with_costs(task: &Task, compiled: Vec<Compiled>, sharing: &[Sharing]) -> Vec<SurveyedModule> {
    let mut modules = Vec::new();
    for Compiled { id, decisions, heuristic, start, .. } in compiled {
        let heuristic_cost = task.objective.heuristic_cost(&heuristic, &sharing[id.corpus]);
        let starting_cost = task.objective.cost(&start, &sharing[id.corpus]);
        modules.push(SurveyedModule { id, decisions, heuristic_cost, starting_cost });
    }
    modules
}
