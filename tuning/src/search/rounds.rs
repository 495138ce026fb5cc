//! A round of the search for inlining decisions: plan trials, compile them, and keep what the link
//! confirms.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use petgraph::unionfind::UnionFind;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rlopt_support::Random;

use super::End;
use super::attribution::{self, Outcome};
use super::moves;
use super::planner::{Planner, Trial};
use super::program::Program;
use super::snapshot::Snapshot;
use crate::rules::Rules;

/// More trials in a round would share the cost of confirming them, but their winners would more
/// often be in each other's way.
const MAX_TRIALS: usize = 8;
/// How often a round tries to have its winners confirmed, each time with fewer of them.
const MAX_CONFIRMATIONS: usize = 3;
/// A round takes this many modules for each worker, and no fewer than the minimum if there are that
/// many left.
const MODULES_PER_WORKER: usize = 8;
const MIN_MODULES: usize = 128;

/// The search's state between rounds. It goes over all modules in passes, a window at a time.
pub struct Search<'a> {
    pub program: Program<'a>,
    planner: Planner,
    random: Random,
    /// The modules that have not been in a window in this pass.
    waiting: Vec<usize>,
    /// Whether this pass has had anything to try.
    has_tried_moves: bool,
    /// The wall-clock time of a round, for each second of its modules' compile time.
    seconds_per_compile_second: f64,
}

impl<'a> Search<'a> {
    pub fn new(program: Program<'a>) -> Self {
        Self {
            planner: Planner::default(),
            random: Random::seed_from_u64(program.size()),
            waiting: Vec::new(),
            has_tried_moves: true,
            seconds_per_compile_second: 1.0 / program.builder.workers.count() as f64,
            program,
        }
    }

    /// Runs one round, or else says why the search is over.
    pub fn round(&mut self, deadline: Instant) -> Result<Option<End>> {
        let Some(window) = self.next_window() else { return Ok(Some(End::NothingLeft)) };
        let started = Instant::now();
        let link_model = self.program.link_model();
        let candidates = moves::enumerate(&self.program.snapshots, &window, &link_model);
        let mut trials = self.planner.plan(&candidates, MAX_TRIALS, &self.program.compile_seconds);
        if trials.is_empty() {
            return Ok(None);
        }
        self.has_tried_moves = true;
        let seconds_left = deadline.saturating_duration_since(started).as_secs_f64();
        while self.expected_seconds(&trials) > seconds_left {
            trials.pop();
            if trials.is_empty() {
                return Ok(Some(End::Budget));
            }
        }

        let outcomes = self.run_trials(&trials)?;
        let winners = attribution::winners(outcomes, link_model, &mut self.planner);
        self.keep_best(&winners, deadline)?;
        self.seconds_per_compile_second =
            started.elapsed().as_secs_f64() / self.compile_seconds(&trials);
        Ok(None)
    }

    /// The modules of the next round. There are none after a pass that had nothing to try.
    fn next_window(&mut self) -> Option<Vec<usize>> {
        if self.waiting.is_empty() {
            if !std::mem::take(&mut self.has_tried_moves) {
                return None;
            }
            let has_calls = |&module: &usize| !self.program.snapshots[module].sites.is_empty();
            self.waiting = self.program.modules_with_own_key().filter(has_calls).collect();
            self.waiting.shuffle(&mut self.random);
        }
        let size = (MODULES_PER_WORKER * self.program.builder.workers.count()).max(MIN_MODULES);
        let mut window = self.waiting.split_off(self.waiting.len().saturating_sub(size));
        window.sort_unstable();
        Some(window)
    }

    fn expected_seconds(&self, trials: &[Trial]) -> f64 {
        self.seconds_per_compile_second * self.compile_seconds(trials) + self.program.link_seconds
    }

    /// The compile time of these trials, and of confirming their winners. That takes about as long
    /// as the first trial.
    fn compile_seconds(&self, trials: &[Trial]) -> f64 {
        let mut seconds = 0.0;
        for trial in trials.iter().chain(trials.first()) {
            let modules: BTreeSet<usize> = trial.iter().flat_map(|it| it.modules()).collect();
            for module in modules {
                seconds += self.program.compile_seconds[module];
            }
        }
        seconds
    }

