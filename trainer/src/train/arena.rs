//! The compilers, as the environment of a learning algorithm.

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::seq::SliceRandom;
use rlopt_export::Precision;
use rlopt_learn::Layers;
use rlopt_learn::environment::{Actor, Environment, Group, Job, Trajectory};
use rlopt_rollout::problem::Advisor;
use rlopt_rollout::workers::Rollout;
use serde::{Deserialize, Serialize};

use super::Setting;
use super::survey::Survey;
use crate::config::Credit;
use crate::inputs::Inputs;
use crate::run::state::{Purpose, State};
use rlopt_support::progress::Progress;

/// What a run knows before its first iteration, and never changes.
#[derive(Serialize, Deserialize)]
pub struct Ground {
    pub survey: Survey,
    pub inputs: Inputs,
}

/// A module's number, and its rollouts or why it failed.
type Outcome<T> = (usize, Result<Vec<T>>);

/// Runs jobs on the compilers.
#[derive(Clone, Copy)]
pub struct Arena<'a> {
    pub setting: Setting<'a>,
    pub ground: &'a Ground,
}

impl Arena<'_> {
    /// Compiles each job, and turns its rollouts into what the caller wants.
    pub fn compile<T: Send>(
        self,
        networks: &[Layers],
        jobs: &[Job],
        convert: impl Fn(usize, Vec<Rollout>) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<Outcome<T>>> {
        let Setting { problem, corpora, workers, tuned, .. } = self.setting;
        let folder = tempfile::TempDir::new_in(workers.folder())?;
        let deploy =
            |(index, layers)| self.deploy(layers, folder.path().join(format!("{index}.rlopt")));
        let models: Vec<PathBuf> =
            networks.iter().enumerate().map(deploy).collect::<Result<_>>()?;
        let subjects = &self.ground.survey.subjects;

        let pieces = self.pieces(jobs);
        let results = workers.map(&pieces, |&(job, _, actors)| {
            let advisors: Vec<Advisor> = (actors.iter())
                .map(|actor| match actor {
                    Actor::Teacher => tuned.map_or(Advisor::Heuristic, Advisor::Tuned),
                    Actor::Greedy(model) => Advisor::Greedy(Some(&models[*model])),
                    Actor::Sampling(model, seed) => Advisor::Sampling(&models[*model], *seed),
                    Actor::Replay(model, actions) => Advisor::Replay(&models[*model], actions),
                })
                .collect();
            workers.rollouts(problem, subjects[jobs[job].subject].module(corpora), &advisors)
        })?;
        let mut results: Vec<_> =
            pieces.iter().map(|piece| (piece.0, piece.1)).zip(results).collect();
        results.sort_by_key(|result| result.0);
        let mut joined: Vec<Outcome<Rollout>> =
            jobs.iter().map(|job| (job.subject, Ok(Vec::new()))).collect();
        for ((job, _), result) in results {
            match (&mut joined[job].1, result) {
                (Ok(all), Ok(more)) => all.extend(more),
                (all @ Ok(_), failure) => *all = failure,
                (Err(_), _) => {}
            }
        }
        Ok(workers.map_owned(joined, |(subject, rollouts)| {
            (subject, rollouts.and_then(|all| convert(subject, all)))
        }))
    }

    /// A job's rollouts share one start of the compiler, unless it is so long that the other
    /// workers would be left waiting. Sharing can move a size by a few bytes, so it must not depend
    /// on their number. Returns a job's index, a piece's index and its actors, the longest first.
    fn pieces(self, jobs: &[Job]) -> Vec<(usize, usize, &[Actor])> {
        let work = |job: usize, actors: &[Actor]| {
            self.ground.survey.subjects[jobs[job].subject].decisions * actors.len()
        };
        let total: usize =
            jobs.iter().enumerate().map(|(index, job)| work(index, &job.actors)).sum();
        let share = total.div_ceil(jobs.len().div_ceil(2).max(2)).max(1);
        let mut pieces = Vec::new();
        for (index, Job { actors, .. }) in jobs.iter().enumerate() {
            let size = actors.len().div_ceil(work(index, actors).div_ceil(share).max(1)).max(1);
            pieces.extend(
                actors.chunks(size).enumerate().map(|(piece, actors)| (index, piece, actors)),
            );
        }
        pieces.sort_by_key(|&(job, _, actors)| Reverse(work(job, actors)));
        pieces
    }

    /// The model is not quantized, so that actions are drawn from the very policy that learns.
    fn deploy(self, layers: &Layers, path: PathBuf) -> Result<PathBuf> {
        let graph = (self.ground.inputs.graph(layers.clone(), self.setting.problem.decision()))
            .context("training has diverged; lower the learning rate")?;
        std::fs::write(&path, &*rlopt_export::compile(&graph, Precision::F32, &[])?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    fn trajectories(
        self,
        networks: &[Layers],
        jobs: &[Job],
        credit: Credit,
    ) -> Result<Vec<Outcome<Trajectory>>> {
        let (problem, Ground { survey, inputs }) = (self.setting.problem, self.ground);
        self.compile(networks, jobs, |subject, rollouts| {
            let sharing = &survey.sharing[survey.subjects[subject].corpus];
            let savings = (credit == Credit::Component).then(|| problem.credit(&rollouts, sharing));
            let trajectory = |(index, rollout @ Rollout { episode, .. }): (usize, &Rollout)| {
                let columns = episode.columns(&inputs.recorded())?;
                let picked = episode.choices().flat_map(|step| episode.pick(step, &columns));
                let own =
                    |all: &Vec<Vec<f32>>| episode.choices().map(|step| all[index][step]).collect();
                Ok(Trajectory {
                    inputs: inputs.normalise(&picked.collect::<Vec<_>>()),
                    actions: episode.choices().map(|step| episode.decisions[step].action).collect(),
                    credit: savings.as_ref().map(own),
                    cost: problem.cost(rollout, sharing),
                })
            };
            rollouts.iter().enumerate().map(trajectory).collect()
        })
    }

    /// A module that fails is reported once, and left out from then on.
    pub fn note_failure(
        self,
        state: &mut State,
        subject: usize,
        error: &anyhow::Error,
        progress: &Progress,
    ) {
        state.failed.entry(subject).or_insert_with(|| {
            let name = &self.ground.survey.subjects[subject].module(self.setting.corpora).name;
            progress.note(format!("warning: skipped {name}: {error:#}"));
            format!("{error:#}")
        });
    }
}

/// The rollouts of the next iteration, which are drawn while this one learns.
#[derive(Default)]
pub struct Ahead {
    /// The policy that they come from. With it, a resumed run draws the same again.
    pub policy: Option<Layers>,
    drawn: Option<Vec<Outcome<Trajectory>>>,
}

/// The environment of one iteration.
pub struct Turn<'a> {
    pub arena: Arena<'a>,
    pub state: &'a mut State,
    pub ahead: &'a mut Ahead,
    pub progress: &'a Progress,
    /// Whether the run is expected to end after it.
    pub is_last: bool,
    pub rollouts: usize,
}

impl Turn<'_> {
    /// An iteration's modules, in a random order that is drawn anew for each pass.
    fn subjects_of(&self, iteration: u64) -> Result<Vec<usize>> {
        let Survey { held_out, subjects, .. } = &self.arena.ground.survey;
        let mut all = self.state.usable(*held_out..subjects.len());
        ensure!(!all.is_empty(), "every training module has failed");
        let count = self.state.identity.config.modules.min(all.len());
        let per_pass = (all.len() / count) as u64;
        all.shuffle(&mut self.state.identity.random(Purpose::ModuleOrder, iteration / per_pass));
        Ok(all[(iteration % per_pass) as usize * count..][..count].to_vec())
    }

    fn sampling_jobs(&self, iteration: u64) -> Result<Vec<Job>> {
        let random = &mut self.state.identity.random(Purpose::Sampling, iteration);
        let rollouts = self.state.identity.config.rollouts;
        let job = |subject| Job {
            subject,
            actors: (0..rollouts).map(|_| Actor::Sampling(0, random.random())).collect(),
        };
        Ok(self.subjects_of(iteration)?.into_iter().map(job).collect())
    }

    fn settle(&mut self, outcomes: Vec<Outcome<Trajectory>>) -> Vec<Group> {
        let mut groups = Vec::new();
        for (subject, outcome) in outcomes {
            match outcome {
                Err(error) => self.arena.note_failure(self.state, subject, &error, self.progress),
                Ok(trajectories) => {
                    let reference = self.arena.ground.survey.subjects[subject].cost;
                    let group = Group { subject, reference, trajectories };
                    self.state.costs.insert(subject, group.mean_cost());
                    self.rollouts += group.trajectories.len();
                    groups.push(group);
                }
            }
        }
        groups
    }
}

