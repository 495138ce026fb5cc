//! The steps of a run: the warm start, an iteration, a validation.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::seq::SliceRandom;
use rlopt_compile::corpus::Corpus;
use rlopt_compile::files;
use rlopt_compile::problem::{Advisor, Problem};
use rlopt_compile::workers::{Rollout, Workers};
use rlopt_export::{Precision, Row};
use rlopt_learn::replay::Replay;
use rlopt_learn::{Adam, Arrays, Batch, Network, cloning, ppo};

use super::reservoir::Reservoir;
use super::state::{Identity, Purpose, State, Step};
use super::survey::{CHUNK, Survey};
use crate::config::Credit;
use crate::progress::{Progress, note};
use crate::run::{Policy, RunFolder, archive};

/// Rows of features that a policy keeps for calibration, and again for checking.
const RECORDED_ROWS: usize = 10_000;
/// More validation modules than this would cost more than they tell.
const MAX_VALIDATION: usize = 256;

pub struct Learner<'a> {
    problem: &'a dyn Problem,
    corpora: &'a [Corpus],
    workers: &'a Workers,
    folder: &'a RunFolder,
    survey: Survey,
    calibration: Vec<Row>,
    network: Network,
    adam: Adam,
    replay: Replay,
    pub state: State,
}

impl<'a> Learner<'a> {
    /// Surveys the corpora, and clones the heuristic.
    pub fn start(
        problem: &'a dyn Problem,
        corpora: &'a [Corpus],
        workers: &'a Workers,
        folder: &'a RunFolder,
        identity: Identity,
        deadline: Instant,
    ) -> Result<Self> {
        let (survey, mut traces) = Survey::take(problem, corpora, workers, &identity, deadline)?;
        let random = &mut identity.random(Purpose::WarmStart, 1);
        traces.shuffle(random);
        let calibration =
            traces.iter().take(RECORDED_ROWS).flat_map(|(row, _)| row).copied().collect();
        archive::write(
            &folder.survey(),
            &survey,
            &Arrays::from([("calibration".into(), calibration)]),
        )?;

        let state = State {
            identity,
            seconds: 0.0,
            baselines: [].into(),
            failed: [].into(),
            history: vec![Step::default()],
        };
        let learner = Self::open(problem, corpora, workers, folder, state)?;
        let mut batch = Batch::default();
        traces.iter().for_each(|(row, action)| batch.push(&survey.quantiles, row, *action, 0.0));
        let repeated = cloning::train(
            &learner.network,
            &batch,
            &learner.state.identity.config.cloning,
            random,
        );
        note(format!(
            "Training on {} modules, validating on {}. The warm start repeats {:.1}% of the heuristic's decisions.",
            survey.subjects.len() - survey.held_out,
            learner.validation_subjects().len(),
            100.0 * repeated
        ));
        Ok(learner)
    }

    /// Continues from a checkpoint.
    pub fn resume(
        problem: &'a dyn Problem,
        corpora: &'a [Corpus],
        workers: &'a Workers,
        folder: &'a RunFolder,
        state: State,
        arrays: &Arrays,
    ) -> Result<Self> {
        let damaged = || format!("{} is damaged", folder.checkpoint().display());
        ensure!(!state.history.is_empty(), damaged());
        let mut learner = Self::open(problem, corpora, workers, folder, state)?;
        learner.network.load(arrays).with_context(damaged)?;
        learner.adam.load(arrays).with_context(damaged)?;
        learner.replay.load(arrays, problem.actions()).with_context(damaged)?;
        Ok(learner)
    }

    fn open(
        problem: &'a dyn Problem,
        corpora: &'a [Corpus],
        workers: &'a Workers,
        folder: &'a RunFolder,
        state: State,
    ) -> Result<Self> {
        let (survey, arrays): (Survey, _) = archive::read(&folder.survey())?;
        let calibration = arrays
            .get("calibration")
            .filter(|_| survey.fits(corpora) && !survey.features.is_empty());
        let calibration =
            calibration.with_context(|| format!("{} is damaged", folder.survey().display()))?;
        let calibration = calibration.chunks(survey.features.len()).map(<[f32]>::to_vec).collect();
        let sizes =
            [&[survey.quantiles.width()], &state.identity.config.hidden[..], &[problem.actions()]]
                .concat();
        let network = Network::new(&sizes, &mut state.identity.random(Purpose::WarmStart, 0));
        let (adam, replay) = (Adam::new(&network), Replay::new(sizes[0]));
        Ok(Self {
            problem,
            corpora,
            workers,
            folder,
            survey,
            calibration,
            network,
            adam,
            replay,
            state,
        })
    }

