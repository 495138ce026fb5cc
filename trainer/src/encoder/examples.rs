//! Live ranges from real machine code: all of them, and again as they took part in LLVM's evictions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use rlopt_export::encoder::TOKEN;
use rlopt_learn::Quantiles;
use rlopt_learn::pretraining::{Example, Step};
use rlopt_rollout::corpus::Module;
use rlopt_rollout::episode::{Episode, SymbolId};
use rlopt_rollout::problem::{Advisor, Allocation, Problem, Setup};
use rlopt_rollout::study::{RANGE, opcode_id};
use rlopt_rollout::workers::Workers;

use crate::inputs::Opcodes;
use rlopt_support::progress::Progress;

const MOST_EXAMPLES: usize = 1_000_000;
const MOST_OPCODES: usize = 253;

/// Examples whose opcodes and features are still as they were recorded.
#[derive(Default)]
pub struct Collection {
    examples: Vec<(SymbolId, Example)>,
    functions: HashSet<SymbolId>,
    names: HashMap<u32, String>,
}

impl Collection {
    /// Compiles the modules, until it has enough or has some and it is too late.
    pub fn gather(
        modules: &[&Module],
        tokens: usize,
        workers: &Workers,
        is_late: impl Fn() -> bool,
    ) -> Result<Self> {
        let problem = Allocation::Evict(Setup { tokens, all_ranges: true, ..Setup::default() });
        workers.check(&problem.options(Advisor::Heuristic, None))?;
        let (mut all, progress) = (Self::default(), Progress::new("Compiling", modules.len()));
        for chunk in modules.chunks(8 * workers.count()) {
            let results = workers.map(chunk, |module| {
                progress.step();
                workers.rollout(&problem, module, Advisor::Heuristic)
            })?;
            for (module, result) in chunk.iter().zip(results) {
                match result {
                    Ok(rollout) => all.add(&rollout.episode),
                    Err(error) => {
                        progress.note(format!("warning: skipped {}: {error:#}", module.name))
                    }
                }
            }
            if all.examples.len() >= MOST_EXAMPLES || (is_late() && !all.is_empty()) {
                break;
            }
        }
        Ok(all)
    }

    /// A range counts once for each set of instructions that it has had, and a function that
    /// modules share counts once.
    fn add(&mut self, episode: &Episode) {
        self.names.extend(episode.study.opcodes.iter().map(|name| (opcode_id(name), name.clone())));
        let Some(end) = episode.features.iter().position(|name| name == RANGE) else { return };
        let (mut waiting, mut seen) = (HashMap::<_, usize>::new(), HashSet::new());
        for (index, decision) in episode.decisions.iter().enumerate() {
            let candidates = episode.row(index).chunks(episode.features.len()).enumerate();
            for (place, row) in candidates.filter(|_| !self.functions.contains(&decision.caller)) {
                let range = (decision.caller, row[end] as u32);
                let now =
                    Step { state: row[..end].into(), action: decision.action == place as f32 };
                if let Some(earlier) = waiting.remove(&range) {
                    self.examples[earlier].1.next = Some(now.clone());
                }
                let tokens = row[end + 1..].as_chunks::<TOKEN>().0.iter().copied();
                let tokens: Vec<_> = tokens.take_while(|token| token[0] != 0.0).collect();
                let opcodes: Vec<u32> = tokens.iter().map(|token| token[0] as u32).collect();
                if !tokens.is_empty() && seen.insert((range, opcodes)) {
                    waiting.insert(range, self.examples.len());
                    self.examples
                        .push((decision.caller, Example { tokens, now: Some(now), next: None }));
                }
            }
        }
        for (function, tokens) in episode.study.ranges.iter().filter(|range| !range.1.is_empty()) {
            let example = Example { tokens: tokens.as_chunks().0.into(), now: None, next: None };
            self.examples
                .extend((!self.functions.contains(function)).then_some((*function, example)));
        }
        self.functions.extend(episode.study.scores.iter().map(|function| function.0));
    }

    fn states(&self) -> impl Iterator<Item = &[f32]> {
        self.examples.iter().filter_map(|(_, example)| Some(&example.now.as_ref()?.state[..]))
    }

    /// Whether it has no eviction.
    pub fn is_empty(&self) -> bool {
        self.states().next().is_none()
    }

    /// Drops the functions whose names the other has too.
    pub fn leave_out(&mut self, other: &Self) {
        self.examples.retain(|(function, _)| !other.functions.contains(function));
    }

    /// The names of the commonest opcodes.
    pub fn vocabulary(&self) -> Vec<String> {
        let mut counts = BTreeMap::<u32, usize>::new();
        for token in self.examples.iter().flat_map(|(_, example)| &example.tokens) {
            *counts.entry(token[0] as u32).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts.iter().filter_map(|(id, _)| self.names.get(id).cloned()).take(MOST_OPCODES).collect()
    }

    /// Of the states' features.
    pub fn quantiles(&self) -> Quantiles {
        let column = |index: usize| self.states().map(|state| state[index]).collect();
        Quantiles::fit((0..self.states().next().map_or(0, <[f32]>::len)).map(column), 126)
    }

    /// As the encoder takes them.
    pub fn examples(self, vocabulary: &[String], quantiles: &Quantiles) -> Vec<Example> {
        let opcodes = Opcodes::new(vocabulary);
        let convert = |(_, mut example): (_, Example)| {
            example.tokens.iter_mut().for_each(|token| *token = opcodes.translate(*token));
            for step in example.now.iter_mut().chain(&mut example.next) {
                quantiles.normalise(std::mem::take(&mut step.state), &mut step.state);
            }
            example
        };
        self.examples.into_iter().map(convert).collect()
    }
}
