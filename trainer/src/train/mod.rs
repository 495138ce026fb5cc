//! A training run, from what the user asked for to checkpoints.
//!
//! [`train`] reads from top to bottom. Each step calls into one of the files below, and none of
//! those calls back. `docs/development.md` has the map.

mod clang;
mod collector;
mod compiler;
mod environment;
mod learner;
mod own_host;
mod plugin_inputs;
mod programs;
mod request;
mod schedule;
mod summary;
mod survey;
mod task;
mod teacher;
mod traces;
mod trials;
mod validation;
mod warm_start;

use anyhow::{Result, ensure};
use clang::Clang;
use learner::Learner;
use own_host::OwnHost;
use request::CompilerFacts;
pub use request::Request;
use rlopt_rollout::host::{Host, Setup};
use rlopt_rollout::problem::hosted::HostProblem;
use rlopt_rollout::workers::Workers;
use rlopt_rollout::{objective, registry};
use rlopt_support::archive::Arrays;
use rlopt_support::progress::note;
use rlopt_toolchain::corpus::Frontend;
pub use summary::Summary;
use task::Task;
use teacher::Teacher;
use traces::Traces;
pub(crate) use validation::relative_change;
use warm_start::WarmStart;

use crate::budget::Budget;
use crate::encoder::Encoder;
use crate::mlgo::vocabulary::Vocabulary;
use crate::offline;
use crate::run::{Identity, Preparation, Purpose, RunFolder, State, Survey};

/// Starts a run or resumes it, and trains until its iterations or its budget are spent.
pub fn train(request: &Request) -> Result<Summary> {
    let budget = Budget::start(request.budget);
    if !HostProblem::is_file(&request.problem) {
        return train_clang(request, budget);
    }
    let problem = HostProblem::read(request.problem.as_ref())?;
    ensure!(
        request.library.is_none() && request.encoder.is_none() && request.vocabulary.is_none(),
        "--library, --encoder and --vocab have no effect on a problem of your own"
    );
    if request.corpora.is_empty() && request.traces.is_empty() {
        ensure!(
            problem.rollouts.is_some(),
            "{} has no [rollout], so name a log to learn from",
            request.problem
        );
        train_host(request, Setup::new(problem, &[])?, budget)
    } else {
        offline::train(request, &problem, budget)
    }
}

/// Trains a policy for one of rlopt's own problems.
fn train_clang(request: &Request, budget: Budget) -> Result<Summary> {
    // Mistakes in the arguments are found before the run's folder is made.
    let entry = registry::find(&request.problem)?;
    ensure!(!request.corpora.is_empty() || !request.traces.is_empty(), "name a corpus to train on");
    let corpora = request.open_corpora()?;
    let encoder = request.encoder.as_deref().map(Encoder::read).transpose()?;
    objective::note_unfit_level(entry.objective, &corpora);

    let folder = &RunFolder::new(&request.run);
    let lock = folder.lock()?;
    let workers = Workers::start(&request.workers, lock.work())?;
    let stored = folder.read_checkpoint()?;
    let facts = CompilerFacts {
        frontend: Frontend::of(&corpora),
        clang: workers.runner().toolchain().version.clone(),
        corpora: corpora.iter().map(Identity::fingerprint_of).collect::<Result<_>>()?,
        workers: workers.count(),
    };
    let earlier = stored.as_ref().map(|(state, _)| &state.identity);
    let identity = request.identity(entry.problem, facts, encoder.as_ref(), earlier)?;
    let problem = &*entry.problem.with_settings(&identity.config.problem)?;
    let library = request.library.as_deref();
    let compiler = &Clang::new(problem, &identity.config, corpora, library, workers, folder)?;
    let task = Task { problem, objective: entry.objective, compiler, folder };
    train_task(request, &task, identity, stored, encoder, budget)
}