impl Environment for Turn<'_> {
    fn subjects(&mut self) -> Result<Vec<usize>> {
        self.subjects_of(self.state.iteration())
    }

    fn roll(&mut self, networks: &[Layers], jobs: &[Job]) -> Result<Vec<Group>> {
        let outcomes = self.arena.trajectories(networks, jobs, Credit::Module)?;
        Ok(self.settle(outcomes))
    }

    fn sample(&mut self, policy: Layers, learn: &mut dyn FnMut(&[Group])) -> Result<()> {
        let (arena, iteration, credit) =
            (self.arena, self.state.iteration(), self.state.identity.config.credit);
        let draw = move |policy: &Layers, jobs: &[Job]| {
            arena.trajectories(std::slice::from_ref(policy), jobs, credit)
        };
        let outcomes = match self.ahead.drawn.take() {
            Some(drawn) => drawn,
            None => draw(
                self.ahead.policy.as_ref().unwrap_or(&policy),
                &self.sampling_jobs(iteration)?,
            )?,
        };
        let groups = self.settle(outcomes);
        self.ahead.policy = self.state.identity.config.overlap.then_some(policy);
        let Some(policy) = self.ahead.policy.as_ref().filter(|_| !self.is_last) else {
            learn(&groups);
            return Ok(());
        };
        let jobs = self.sampling_jobs(iteration + 1)?;
        let drawn = std::thread::scope(|scope| {
            let drawing = scope.spawn(|| draw(policy, &jobs));
            learn(&groups);
            drawing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        self.ahead.drawn = Some(drawn?);
        Ok(())
    }
}
