//! Searches for each function's switches.
//!
//! A switch changes only its own function, so one compilation tests a move in every function of a
//! module. Each function keeps its best move, if a real link then confirms that the program shrank.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rlopt_rollout::episode::{Rollout, site_ids};
use rlopt_support::Random;
use rlopt_toolchain::symbol::SymbolId;

use super::End;
use super::program::Program;
use crate::rules::Rules;

/// The most trials of a module in one round.
const MAX_TRIALS: usize = 8;
/// Once single switches gain nothing, each function tries this many sets of a few.
const COMBINATIONS: usize = 8;
const SWITCHES_IN_COMBINATION: usize = 3;

/// The ids of the decisions that are reversed together.
type Move = Vec<u64>;

/// One module's part of the search.
#[derive(Default)]
struct Agenda {
    /// The moves that each function has yet to try, the most promising first.
    moves: BTreeMap<SymbolId, VecDeque<Move>>,
    /// How often `moves` has been filled.
    passes: u64,
    /// Whether the module is to be compiled once as it is, to fill `moves` from.
    needs_moves: bool,
    /// Whether any move has gained since they were filled.
    has_gained: bool,
}

impl Agenda {
    fn trials_left(&self) -> usize {
        self.moves.values().map(VecDeque::len).max().unwrap_or(0)
    }

    /// The first pass tries each switch alone, and later ones take turns with combinations.
    fn fill(&mut self, baseline: &Rollout, is_linked: impl Fn(SymbolId) -> bool) {
        let (episode, ids) = (&baseline.episode, site_ids(&baseline.episode.decisions));
        let mut switches = BTreeMap::<_, Vec<u64>>::new();
        for step in episode.choices() {
            switches.entry(episode.decisions[step].function).or_default().push(ids[step]);
        }
        for (name, ids) in switches.into_iter().filter(|(name, _)| is_linked(*name)) {
            let Some(function) = baseline.size.function(name) else { continue };
            // Functions with the same code must try the same moves, or the linker cannot fold them.
            let random = &mut Random::seed_from_u64(function.code.wrapping_add(self.passes));
            let moves = if self.passes.is_multiple_of(2) {
                ids.sample(random, ids.len()).map(|&id| vec![id]).collect()
            } else {
                let draw = |_| ids.sample(random, SWITCHES_IN_COMBINATION).copied().collect();
                (0..COMBINATIONS).map(draw).collect()
            };
            self.moves.insert(name, moves);
        }
        self.passes += 1;
        (self.needs_moves, self.has_gained) = (false, false);
    }

    /// Takes the next moves of every function, and returns those of each trial.
    fn take(&mut self, trials: usize) -> Vec<Vec<(SymbolId, Move)>> {
        let next = |moves: &mut BTreeMap<SymbolId, VecDeque<Move>>| {
            moves.iter_mut().filter_map(|(&name, queue)| Some((name, queue.pop_front()?))).collect()
        };
        (0..trials.min(self.trials_left())).map(|_| next(&mut self.moves)).collect()
    }
}

/// Some trials of one module, which share one start of the compiler.
struct Batch {
    module: usize,
    trials: Vec<Vec<(SymbolId, Move)>>,
}

/// The search's state between rounds.
pub struct SwitchSearch {
    agendas: BTreeMap<usize, Agenda>,
    /// The wall-clock time of a round, for each second of its compilations.
    seconds_per_compile_second: f64,
}

impl SwitchSearch {
    pub fn new(program: &Program) -> Self {
        let agenda = |module| (module, Agenda { needs_moves: true, ..Agenda::default() });
        Self {
            agendas: program.modules_with_own_key().map(agenda).collect(),
            seconds_per_compile_second: 1.0 / program.builder.workers.count() as f64,
        }
    }

