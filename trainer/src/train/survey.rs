//! The first pass over the corpora: what the heuristic, and the teacher, do with each module.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail, ensure};
use rand::seq::SliceRandom;
use rlopt_rollout::episode::Rollout;
use rlopt_rollout::objective::{Linkage, Linker, Sharing};
use rlopt_rollout::problem::Advisor;
use rlopt_rollout::whole_program;
use rlopt_support::progress::{Progress, note};
use rlopt_toolchain::link::Input;
use rlopt_toolchain::size::ObjectSize;
use rlopt_toolchain::symbol::SymbolId;

use super::programs::Program;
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
    let Task { problem, corpora, workers, .. } = task;
    let random = &mut identity.random(Purpose::Survey, 0);
    let mut order = Vec::new();
    for (index, corpus) in corpora.iter().enumerate() {
        order.extend((0..corpus.modules.len()).map(|module| (index, module)));
    }
    order.shuffle(random);
    let all_modules = order.len();
    order.truncate(identity.config.survey);

    let mut advisors = vec![problem.options(Advisor::Heuristic)];
    advisors.extend(teacher.map(|teacher| problem.options(Advisor::Greedy(&teacher.path))));
    let progress = Progress::new("Tracing", order.len());
    let with_choices = AtomicUsize::new(0);
    let objects = tempfile::TempDir::new_in(workers.folder())?;
    let compile = |&(corpus, module): &(usize, usize)| {
        let found = with_choices.load(Ordering::Relaxed);
        if LIMITS.iter().any(|&(share, enough)| budget.has_spent(share) && found >= enough) {
            return Ok(None);
        }
        let is_linked = task.programs.get(corpus).is_some_and(|program| !program.decides_in_link());
        let object = is_linked.then(|| object_path(objects.path(), corpus, module));
        let module = &corpora[corpus].modules[module];
        let result =
            workers.rollouts_keeping(&**problem, module, advisors.clone(), object.as_deref());
        if result.as_ref().is_ok_and(|rollouts| rollouts[0].episode.has_choices()) {
            with_choices.fetch_add(1, Ordering::Relaxed);
        }
        progress.step();
        result.map(Some)
    };

    let mut linkages = vec![Linkage::default(); corpora.len()];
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
            if identity.config.reward != Reward::Objects {
                linkages[corpus].add(heuristic);
            }
            traces.add(&start.episode, random)?;
            if heuristic.episode.has_choices() && start.episode.has_choices() {
                let decisions = heuristic.episode.decisions.len();
                let episode = &heuristic.episode;
                let deciding =
                    episode.choices().map(|step| episode.decisions[step].function).collect();
                let (heuristic, start) = (heuristic.without_decisions(), start.without_decisions());
                compiled.push(Compiled { corpus, module, decisions, deciding, heuristic, start });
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

    let mut sharing = Vec::new();
    for (corpus, linkage) in linkages.iter().enumerate() {
        let program = task.programs.get(corpus);
        let linked = program.and_then(|program| link(task, program, corpus, objects.path()));
        sharing.push(linkage.sharing(Linker {
            picks_copies: program.is_none_or(|program| !program.decides_in_link()),
            folds_code: program.is_some_and(|program| program.link.folds_code()),
            program: linked.as_ref(),
        }));
    }
    compiled.retain(|it| it.deciding.iter().any(|&name| !sharing[it.corpus].is_dead(name)));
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

fn object_path(folder: &Path, corpus: usize, module: usize) -> PathBuf {
    folder.join(format!("{corpus}.{module}.o"))
}

/// Links the heuristic's objects of one program, if the survey has made them all. That tells which
/// of its functions are dead.
fn link(task: &Task, program: &Program, corpus: usize, objects: &Path) -> Option<ObjectSize> {
    let mut inputs = Vec::new();
    for (index, module) in program.corpus.modules.iter().enumerate() {
        let object = Some(object_path(objects, corpus, index)).filter(|path| path.exists())?;
        inputs.push(Input { module, object });
    }
    let linked = whole_program::link(&program.corpus, &program.link, &inputs, None, task.workers);
    let name = program.corpus.folder.display();
    linked
        .inspect_err(|error| note(format!("note: all code of {name} counts, because {error:#}")))
        .ok()
}

fn with_costs(task: &Task, compiled: Vec<Compiled>, sharing: &[Sharing]) -> Vec<SurveyedModule> {
    let mut modules = Vec::new();
    for Compiled { corpus, module, decisions, heuristic, start, .. } in compiled {
        let heuristic_cost = task.objective.heuristic_cost(&heuristic, &sharing[corpus]);
        let starting_cost = task.objective.cost(&start, &sharing[corpus]);
        modules.push(SurveyedModule { corpus, module, decisions, heuristic_cost, starting_cost });
    }
    modules
}