/// Trains a policy from rollouts of the user's own host.
fn train_host(request: &Request, setup: Setup, budget: Budget) -> Result<Summary> {
    let (problem, objective) = (&setup.problem.clone(), &setup.objective());
    let folder = &RunFolder::new(&request.run);
    let lock = folder.lock()?;
    let mut host = Host::start(setup, &request.workers, lock.work())?;
    host.limit_time(own_host::longest_rollout(budget));
    let stored = folder.read_checkpoint()?;
    let facts = CompilerFacts {
        frontend: Frontend::Clang,
        clang: String::new(),
        corpora: vec![host.setup.fingerprint()?],
        workers: host.pool.count(),
    };
    let earlier = stored.as_ref().map(|(state, _)| &state.identity);
    let identity = request.identity(problem, facts, None, earlier)?;
    host.check()?;
    if stored.is_some() {
        // Policies are ranked against the costs that the survey found.
        let survey = Preparation::read(&folder.survey(), &[host.setup.modules.len()])?.survey;
        let costs = survey.modules.iter().map(|it| (it.id.module, it.heuristic_cost));
        if let Some(change) = host.changed_cost(costs)? {
            return Err(request.cannot_resume(&format!("other costs ({change})")));
        }
    }
    let task = Task { problem, objective, compiler: &OwnHost::new(host), folder };
    train_task(request, &task, identity, stored, None, budget)
}

/// `stored` is the checkpoint of a run that is resumed.
fn train_task(
    request: &Request,
    task: &Task,
    identity: Identity,
    stored: Option<(State, Arrays)>,
    encoder: Option<Encoder>,
    budget: Budget,
) -> Result<Summary> {
    if rlopt_learn::uses_cuda() {
        note("Learning on the GPU.");
    }

    let mut learner = if let Some((state, arrays)) = stored {
        note(format!("Resuming {} after iteration {}.", request.run.display(), state.iteration()));
        Learner::resume(task, State { identity, ..state }, &arrays)?
    } else {
        let (survey, start) = prepare(request, task, &identity, encoder, budget)?;
        let state = State::new(identity, start.teacher.clone(), start.accuracy);
        let warm_start_summary = start.describe(!request.traces.is_empty());
        let Some(survey) = survey else {
            // Traces alone give nothing to compile, so the clone is the result.
            let policy = task.policy(&state, &start.inputs, start.network.layers());
            policy.with_samples(start.calibration, start.held_out).write(&task.folder.best())?;
            return Ok(Summary::from(warm_start_summary));
        };
        let training = survey.training_modules().len();
        let validating = validation::modules(task, &survey, &state).len();
        note(format!(
            "Training on {training} modules, validating on {validating}. {warm_start_summary}"
        ));
        let preparation =
            Preparation { survey, inputs: start.inputs, calibration: start.calibration };
        Learner::start(task, preparation, start.network, state)?
    };

    schedule::run(&mut learner, budget)?;
    Summary::of(&learner).with_measurement(&learner)
}

/// Surveys the corpora, if there are any, and clones the starting point.
fn prepare(
    request: &Request,
    task: &Task,
    identity: &Identity,
    encoder: Option<Encoder>,
    budget: Budget,
) -> Result<(Option<Survey>, WarmStart)> {
    let has_traces = !request.traces.is_empty();
    ensure!(
        !has_traces || request.from.is_none(),
        "a run starts from traces or from --from, not from both"
    );
    let from = request.from.as_deref();
    let teacher = if has_traces { None } else { Teacher::find(from, identity.algorithm, task)? };
    let vocabulary = request.vocabulary.as_deref().map(Vocabulary::read).transpose()?;
    let random = &mut identity.random(Purpose::WarmStart, 0);

    let mut traces = Traces::default();
    if has_traces {
        traces = Traces::read(&request.traces, task.problem, random)?;
    }
    let mut survey = None;
    if !task.compiler.corpus_sizes().is_empty() {
        let (found, recorded) = survey::take(task, identity, teacher.as_ref(), budget)?;
        survey = Some(found);
        if !has_traces {
            traces = recorded;
        }
    }
    let sources = warm_start::Sources { traces, teacher, vocabulary, encoder };
    Ok((survey, warm_start::clone_behaviour(task, identity, sources, budget, random)?))
}
