//! The first runs of a host, which find the mistakes that would spoil every later one.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rand::{RngExt, SeedableRng};
use rlopt_export::graph::Dense;
use rlopt_export::{Precision, compile};
use rlopt_support::{Random, files};

use super::{Host, hang_timeout, with_retries};
use crate::episode::Episode;
use crate::problem::{Advisor, Problem};
use crate::record::decision_log::Mistake;

/// A host may fail now and then, so this many seeds, and this many modules, are tried before it
/// counts as broken.
const MAX_FAILURES: usize = 4;
/// The number of runs under the heuristic whose costs are compared.
const EQUAL_RUNS: usize = 3;
/// The most modules that are run in search of one that has decisions.
const MAX_MODULES: usize = 32;
/// The number of modules whose costs are compared with the stored ones when a run resumes.
const RECHECKED_MODULES: usize = 4;
/// Chance alone does not make this many sampled decisions all equal to the heuristic's.
const ENOUGH_DECISIONS: usize = 30;

impl Host {
    /// Runs the host on one module. It fails if the log is wrong, if equal runs differ in their
    /// costs, or if the host does not sample from a model.
    pub fn check(&self) -> Result<()> {
        let mut failures = Vec::new();
        let modules = self.setup.modules.iter().enumerate();
        for (index, module) in modules.cycle().take(MAX_MODULES) {
            let on_module = || format!("{}: on {}", self.setup.problem.path.display(), module.name);
            match self.check_on(index).with_context(on_module)? {
                Verdict::Sound => return Ok(()),
                Verdict::NoDecisions if self.setup.modules.len() <= index + 1 => break,
                Verdict::NoDecisions => {}
                Verdict::Failed(error) => failures.push(error.context(on_module())),
            }
            if failures.len() == MAX_FAILURES {
                return Err(failures.swap_remove(0).context("the host fails in its first runs"));
            }
        }
        Ok(())
    }

    /// Runs the heuristic again on the first few of the `earlier` modules, which come with the costs
    /// that they had, and describes one that has changed. A rollout that fails shows no change, and
    /// neither does a noisy host.
    pub fn changed_cost(
        &self,
        earlier: impl Iterator<Item = (usize, f64)>,
    ) -> Result<Option<String>> {
        if self.setup.rollouts.is_noisy {
            return Ok(None);
        }
        let earlier = Vec::from_iter(earlier.take(RECHECKED_MODULES));
        let rollouts =
            self.pool.map(&earlier, |&(module, _)| self.rollout(module, Advisor::Heuristic))?;
        Ok(earlier.into_iter().zip(rollouts).find_map(|((module, then), rollout)| {
            let (name, now) =
                (&self.setup.modules[module].name, rollout.ok()?.episode.reported_cost);
            (!is_same_cost(then, now))
                .then(|| format!("on {name}, the heuristic's was {then} and is now {now}"))
        }))
    }

    fn check_on(&self, module: usize) -> Result<Verdict> {
        let started = Instant::now();
        let under_heuristic =
            |_: &()| Ok(with_retries(|| self.rollout(module, Advisor::Heuristic))?.episode);
        let equal_runs: Result<Vec<Episode>> =
            self.pool.map(&[(); EQUAL_RUNS], under_heuristic)?.into_iter().collect();
        let equal_runs = match equal_runs {
            Ok(episodes) => episodes,
            Err(error) => return Ok(Verdict::Failed(unless_mistake(error)?)),
        };
        let heuristic = &equal_runs[0];
        if !self.setup.rollouts.is_noisy {
            equal_runs[1..].iter().try_for_each(|other| ensure_same_costs(heuristic, other))?;
        }
        if !heuristic.has_choices() {
            return Ok(Verdict::NoDecisions);
        }
        self.check_sampling(module, heuristic, hang_timeout(started.elapsed()))
    }

    /// Samples from a model until the host decides otherwise than its heuristic.
    fn check_sampling(
        &self,
        module: usize,
        heuristic: &Episode,
        time: Duration,
    ) -> Result<Verdict> {
        let model = self.pool.folder().join("uniform.rlopt");
        files::write(&model, &self.uniform_model(heuristic)?)?;
        let random = &mut Random::seed_from_u64(module as u64);
        let (mut same_decisions, mut failures) = (0, 0);
        while same_decisions < ENOUGH_DECISIONS {
            let advisor = Advisor::Sampling(&model, random.random());
            match self.pool.map(&[advisor], |&it| self.timed_rollout(module, it, time))?.remove(0) {
                Ok((sampled, _)) if !sampled.episode.has_same_effect(heuristic) => {
                    return Ok(Verdict::Sound);
                }
                Ok(_) => same_decisions += heuristic.choices().count(),
                Err(error) => {
                    let error = unless_mistake(error.context("with a model"))?;
                    failures += 1;
                    if failures == MAX_FAILURES {
                        return Ok(Verdict::Failed(error));
                    }
                }
            }
        }
        Ok(Verdict::Failed(anyhow!(
            "with a model and a seed, it decides as its heuristic does; it must sample from the model"
        )))
    }

    /// A model for which all actions are equally likely, or numbers near the heuristic's first.
    fn uniform_model(&self, heuristic: &Episode) -> Result<Vec<u8>> {
        let problem = &self.setup.problem;
        let outputs = problem.logits();
        let weights = vec![0.0; 2 * problem.features.len() * outputs];
        let layers = vec![Dense { weights, bias: vec![0.0; outputs], relu: false }];
        let boundaries = vec![vec![0.0]; problem.features.len()];
        let form = problem.policy_form(&[heuristic.decisions[0].applied]);
        let graph =
            form.graph(&problem.features, &boundaries, layers, problem.action_name(), 1.0)?;
        Ok(compile(&graph, Precision::F32, &[])?.to_vec())
    }
}

/// What one module has shown, if that is no mistake.
enum Verdict {
    Sound,
    NoDecisions,
    /// The host crashed, hung, wrote half a log or ignored the model. It may not do so on another.
    Failed(anyhow::Error),
}

/// Fails with a mistake in the log, and hands back any other error.
fn unless_mistake(error: anyhow::Error) -> Result<anyhow::Error> {
    if error.is::<Mistake>() { Err(error) } else { Ok(error) }
}

/// A sum that threads add up may differ in its last digits.
fn is_same_cost(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.abs().max(b.abs())
}

fn ensure_same_costs(first: &Episode, second: &Episode) -> Result<()> {
    let pairs = first.decisions.iter().zip(&second.decisions);
    let own =
        pairs.filter(|(a, b)| a.function == b.function).filter_map(|(a, b)| a.cost.zip(b.cost));
    for (a, b) in [(first.reported_cost, second.reported_cost)].into_iter().chain(own) {
        ensure!(
            is_same_cost(a, b),
            "costs differ between two equal runs: {a} and {b}. Make the host deterministic, or if \
             its cost is a time, set `noisy = true` in [rollout]"
        );
    }
    Ok(())
}
