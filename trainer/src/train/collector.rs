//! Collects rollouts: deploys networks as models, and has the workers compile modules with them.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use rlopt::AlignedBytes;
use rlopt_export::Precision;
use rlopt_learn::Layers;
use rlopt_learn::environment::{Actor, Job, Trajectory};
use rlopt_rollout::episode::{Episode, Rollout};
use rlopt_support::machine;
use rlopt_support::progress::Progress;

use super::task::Task;
use crate::config::Credit;
use crate::run::{Preparation, State};

/// A module's index in the survey, and a result for each of its job's actors or else why it failed.
pub type Outcome<T> = (usize, Result<Vec<T>>);

type BatchResult = Result<Vec<Rollout>>;

#[derive(Clone, Copy)]
pub struct Collector<'a> {
    pub task: &'a Task<'a>,
    pub preparation: &'a Preparation,
    pub progress: &'a Progress,
    /// The standard deviation with which a network's number is sampled.
    pub noise: f64,
}

/// Some of a job's rollouts, which share one start of the compiler.
struct Batch<'a> {
    /// The index of the job, and that of the batch's first actor in it.
    position: (usize, usize),
    module: usize,
    actors: &'a [Actor],
}

impl<'a> Collector<'a> {
    pub fn new(task: &'a Task, preparation: &'a Preparation, progress: &'a Progress) -> Self {
        Self { task, preparation, progress, noise: 1.0 }
    }

    /// Runs the jobs, and gives each rollout as an algorithm sees it.
    pub fn trajectories(
        self,
        networks: &[Layers],
        jobs: &[Job],
        credit: Credit,
    ) -> Result<Vec<Outcome<Trajectory>>> {
        let outcomes =
            self.run_batches(networks, jobs)?.into_par_iter().zip(jobs).map(|(batches, job)| {
                let trajectories = match self.task.compiler.has_plugin() {
                    true => joined(batches)
                        .and_then(|all| self.to_trajectories(job.module, &all, credit)),
                    false => self.despite_failures(job.module, batches, credit),
                };
                (job.module, trajectories)
            });
        Ok(outcomes.collect())
    }

    /// Runs the jobs. One fails if any of its rollouts does.
    pub fn rollouts(self, networks: &[Layers], jobs: &[Job]) -> Result<Vec<Outcome<Rollout>>> {
        let results = jobs.iter().zip(self.run_batches(networks, jobs)?);
        Ok(results.map(|(job, batches)| (job.module, joined(batches))).collect())
    }

    /// For each job, the result of each of its batches.
    fn run_batches(self, networks: &[Layers], jobs: &[Job]) -> Result<Vec<Vec<BatchResult>>> {
        let (compiler, pool) = (self.task.compiler, self.task.compiler.pool());
        let folder = machine::retry(|| Ok(tempfile::TempDir::new_in(pool.folder())?))?;
        let mut models = Vec::new();
        for (index, layers) in networks.iter().enumerate() {
            models.push(folder.path().join(format!("{index}.rlopt")));
            machine::retry(|| self.write_model(layers, &models[index]))?;
        }

        let batches = self.batches(jobs);
        let results = pool.map(&batches, |batch| {
            let module = self.preparation.survey.modules[batch.module].id;
            compiler.rollouts(module, batch.actors, &models, self.progress)
        })?;

        let mut results: Vec<_> = batches.iter().map(|batch| batch.position).zip(results).collect();
        results.sort_by_key(|(position, _)| *position);
        let mut by_job = Vec::from_iter(jobs.iter().map(|_| Vec::new()));
        for ((job, _), result) in results {
            by_job[job].push(result);
        }
        Ok(by_job)
    }

    /// The trajectories of batches that have one rollout each. It fails only if they all do. One that
    /// has failed keeps its place, with no decisions and the worst cost of the others.
    fn despite_failures(
        self,
        module: usize,
        batches: Vec<BatchResult>,
        credit: Credit,
    ) -> Result<Vec<Trajectory>> {
        let failed = Vec::from_iter((0..batches.len()).filter(|&index| batches[index].is_err()));
        let has_all_failed = failed.len() == batches.len();
        let rollouts = joined(batches.into_iter().filter(|batch| batch.is_ok() || has_all_failed))?;
        let mut trajectories = self.to_trajectories(module, &rollouts, credit)?;
        let cost = trajectories.iter().map(|it| it.cost).fold(f64::MIN, f64::max);
        for index in failed {
            trajectories.insert(index, Trajectory { cost, ..Trajectory::default() });
        }
        Ok(trajectories)
    }

