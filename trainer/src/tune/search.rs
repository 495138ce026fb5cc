//! A round of the search: plan trials, compile them, and keep what the link confirms.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rlopt_learn::Random;
use rlopt_rollout::rules::Rules;
use rlopt_rollout::sets::DisjointSets;

use super::judge;
use super::moves::{self, Move};
use super::plan::{Planner, Trial};
use super::program::Program;
use super::unit::Unit;

/// The most trials in a round. More would share the cost of confirming, but their winners would
/// more often be in each other's way.
const TRIALS: usize = 8;
/// The most modules in a round, for each worker; and the least.
const WINDOW: [usize; 2] = [8, 128];

pub struct Search<'a> {
    pub program: Program<'a>,
    /// How often each module has been compiled since this was last cleared.
    pub trials: Vec<u32>,
    planner: Planner,
    random: Random,
    /// The modules that have not had their turn in this pass.
    waiting: Vec<usize>,
    /// Whether this pass has had anything to try.
    is_busy: bool,
    /// The wall-clock time of a round, for each second of its modules' compile time.
    pace: f64,
}

/// Why a search ends.
#[derive(PartialEq)]
pub enum End {
    Budget,
    NothingLeft,
}

impl<'a> Search<'a> {
    pub fn new(program: Program<'a>) -> Self {
        Self {
            trials: vec![1; program.units.len()],
            planner: Planner::default(),
            random: Random::seed_from_u64(program.size),
            waiting: Vec::new(),
            is_busy: true,
            pace: 1.0 / program.builder.workers.count() as f64,
            program,
        }
    }

    /// One round, unless the search is over.
    pub fn round(&mut self, deadline: Instant) -> Result<Option<End>> {
        if self.waiting.is_empty() {
            if !std::mem::take(&mut self.is_busy) {
                return Ok(Some(End::NothingLeft));
            }
            self.waiting = self.program.tunable();
            self.waiting.shuffle(&mut self.random);
        }
        let size = (WINDOW[0] * self.program.builder.workers.count()).max(WINDOW[1]);
        let mut window = self.waiting.split_off(self.waiting.len().saturating_sub(size));
        window.sort_unstable();

        let (started, ledger) = (Instant::now(), self.program.ledger());
        let candidates = moves::enumerate(&self.program.units, &window, &ledger);
        let mut trials = self.planner.plan(&candidates, TRIALS, &self.program.seconds);
        if trials.is_empty() {
            return Ok(None);
        }
        self.is_busy = true;
        let left = deadline.saturating_duration_since(started).as_secs_f64();
        while self.pace * self.work(&trials) + self.program.link_seconds > left {
            trials.pop();
            if trials.is_empty() {
                return Ok(Some(End::Budget));
            }
        }

        let compiled = self.compile(&trials)?;
        let mut outcomes = Vec::new();
        for (trial, units) in trials.iter().zip(&compiled) {
            // A move that breaks the compiler, or runs past its limits, is not tried again.
            let has_failed =
                |tried: &&&Move| tried.parts.iter().any(|part| !units.contains_key(&part.module));
            trial.iter().filter(has_failed).for_each(|tried| self.planner.learn(tried, 0, false));
            outcomes.extend(judge::outcomes(trial, &self.program.units, units));
        }
        let winners = judge::winners(outcomes, ledger, &mut self.planner);
        let mut tied = DisjointSets::default();
        for winner in &winners {
            winner.modules().zip(winner.modules().skip(1)).for_each(|(a, b)| _ = tied.join(a, b));
        }
        let chosen: Trial = winners.iter().flat_map(|winner| winner.moves()).copied().collect();
        self.program.improve(&self.rules(&chosen), tied)?;
        self.pace = started.elapsed().as_secs_f64() / self.work(&trials);
        Ok(None)
    }

    /// The compile time of these trials, and of confirming their winners.
    fn work(&self, trials: &[Trial]) -> f64 {
        let modules = |trial: &Trial| -> BTreeSet<usize> {
            trial.iter().flat_map(|tried| &tried.parts).map(|part| part.module).collect()
        };
        let all = trials.iter().chain(trials.first()).flat_map(modules);
        all.map(|module| self.program.seconds[module]).sum()
    }

    fn rules(&self, trial: &Trial) -> BTreeMap<usize, Rules> {
        let mut all = BTreeMap::new();
        for part in trial.iter().flat_map(|tried| &tried.parts) {
            let unit = &self.program.units[part.module];
            part.apply(unit, all.entry(part.module).or_insert_with(|| unit.rules()));
        }
        all
    }

    /// Each trial's modules, but for those that failed.
    fn compile(&mut self, trials: &[Trial]) -> Result<Vec<BTreeMap<usize, Unit>>> {
        let Program { builder, modules, seconds, .. } = &self.program;
        let mut by_module = BTreeMap::<usize, (Vec<usize>, Vec<Rules>)>::new();
        for (index, trial) in trials.iter().enumerate() {
            for (module, rules) in self.rules(trial) {
                by_module.entry(module).or_default().extend([(index, rules)]);
            }
        }
        // A module's trials share one start of the compiler, unless other workers would be idle.
        let share = self.work(trials) / builder.workers.count() as f64;
        let mut jobs = Vec::new();
        for (&module, (indices, rules)) in &by_module {
            let size = ((share / seconds[module]) as usize).max(1);
            jobs.extend(indices.chunks(size).zip(rules.chunks(size)).map(|piece| (module, piece)));
        }
        let length = |(module, (indices, _)): &(usize, (&[usize], _))| {
            seconds[*module] * indices.len() as f64
        };
        jobs.sort_by(|a, b| length(b).total_cmp(&length(a)));
        let results = builder
            .workers
            .map(&jobs, |&(module, (_, rules))| builder.try_rules(modules[module], rules))?;

        let mut compiled: Vec<_> = trials.iter().map(|_| BTreeMap::new()).collect();
        for ((module, (indices, _)), units) in jobs.into_iter().zip(results) {
            self.trials[module] += indices.len() as u32;
            for (&index, unit) in indices.iter().zip(units.unwrap_or_default()) {
                compiled[index].insert(module, unit);
            }
        }
        Ok(compiled)
    }
}