    pub fn save(&mut self, seconds: f64) -> Result<()> {
        self.state.seconds = seconds;
        self.latest().seconds = seconds;
        let mut arrays = Arrays::new();
        self.network.save(&mut arrays)?;
        self.adam.save(&mut arrays)?;
        self.replay.save(&mut arrays);
        archive::write(&self.folder.checkpoint(), &self.state, &arrays)?;
        files::write(&self.folder.metrics(), self.state.csv().as_bytes())
    }

    pub fn skipped(&self) -> usize {
        self.survey.skipped + self.state.failed.len()
    }

    /// A line for the progress bar.
    pub fn status(&self) -> String {
        let latest =
            self.state.history.iter().rev().find_map(|step| step.validation).unwrap_or(0.0);
        let best = self.state.best().map_or(0.0, |best| best.1);
        format!(
            "iteration {}: size {:+.2}% against -Oz (best {:+.2}%)",
            self.state.iteration(),
            100.0 * latest,
            100.0 * best
        )
    }

    /// Draws rollouts of a few modules, and learns from them.
    pub fn iterate(&mut self, progress: &Progress) -> Result<()> {
        let config = self.state.identity.config.clone();
        let random = &mut self.state.identity.random(Purpose::Iteration, self.state.iteration());
        let subjects = self.next_subjects()?;
        let model = self.deploy(&self.policy()?)?;
        let seeded = |&subject: &usize| (subject, Advisor::Sampling(&model, random.random()));
        let jobs: Vec<_> = subjects
            .iter()
            .flat_map(|subject| vec![subject; config.rollouts])
            .map(seeded)
            .collect();
        let results = self.roll(&jobs, progress);

        let mut batch = Batch::default();
        for (&subject, group) in subjects.iter().zip(results.chunks(config.rollouts)) {
            let group: Vec<&Rollout> = group.iter().flatten().collect();
            for (rollout, advantages) in group.iter().zip(self.advantages(subject, &group)) {
                let row = self.survey.rows(&rollout.episode)?;
                for (index, (decision, advantage)) in
                    rollout.episode.decisions.iter().zip(advantages).enumerate()
                {
                    batch.push(&self.survey.quantiles, &row(index), decision.action, advantage);
                }
            }
        }
        let update = ppo::update(
            &self.network,
            &mut self.adam,
            &batch,
            &config.ppo,
            self.state.iteration(),
            random,
        );
        let rate = config.ppo.learning_rate * config.ppo.decay(self.state.iteration());
        self.replay.learn(&self.network, &mut self.adam, &batch, &config.replay, rate, random);

        let baselines = &self.state.baselines;
        let heuristic: f64 = baselines
            .keys()
            .filter_map(|&subject| self.survey.subjects.get(subject))
            .map(|subject| subject.cost)
            .sum();
        let training = change(baselines.values().sum(), heuristic);
        self.state.history.push(Step { rollouts: jobs.len(), training, update, ..Step::default() });
        Ok(())
    }

    /// The next modules in a random order that is drawn anew for each pass, the longest first.
    fn next_subjects(&self) -> Result<Vec<usize>> {
        let mut all = self.usable(self.survey.held_out..self.survey.subjects.len());
        ensure!(!all.is_empty(), "every training module has failed");
        let count = self.state.identity.config.modules.min(all.len());
        let (iteration, per_pass) = (self.state.iteration(), (all.len() / count) as u64);
        all.shuffle(&mut self.state.identity.random(Purpose::ModuleOrder, iteration / per_pass));
        let mut chosen = all[(iteration % per_pass) as usize * count..][..count].to_vec();
        chosen.sort_by_key(|&subject| Reverse(self.survey.subjects[subject].decisions));
        Ok(chosen)
    }

    /// The advantage of each decision in a module's rollouts. Also moves the module's baseline.
    fn advantages(&mut self, index: usize, group: &[&Rollout]) -> Vec<Vec<f32>> {
        if group.is_empty() {
            return Vec::new();
        }
        let (config, subject) = (&self.state.identity.config, &self.survey.subjects[index]);
        let sharing = &self.survey.sharing[subject.corpus];
        let costs: Vec<f64> =
            group.iter().map(|rollout| self.problem.cost(rollout, sharing)).collect();
        let mean = costs.iter().sum::<f64>() / costs.len() as f64;
        let baseline = self.state.baselines.get(&index).copied().unwrap_or(mean);
        self.state.baselines.insert(index, mean + config.baseline_decay * (baseline - mean));

        let filled = |rollout: &Rollout, advantage: f64| {
            vec![advantage as f32; rollout.episode.decisions.len()]
        };
        if config.credit == Credit::Module {
            return group
                .iter()
                .zip(costs)
                .map(|(rollout, cost)| filled(rollout, -change(cost, baseline)))
                .collect();
        }
        let mut advantages: Vec<_> = group.iter().map(|rollout| filled(rollout, 0.0)).collect();
        for a in 0..group.len() {
            for b in 0..a {
                for (side, credit) in
                    [a, b].into_iter().zip(self.problem.credit([group[a], group[b]], sharing))
                {
                    advantages[side]
                        .iter_mut()
                        .zip(credit)
                        .for_each(|(advantage, credit)| *advantage += credit);
                }
            }
        }
        advantages
    }