    /// Takes note that a module has failed. If it would fail again, it is reported once, and left out
    /// of the run from then on.
    pub fn drop_module(self, module: usize, error: &anyhow::Error, state: &mut State) {
        let (compiler, id) = (self.task.compiler, self.preparation.survey.modules[module].id);
        if compiler.would_fail_again(id) {
            state.failed.entry(module).or_insert_with(|| {
                self.progress.skip(compiler.module_name(id), error);
                format!("{error:#}")
            });
        }
    }

    /// The model is not quantized, so that actions are drawn from the very policy that learns.
    pub fn model(self, layers: &Layers) -> Result<AlignedBytes> {
        let graph = self.preparation.inputs.graph(
            layers.clone(),
            self.task.problem.action_name(),
            self.noise,
        );
        let graph = graph.context("training has diverged; lower the learning rate")?;
        rlopt_export::compile(&graph, Precision::F32, &[])
    }

    /// The normalised features at some steps of an episode.
    pub fn observations(self, episode: &Episode, steps: &[usize]) -> Result<Vec<f32>> {
        let inputs = &self.preparation.inputs;
        let columns = episode.columns(&inputs.recorded_features())?;
        let selected = steps.iter().flat_map(|&step| columns.select(episode.row(step)));
        Ok(inputs.normalise(&Vec::from_iter(selected)))
    }

    fn write_model(self, layers: &Layers, path: &Path) -> Result<()> {
        std::fs::write(path, &*self.model(layers)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Splits the jobs into batches, the longest first.
    ///
    /// A job is one batch, unless it is so long that the other workers would be left waiting for it.
    /// Batching can move a size by a few bytes. So the split must not depend on the number of
    /// workers, or a seed would not give one model. Without the plugin, each rollout is a batch.
    fn batches(self, jobs: &[Job]) -> Vec<Batch<'_>> {
        let modules = &self.preparation.survey.modules;
        let work = |module: usize, actors: &[Actor]| modules[module].decisions * actors.len();
        let total_work: usize = jobs.iter().map(|job| work(job.module, &job.actors)).sum();
        let max_work = total_work.div_ceil(jobs.len().div_ceil(2).max(2)).max(1);

        let mut batches = Vec::new();
        for (index, Job { module, actors }) in jobs.iter().enumerate() {
            let count = work(*module, actors).div_ceil(max_work).max(1);
            let size = actors.len().div_ceil(count).max(1);
            let size = if self.task.compiler.has_plugin() { size } else { 1 };
            for (part, actors) in actors.chunks(size).enumerate() {
                batches.push(Batch { position: (index, part * size), module: *module, actors });
            }
        }
        batches.sort_by_key(|batch| Reverse(work(batch.module, batch.actors)));
        batches
    }

    fn to_trajectories(
        self,
        module: usize,
        rollouts: &[Rollout],
        credit: Credit,
    ) -> Result<Vec<Trajectory>> {
        let (objective, sharing) =
            (self.task.objective, self.preparation.survey.sharing_of(module));
        let credit = (credit == Credit::Component).then(|| objective.credit(rollouts, sharing));
        let mut trajectories = Vec::new();
        for (index, rollout) in rollouts.iter().enumerate() {
            let episode = &rollout.episode;
            let steps: Vec<usize> = episode.choices().collect();
            let action = |&step: &usize| {
                self.preparation.inputs.network_action(episode.decisions[step].chosen)
            };
            trajectories.push(Trajectory {
                observations: self.observations(episode, &steps)?,
                actions: steps.iter().map(action).collect(),
                credit: credit
                    .as_ref()
                    .map(|all| steps.iter().map(|&step| all[index][step]).collect()),
                cost: objective.cost(rollout, sharing),
            });
        }
        Ok(trajectories)
    }
}

/// The rollouts of all batches, or else the first failure.
fn joined(batches: impl IntoIterator<Item = BatchResult>) -> Result<Vec<Rollout>> {
    Ok(batches.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}
