//! Collects rollouts: deploys networks as models, and has the workers compile modules with them.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;
use rlopt::AlignedBytes;
use rlopt_export::Precision;
use rlopt_learn::Layers;
use rlopt_learn::environment::{Actor, Job, Trajectory};
use rlopt_rollout::episode::{Episode, Rollout};
use rlopt_rollout::problem::Advisor;
use rlopt_support::machine;
use rlopt_support::progress::Progress;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::common;

use super::task::Task;
use crate::config::Credit;
use crate::run::{Preparation, State};

/// A module's index in the survey, and a result for each of its job's actors or else why it failed.
pub type Outcome<T> = (usize, Result<Vec<T>>);

#[derive(Clone, Copy)]
pub struct Collector<'a> {
    pub task: &'a Task<'a>,
    pub preparation: &'a Preparation,
    pub progress: &'a Progress,
}

/// Some of a job's rollouts, which share one start of the compiler.
struct Batch<'a> {
    /// The index of the job, and that of the batch's first actor in it.
    position: (usize, usize),
    module: usize,
    actors: &'a [Actor],
}

impl Collector<'_> {
    /// Runs the jobs, and gives each rollout as an algorithm sees it.
    pub fn trajectories(
        self,
        networks: &[Layers],
        jobs: &[Job],
        credit: Credit,
    ) -> Result<Vec<Outcome<Trajectory>>> {
        let outcomes = self.rollouts(networks, jobs)?.into_par_iter().map(|(module, result)| {
            (module, result.and_then(|rollouts| self.to_trajectories(module, &rollouts, credit)))
        });
        Ok(outcomes.collect())
    }

    /// Runs the jobs. One fails if any of its rollouts does.
    pub fn rollouts(self, networks: &[Layers], jobs: &[Job]) -> Result<Vec<Outcome<Rollout>>> {
        let Task { problem, corpora, workers, .. } = self.task;
        let folder = machine::retry(|| Ok(tempfile::TempDir::new_in(workers.folder())?))?;
        let mut models = Vec::new();
        for (index, layers) in networks.iter().enumerate() {
            models.push(folder.path().join(format!("{index}.rlopt")));
            machine::retry(|| self.write_model(layers, &models[index]))?;
        }

        let batches = self.batches(jobs);
        let results = workers.map(&batches, |batch| {
            let module = self.preparation.survey.modules[batch.module].in_corpora(corpora);
            let advisors = batch.actors.iter().map(|actor| self.options(actor, &models)).collect();
            workers.rollouts(&**problem, module, advisors)
        })?;

        let mut results: Vec<_> = batches.iter().map(|batch| batch.position).zip(results).collect();
        results.sort_by_key(|(position, _)| *position);
        let mut outcomes: Vec<Outcome<Rollout>> =
            jobs.iter().map(|job| (job.module, Ok(Vec::new()))).collect();
        for ((job, _), result) in results {
            match (&mut outcomes[job].1, result) {
                (Ok(rollouts), Ok(more)) => rollouts.extend(more),
                (outcome @ Ok(_), failure) => *outcome = failure,
                (Err(_), _) => {}
            }
        }
        Ok(outcomes)
    }

    /// Reports a module that has failed, once, and leaves it out of the run from then on.
    pub fn drop_module(self, module: usize, error: &anyhow::Error, state: &mut State) {
        state.failed.entry(module).or_insert_with(|| {
            let name = &self.preparation.survey.modules[module].in_corpora(&self.task.corpora).name;
            self.progress.skip(name, error);
            format!("{error:#}")
        });
    }

    /// The model is not quantized, so that actions are drawn from the very policy that learns.
    pub fn model(self, layers: &Layers) -> Result<AlignedBytes> {
        let graph = self.preparation.inputs.graph(layers.clone(), self.task.problem.action_name());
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

    /// The plugin's options that let an actor decide.
    fn options(self, actor: &Actor, models: &[PathBuf]) -> Options {
        let Task { problem, pack, .. } = self.task;
        match actor {
            Actor::Baseline => {
                problem.options(Advisor::Heuristic).with_some(common::TUNED, pack.as_ref())
            }
            Actor::Greedy(model) => problem.options(Advisor::Greedy(&models[*model])),
            Actor::Sampling(model, seed) => {
                problem.options(Advisor::Sampling(&models[*model], *seed))
            }
            Actor::Replay(model, actions) => {
                problem.options(Advisor::Replay(&models[*model], actions))
            }
            Actor::Reversing(model, ids) => {
                problem.options(Advisor::Reversing(&models[*model], ids))
            }
        }
    }

    /// Splits the jobs into batches, the longest first.
    ///
    /// A job is one batch, unless it is so long that the other workers would be left waiting for it.
    /// Batching can move a size by a few bytes. So the split must not depend on the number of
    /// workers, or a seed would not give one model.
    fn batches(self, jobs: &[Job]) -> Vec<Batch<'_>> {
        let modules = &self.preparation.survey.modules;
        let work = |module: usize, actors: &[Actor]| modules[module].decisions * actors.len();
        let total_work: usize = jobs.iter().map(|job| work(job.module, &job.actors)).sum();
        let max_work = total_work.div_ceil(jobs.len().div_ceil(2).max(2)).max(1);

        let mut batches = Vec::new();
        for (index, Job { module, actors }) in jobs.iter().enumerate() {
            let count = work(*module, actors).div_ceil(max_work).max(1);
            let size = actors.len().div_ceil(count).max(1);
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
            trajectories.push(Trajectory {
                observations: self.observations(episode, &steps)?,
                actions: steps.iter().map(|&step| episode.decisions[step].chosen).collect(),
                credit: credit
                    .as_ref()
                    .map(|all| steps.iter().map(|&step| all[index][step]).collect()),
                cost: objective.cost(rollout, sharing),
            });
        }
        Ok(trajectories)
    }
}
