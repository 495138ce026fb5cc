//! A training run, from what the user asked for to checkpoints.
//!
//! [`train`] reads from top to bottom. Each step calls into one of the files below, and none of
//! those calls back. `docs/development.md` has the map.

mod collector;
mod environment;
mod learner;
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
use learner::Learner;
pub use request::Request;
use rlopt_rollout::workers::Workers;
use rlopt_rollout::{objective, registry};
use rlopt_support::archive;
use rlopt_support::progress::note;
pub use summary::Summary;
use task::Task;
use teacher::Teacher;
use traces::Traces;
use warm_start::WarmStart;

use crate::budget::Budget;
use crate::encoder::Encoder;
use crate::mlgo::vocabulary::Vocabulary;
use crate::run::{Identity, Preparation, Purpose, RunFolder, State, Survey};

/// Starts a run or resumes it, and trains until its iterations or its budget are spent.
pub fn train(request: &Request) -> Result<Summary> {
    let budget = Budget::start(request.budget);
    // Mistakes in the arguments are found before the run's folder is made.
    let corpora = request.open_corpora()?;
    let entry = registry::find(&request.problem)?;
    let encoder = request.encoder.as_deref().map(Encoder::read).transpose()?;
    objective::note_unfit_level(entry.objective, &corpora);

    let folder = RunFolder::new(&request.run);
    let lock = folder.lock()?;
    folder.ensure_files_are_ours()?;
    let workers = Workers::start(&request.workers, lock.work())?;
    let checkpoint = folder.checkpoint();
    let stored = checkpoint.exists().then(|| archive::read::<State>(&checkpoint)).transpose()?;
    let earlier = stored.as_ref().map(|(state, _)| &state.identity);
    let identity =
        request.identity(entry.problem, &corpora, encoder.as_ref(), &workers, earlier)?;
    let task = Task::new(entry, &identity, corpora, request.library.as_deref(), &workers, folder)?;
    if rlopt_learn::uses_cuda() {
        note("Learning on the GPU.");
    }

    let mut learner = if let Some((state, arrays)) = stored {
        note(format!("Resuming {} after iteration {}.", request.run.display(), state.iteration()));
        Learner::resume(&task, State { identity, ..state }, &arrays)?
    } else {
        let (survey, start) = prepare(request, &task, &identity, encoder, budget)?;
        let state = State::new(identity, start.teacher.clone(), start.accuracy);
        let warm_start_summary = start.describe(!request.traces.is_empty());
        let Some(survey) = survey else {
            // Traces alone give nothing to compile, so the clone is the result.
            let policy = task.policy(&state, &start.inputs, start.network.layers());
            policy.with_samples(start.calibration, start.held_out).write(&task.folder.best())?;
            return Ok(Summary::from(warm_start_summary));
        };
        let training = survey.training_modules().len();
        let validating = validation::modules(&task, &survey, &state).len();
        note(format!(
            "Training on {training} modules, validating on {validating}. {warm_start_summary}"
        ));
        let preparation =
            Preparation { survey, inputs: start.inputs, calibration: start.calibration };
        Learner::start(&task, preparation, start.network, state)?
    };

    schedule::run(&mut learner, budget)?;
    Summary::of(&learner).with_images(&learner)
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
        traces = Traces::read(&request.traces, &*task.problem, random)?;
    }
    let mut survey = None;
    if !task.corpora.is_empty() {
        let (found, recorded) = survey::take(task, identity, teacher.as_ref(), budget)?;
        survey = Some(found);
        if !has_traces {
            traces = recorded;
        }
    }
    let sources = warm_start::Sources { traces, teacher, vocabulary, encoder };
    Ok((survey, warm_start::clone_behaviour(task, identity, sources, budget, random)?))
}
