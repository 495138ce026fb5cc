//! The first pass over the corpora: what the heuristic, and the starting point, do with each module.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use rand::seq::SliceRandom;
use rlopt_rollout::corpus::{Corpus, Module};
use rlopt_rollout::episode::Episode;
use rlopt_rollout::problem::Advisor;
use rlopt_rollout::size::Sharing;
use rlopt_rollout::workers::{Rollout, Workers};
use serde::{Deserialize, Serialize};

use super::Setting;
use super::warm_start::{Teacher, Traces};
use crate::config::Reward;
use crate::run::state::{Identity, Purpose};
use rlopt_support::progress::Progress;

/// The survey goes on past its deadline until it has this many modules to learn from.
const FEWEST_SUBJECTS: usize = 16;

/// The number of modules whose episodes are in memory at once.
pub fn chunk_size(workers: &Workers) -> usize {
    (4 * workers.count()).max(64)
}

/// A module that has decisions to make.
#[derive(Serialize, Deserialize)]
pub struct Subject {
    pub corpus: usize,
    module: usize,
    pub decisions: usize,
    /// Its cost under the heuristic.
    pub cost: f64,
    /// Its cost under the policy that the run started from.
    pub starting_cost: f64,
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
}

impl Survey {
    /// Also returns the decisions of the teacher, or else the heuristic. Modules that have not been
    /// started by `deadline` are left out.
    pub fn take(
        setting: Setting,
        identity: &Identity,
        teacher: Option<&Teacher>,
        deadline: Instant,
    ) -> Result<(Self, Traces)> {
        let Setting { problem, corpora, workers, .. } = setting;
        let random = &mut identity.random(Purpose::Survey, 0);
        let all = corpora.iter().enumerate().flat_map(|(index, corpus)| {
            (0..corpus.modules.len()).map(move |module| (index, module))
        });
        let mut order: Vec<(usize, usize)> = all.collect();
        order.shuffle(random);
        order.truncate(identity.config.survey);

        let progress = Progress::new("Tracing", order.len());
        let advisors: Vec<_> = [Advisor::Heuristic]
            .into_iter()
            .chain(teacher.map(|teacher| Advisor::Greedy(Some(&teacher.path))))
            .collect();
        let mut sharing = vec![Sharing::default(); corpora.len()];
        let (mut compiled, mut failures, mut unseen, mut traces) =
            (Vec::new(), Vec::new(), 0, Traces::default());
        let has_choices = |rollout: &Rollout| rollout.episode.choices().next().is_some();
        let usable = AtomicUsize::new(0);
        for chunk in order.chunks(chunk_size(workers)) {
            let results = workers.map(chunk, |&(corpus, module)| {
                if Instant::now() > deadline && usable.load(Ordering::Relaxed) >= FEWEST_SUBJECTS {
                    return None;
                }
                let rollouts =
                    workers.rollouts(problem, &corpora[corpus].modules[module], &advisors);
                let has_decisions = rollouts.as_ref().is_ok_and(|all| has_choices(&all[0]));
                usable.fetch_add(has_decisions.into(), Ordering::Relaxed);
                progress.step();
                Some(rollouts)
            })?;
            for (&(corpus, module), result) in chunk.iter().zip(results) {
                match result {
                    None => unseen += 1,
                    Some(Err(error)) => {
                        failures
                            .push(format!("{}: {error:#}", corpora[corpus].modules[module].name));
                        progress.note(format!("warning: skipped {}", failures[failures.len() - 1]));
                    }
                    Some(Ok(rollouts)) => {
                        let (heuristic, start) = (&rollouts[0], &rollouts[rollouts.len() - 1]);
                        if identity.config.reward == Reward::Linked {
                            sharing[corpus].add(&heuristic.size, &heuristic.episode);
                        }
                        traces.add(&start.episode, random)?;
                        let decisions = heuristic.episode.decisions.len();
                        let results = [heuristic, start].map(|Rollout { episode, size }| Rollout {
                            episode: Episode { study: episode.study.clone(), ..Episode::default() },
                            size: size.only_shared(),
                        });
                        compiled.extend(
                            (has_choices(heuristic) && has_choices(start))
                                .then_some((corpus, module, decisions, results)),
                        );
                    }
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
        let subject = |(corpus, module, decisions, results): (usize, _, _, [_; 2])| {
            let [cost, starting_cost] = results.map(|it| problem.cost(&it, &sharing[corpus]));
            Subject { corpus, module, decisions, cost, starting_cost }
        };
        let subjects: Vec<Subject> = compiled.into_iter().map(subject).collect();
        let held_out = ((subjects.len() as f64 * identity.config.validation_share).ceil() as usize)
            .min(subjects.len() - 1);
        if held_out == 0 {
            progress.note("note: no module is held out, so validation uses the training modules");
        }
        Ok((Self { subjects, held_out, skipped: failures.len(), sharing }, traces))
    }

    /// Whether the indices in a stored survey can be used with these corpora.
    pub fn fits(&self, corpora: &[Corpus]) -> bool {
        let exists = |subject: &Subject| {
            corpora.get(subject.corpus).is_some_and(|corpus| subject.module < corpus.modules.len())
        };
        self.subjects.iter().all(exists)
            && self.held_out < self.subjects.len()
            && self.sharing.len() == corpora.len()
    }
}