    /// Measures the policy's likeliest decisions on the validation modules, and keeps it if it is
    /// the best so far.
    pub fn validate(&mut self, progress: &Progress) -> Result<()> {
        let mut policy = self.policy()?;
        let model = self.deploy(&policy)?;
        let random = &mut self.state.identity.random(Purpose::Validation, self.state.iteration());
        let jobs: Vec<_> = self
            .validation_subjects()
            .into_iter()
            .map(|subject| (subject, Advisor::Greedy(Some(&model))))
            .collect();
        let (mut cost, mut heuristic, mut rows) = (0.0, 0.0, Reservoir::new(RECORDED_ROWS));
        for jobs in jobs.chunks(CHUNK) {
            for (&(subject, _), rollout) in jobs.iter().zip(self.roll(jobs, progress)) {
                let subject = &self.survey.subjects[subject];
                heuristic += subject.cost;
                // The policy may be why it failed, so a failure counts as doubling the module.
                let Some(rollout) = rollout else {
                    cost += 2.0 * subject.cost;
                    continue;
                };
                cost += self.problem.cost(&rollout, &self.survey.sharing[subject.corpus]);
                let row = self.survey.rows(&rollout.episode)?;
                (0..rollout.episode.decisions.len())
                    .for_each(|decision| rows.offer(random, || row(decision)));
            }
        }

        policy.validation = change(cost, heuristic);
        if self.state.best().is_none_or(|(_, best)| policy.validation < best) {
            (policy.calibration, policy.held_out) = (self.calibration.clone(), rows.items);
            policy.write(&self.folder.best())?;
        }
        self.latest().validation = Some(policy.validation);
        Ok(())
    }

    fn validation_subjects(&self) -> Vec<usize> {
        let mut subjects = self.usable(0..self.survey.held_out);
        if subjects.is_empty() {
            subjects = self.usable(0..self.survey.subjects.len());
        }
        subjects.truncate(MAX_VALIDATION);
        subjects.sort_by_key(|&subject| Reverse(self.survey.subjects[subject].decisions));
        subjects
    }

    fn usable(&self, subjects: std::ops::Range<usize>) -> Vec<usize> {
        subjects.filter(|subject| !self.state.failed.contains_key(subject)).collect()
    }

    /// Compiles each job. A module that fails is reported once, and left out from then on.
    fn roll(&mut self, jobs: &[(usize, Advisor)], progress: &Progress) -> Vec<Option<Rollout>> {
        let (problem, workers, corpora, subjects) =
            (self.problem, self.workers, self.corpora, &self.survey.subjects);
        let results = workers.map(jobs, |&(subject, advisor)| {
            workers.rollout(problem, subjects[subject].module(corpora), advisor)
        });
        let mut fail = |subject: usize, error: anyhow::Error| {
            self.state.failed.entry(subject).or_insert_with(|| {
                progress.note(format!(
                    "warning: skipped {}: {error:#}",
                    subjects[subject].module(corpora).name
                ));
                format!("{error:#}")
            });
        };
        jobs.iter()
            .zip(results)
            .map(|(job, result)| result.map_err(|error| fail(job.0, error)).ok())
            .collect()
    }

    fn latest(&mut self) -> &mut Step {
        self.state.history.last_mut().expect("the history starts with the warm start")
    }

    fn policy(&self) -> Result<Policy> {
        let identity = &self.state.identity;
        let metadata = [
            ("problem", identity.problem.clone()),
            ("llvm", identity.clang.clone()),
            ("pipeline", "-Oz".into()),
            ("algorithm", "ppo".into()),
            ("seed", identity.seed.to_string()),
            ("iteration", self.state.iteration().to_string()),
        ];
        Ok(Policy {
            decision: self.problem.decision().into(),
            features: self.survey.features.clone(),
            quantiles: self.survey.quantiles.clone(),
            metadata: metadata.map(|(key, value)| (key.into(), value)).into(),
            validation: 0.0,
            layers: self.network.layers()?,
            calibration: Vec::new(),
            held_out: Vec::new(),
        })
    }

    /// Writes the model that rollouts load. It is not quantized, so that their actions are drawn
    /// from the very policy that learns from them.
    fn deploy(&self, policy: &Policy) -> Result<PathBuf> {
        let graph = policy.graph().context("training has diverged; lower ppo.learning_rate")?;
        let path = self.workers.folder().join("policy.rlopt");
        files::write(&path, &rlopt_export::compile(&graph, Precision::F32, &[])?)?;
        Ok(path)
    }
}

/// `cost` against `reference`, as a share of it.
fn change(cost: f64, reference: f64) -> f64 {
    (cost - reference) / reference.max(1.0)
}