    /// Runs one round, or else says why the search is over.
    pub fn round(&mut self, program: &mut Program, deadline: Instant) -> Result<Option<End>> {
        for agenda in self.agendas.values_mut().filter(|it| it.trials_left() == 0) {
            agenda.needs_moves |= agenda.has_gained || agenda.passes == 1;
        }
        let started = Instant::now();
        let seconds_left = deadline.saturating_duration_since(started).as_secs_f64();
        if self.compile_seconds(program, 1) == 0.0 {
            return Ok(Some(End::NothingLeft));
        }
        let fits = |&trials: &usize| {
            self.seconds_per_compile_second * self.compile_seconds(program, trials)
                + program.link_seconds
                <= seconds_left
        };
        let Some(trials) = (1..=MAX_TRIALS).rev().find(fits) else { return Ok(Some(End::Budget)) };
        let (compile_seconds, is_only_filling) = (
            self.compile_seconds(program, trials),
            self.agendas.values().all(|it| it.trials_left() == 0),
        );

        let batches = self.batches(program, trials);
        let results = program.builder.workers.map(&batches, |batch| {
            let ids = |trial: &Vec<(SymbolId, Move)>| {
                trial.iter().flat_map(|(_, reversed)| reversed).copied().collect()
            };
            program.try_switches(batch.module, batch.trials.iter().map(ids).collect())
        })?;
        let mut by_module = BTreeMap::<usize, Vec<_>>::new();
        for (batch, result) in batches.into_iter().zip(results) {
            program.compilations[batch.module] += batch.trials.len() as u32;
            match result {
                Ok(rollouts) => by_module.entry(batch.module).or_default().push((batch, rollouts)),
                // A move that breaks the compiler ends the search in its module.
                Err(_) => drop(self.agendas.remove(&batch.module)),
            }
        }
        let mut changed = BTreeMap::new();
        for (module, batches) in by_module {
            changed.extend(self.winners(program, module, &batches).map(|rules| (module, rules)));
        }
        if !changed.is_empty() && !program.improve_switches(&changed)? {
            // What the link has refused must not keep the search going.
            for module in changed.keys() {
                self.agendas.entry(*module).or_default().has_gained = false;
            }
        }
        if !is_only_filling {
            self.seconds_per_compile_second = started.elapsed().as_secs_f64() / compile_seconds;
        }
        Ok(None)
    }

    /// The compile time of a round with at most so many trials. It includes the baseline of each
    /// module, and confirming the winners.
    fn compile_seconds(&self, program: &Program, trials: usize) -> f64 {
        let compilations = |agenda: &Agenda| match agenda.trials_left().min(trials) {
            0 => usize::from(agenda.needs_moves),
            trials => trials + 2,
        };
        let seconds = &program.compile_seconds;
        self.agendas.iter().map(|(&module, it)| seconds[module] * compilations(it) as f64).sum()
    }

    /// A module is one batch, unless that would take so long that other workers are left idle. The
    /// longest batch comes first.
    fn batches(&mut self, program: &Program, trials: usize) -> Vec<Batch> {
        let per_worker =
            self.compile_seconds(program, trials) / program.builder.workers.count() as f64;
        let (seconds, mut batches) = (&program.compile_seconds, Vec::new());
        for (&module, agenda) in &mut self.agendas {
            if agenda.needs_moves {
                batches.push(Batch { module, trials: Vec::new() });
            }
            let taken = agenda.take(trials);
            let parts = (seconds[module] * taken.len() as f64 / per_worker).ceil().max(1.0);
            for part in taken.chunks(taken.len().div_ceil(parts as usize).max(1)) {
                batches.push(Batch { module, trials: part.to_vec() });
            }
        }
        let length = |batch: &Batch| seconds[batch.module] * (1 + batch.trials.len()) as f64;
        batches.sort_by(|a, b| length(b).total_cmp(&length(a)));
        batches
    }

    /// The module's rules for switches with each function's best move, unless none gains. The other
    /// moves that gain are tried again on top of it.
    fn winners(
        &mut self,
        program: &Program,
        module: usize,
        batches: &[(Batch, Vec<Rollout>)],
    ) -> Option<Rules> {
        let (agenda, baseline) = (self.agendas.get_mut(&module)?, &batches[0].1[0]);
        if agenda.needs_moves {
            agenda.fill(baseline, |name| program.is_linked(name));
            return None;
        }
        let mut gains = BTreeMap::<SymbolId, Vec<(u64, &Move)>>::new();
        for (batch, rollouts) in batches {
            for (trial, rollout) in batch.trials.iter().zip(&rollouts[1..]) {
                for (name, tried) in trial {
                    let bytes = |it: &Rollout| it.size.function(*name).map(|it| it.bytes);
                    if let (Some(before), Some(after)) = (bytes(baseline), bytes(rollout))
                        && after < before
                    {
                        gains.entry(*name).or_default().push((before - after, tried));
                    }
                }
            }
        }
        let decisions = &baseline.episode.decisions;
        let is_set: BTreeMap<u64, bool> = site_ids(decisions)
            .into_iter()
            .zip(decisions.iter().map(|it| it.applied != 0.0))
            .collect();
        let mut rules = program.switches[module].clone();
        for (name, found) in &mut gains {
            found.sort_by_key(|&(gain, _)| gain);
            let (_, best) = found.pop()?;
            for id in best {
                rules.set(*id, !*is_set.get(id)?);
            }
            let queue = agenda.moves.entry(*name).or_default();
            found.iter().for_each(|&(_, other)| queue.push_front(other.clone()));
        }
        agenda.has_gained |= !gains.is_empty();
        (!gains.is_empty()).then_some(rules)
    }
}