    /// Compiles the trials, and finds what each of their moves did.
    fn run_trials<'m>(&mut self, trials: &[Trial<'m>]) -> Result<Vec<Outcome<'m>>> {
        let mut outcomes = Vec::new();
        for (trial, snapshots) in trials.iter().zip(self.compile(trials)?) {
            for tried in trial {
                // A move that breaks the compiler, or runs past its limits, is not tried again.
                if tried.modules().any(|module| !snapshots.contains_key(&module)) {
                    self.planner.learn(tried, 0, false);
                }
            }
            outcomes.extend(attribution::outcomes(trial, &self.program.snapshots, &snapshots));
        }
        Ok(outcomes)
    }

    /// Makes the winning moves, which come best first. One wrong prediction can spoil them all, so
    /// if the link does not confirm them, it tries the better half, and so on while there is time.
    fn keep_best(&mut self, mut winners: &[Outcome], deadline: Instant) -> Result<()> {
        for _ in 0..MAX_CONFIRMATIONS {
            let started = Instant::now();
            if winners.is_empty()
                || self.keep(winners)?
                || Instant::now() + started.elapsed() > deadline
            {
                break;
            }
            winners = &winners[..winners.len() / 2];
        }
        Ok(())
    }

    /// Makes these moves if the link confirms them, and returns whether it did.
    fn keep(&mut self, winners: &[Outcome]) -> Result<bool> {
        // A move may change several modules, which must then be kept or dropped together.
        let mut groups = UnionFind::new(self.program.modules.len());
        for winner in winners {
            for (a, b) in winner.modules().zip(winner.modules().skip(1)) {
                groups.union(a, b);
            }
        }
        let moves: Trial = winners.iter().flat_map(|winner| &winner.moves).copied().collect();
        self.program.improve_calls(self.rules(&moves), &groups)
    }

    /// The rules of each module that a trial changes.
    fn rules(&self, trial: &Trial) -> BTreeMap<usize, Rules> {
        let mut rules = BTreeMap::new();
        for part in trial.iter().flat_map(|tried| &tried.parts) {
            let snapshot = &self.program.snapshots[part.module];
            part.apply(snapshot, rules.entry(part.module).or_insert_with(|| snapshot.rules()));
        }
        rules
    }

    /// For each trial, the modules that it changes, except for those that failed to compile.
    fn compile(&mut self, trials: &[Trial]) -> Result<Vec<BTreeMap<usize, Snapshot>>> {
        let batches = self.batches(trials);
        let Program { builder, modules, .. } = &self.program;
        let results = builder
            .workers
            .map(&batches, |batch| builder.try_rules(modules[batch.module], &batch.rules))?;

        let mut snapshots: Vec<_> = trials.iter().map(|_| BTreeMap::new()).collect();
        for (batch, result) in batches.into_iter().zip(results) {
            self.program.compilations[batch.module] += batch.trials.len() as u32;
            for (trial, snapshot) in batch.trials.into_iter().zip(result.unwrap_or_default()) {
                snapshots[trial].insert(batch.module, snapshot);
            }
        }
        Ok(snapshots)
    }

    /// A module's trials share one start of the compiler, unless that would take so long that other
    /// workers are left idle. The longest batch comes first.
    fn batches(&self, trials: &[Trial]) -> Vec<Batch> {
        let mut by_module = BTreeMap::<usize, Vec<(usize, Rules)>>::new();
        for (index, trial) in trials.iter().enumerate() {
            for (module, rules) in self.rules(trial) {
                by_module
                    .entry(module)
                    .or_default()
                    .push((index, rules.and(&self.program.switches[module])));
            }
        }
        let seconds = &self.program.compile_seconds;
        let per_worker = self.compile_seconds(trials) / self.program.builder.workers.count() as f64;
        let mut batches = Vec::new();
        for (module, all) in by_module {
            for chunk in all.chunks(((per_worker / seconds[module]) as usize).max(1)) {
                let (trials, rules) = chunk.iter().cloned().unzip();
                batches.push(Batch { module, trials, rules });
            }
        }
        let length = |batch: &Batch| seconds[batch.module] * batch.trials.len() as f64;
        batches.sort_by(|a, b| length(b).total_cmp(&length(a)));
        batches
    }
}

/// Some trials of one module, with its rules in each.
struct Batch {
    module: usize,
    trials: Vec<usize>,
    rules: Vec<Rules>,
}
