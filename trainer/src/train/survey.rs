//! The first pass over the corpora: what the compiler's own heuristic does with each module.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use rand::seq::SliceRandom;
use rlopt_compile::corpus::{Corpus, Module};
use rlopt_compile::episode::Episode;
use rlopt_compile::problem::{Advisor, Problem};
use rlopt_compile::size::Sharing;
use rlopt_compile::workers::{Rollout, Workers};
use rlopt_export::Row;
use rlopt_learn::Quantiles;
use serde::{Deserialize, Serialize};

use super::reservoir::Reservoir;
use super::state::{Identity, Purpose};
use crate::progress::Progress;

/// The heuristic's decisions that are kept for the quantiles and the warm start.
const TRACE_ROWS: usize = 100_000;
/// The survey goes on past its deadline until it has this many modules to learn from.
const FEWEST_SUBJECTS: usize = 16;
/// Modules whose episodes are in memory at once.
pub const CHUNK: usize = 64;

/// A module that has decisions to make.
#[derive(Serialize, Deserialize)]
pub struct Subject {
    pub corpus: usize,
    module: usize,
    pub decisions: usize,
    /// Its cost under the heuristic.
    pub cost: f64,
}

impl Subject {
    pub fn module<'a>(&self, corpora: &'a [Corpus]) -> &'a Module {
        &corpora[self.corpus].modules[self.module]
    }
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// In a random order. The first `held_out` are only for validation.
    pub subjects: Vec<Subject>,
    pub held_out: usize,
    /// The number of modules that did not compile.
    pub skipped: usize,
    /// For each corpus.
    pub sharing: Vec<Sharing>,
    /// The policy's inputs.
    pub features: Vec<String>,
    pub quantiles: Quantiles,
}

/// The heuristic's decisions: the policy's features, and the action.
pub type Traces = Vec<(Row, u32)>;

impl Survey {
    /// Modules that have not been started by `deadline` are left out.
    pub fn take(
        problem: &dyn Problem,
        corpora: &[Corpus],
        workers: &Workers,
        identity: &Identity,
        deadline: Instant,
    ) -> Result<(Self, Traces)> {
        let random = &mut identity.random(Purpose::Survey, 0);
        let all = corpora.iter().enumerate().flat_map(|(index, corpus)| {
            (0..corpus.modules.len()).map(move |module| (index, module))
        });
        let mut order: Vec<(usize, usize)> = all.collect();
        order.shuffle(random);

        let progress = Progress::new("Tracing the heuristic", order.len());
        let mut sharing = vec![Sharing::default(); corpora.len()];
        let (mut compiled, mut failures, mut unseen) = (Vec::new(), Vec::new(), 0);
        let (mut recorded, mut traces) = (Vec::new(), Reservoir::new(TRACE_ROWS));
        let usable = AtomicUsize::new(0);
        for chunk in order.chunks(CHUNK) {
            let rollouts = workers.map(chunk, |&(corpus, module)| {
                if Instant::now() > deadline && usable.load(Ordering::Relaxed) >= FEWEST_SUBJECTS {
                    return None;
                }
                let rollout =
                    workers.rollout(problem, &corpora[corpus].modules[module], Advisor::Heuristic);
                let has_decisions =
                    rollout.as_ref().is_ok_and(|rollout| !rollout.episode.decisions.is_empty());
                usable.fetch_add(has_decisions.into(), Ordering::Relaxed);
                progress.step();
                Some(rollout)
            });
            for (&(corpus, module), rollout) in chunk.iter().zip(rollouts) {
                let Some(rollout) = rollout else {
                    unseen += 1;
                    continue;
                };
                let Rollout { episode, size } = match rollout {
                    Ok(rollout) => rollout,
                    Err(error) => {
                        failures
                            .push(format!("{}: {error:#}", corpora[corpus].modules[module].name));
                        progress.note(format!("warning: skipped {}", failures[failures.len() - 1]));
                        continue;
                    }
                };
                sharing[corpus].add(&size, &episode);
                for (index, decision) in episode.decisions.iter().enumerate() {
                    traces.offer(random, || (episode.row(index).to_vec(), decision.action));
                }
                if !episode.decisions.is_empty() {
                    compiled.push((
                        Subject { corpus, module, decisions: episode.decisions.len(), cost: 0.0 },
                        size,
                    ));
                    recorded = episode.features;
                }
            }
        }
        if failures.len() == order.len() {
            bail!("no module compiled; the first was {}", failures[0]);
        }
        ensure!(!compiled.is_empty(), "the compiler has no decisions to make in these modules");
        if unseen > 0 {
            progress.note(format!(
                "note: {unseen} of {} modules are left out; a larger --budget takes in more",
                order.len()
            ));
        }

        sharing.iter_mut().for_each(Sharing::prune);
        let with_cost = |(subject, size): (Subject, _)| {
            let cost = problem
                .cost(&Rollout { episode: Episode::default(), size }, &sharing[subject.corpus]);
            Subject { cost, ..subject }
        };
        let subjects: Vec<Subject> = compiled.into_iter().map(with_cost).collect();
        let held_out = ((subjects.len() as f64 * identity.config.validation_share).ceil() as usize)
            .min(subjects.len() - 1);
        if held_out == 0 {
            progress.note("note: no module is held out, so validation uses the training modules");
        }

        let mut traces = traces.items;
        let varies =
            |column: usize| traces.iter().any(|(row, _)| row[column] != traces[0].0[column]);
        let mut columns: Vec<usize> =
            (0..recorded.len()).filter(|&column| problem.admits(&recorded[column])).collect();
        if columns.iter().copied().any(varies) {
            columns.retain(|&column| varies(column));
        }
        let samples = |&column: &usize| traces.iter().map(|(row, _)| row[column]).collect();
        let quantiles = Quantiles::fit(columns.iter().map(samples), identity.config.quantiles);
        traces.iter_mut().for_each(|(row, _)| *row = pick(row, &columns));
        let features = columns.iter().map(|&column| recorded[column].clone()).collect();
        Ok((
            Self { subjects, held_out, skipped: failures.len(), sharing, features, quantiles },
            traces,
        ))
    }

    /// Whether the indices in a stored survey can be used with these corpora.
    pub fn fits(&self, corpora: &[Corpus]) -> bool {
        let exists = |subject: &Subject| {
            corpora.get(subject.corpus).is_some_and(|corpus| subject.module < corpus.modules.len())
        };
        self.subjects.iter().all(exists)
            && self.held_out < self.subjects.len()
            && self.sharing.len() == corpora.len()
            && self.features.len() == self.quantiles.boundaries.len()
    }

    /// A function that gives the policy's features for each of an episode's decisions.
    pub fn rows<'a>(&self, episode: &'a Episode) -> Result<impl Fn(usize) -> Row + use<'a>> {
        let column = |name: &String| {
            episode
                .features
                .iter()
                .position(|other| other == name)
                .with_context(|| format!("the plugin did not record the feature {name}"))
        };
        let columns = self.features.iter().map(column).collect::<Result<Vec<_>>>()?;
        Ok(move |decision| pick(episode.row(decision), &columns))
    }
}

fn pick(row: &[f32], columns: &[usize]) -> Row {
    columns.iter().map(|&column| row[column]).collect()
}
