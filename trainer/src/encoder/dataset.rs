//! Live ranges from real machine code: all of them, and again as candidates in LLVM's evictions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use rlopt_export::encoder::TOKEN;
use rlopt_learn::Quantiles;
use rlopt_learn::pretraining::{Example, Step};
use rlopt_rollout::episode::{Episode, column};
use rlopt_rollout::problem::Advisor;
use rlopt_rollout::problem::allocation::Allocation;
use rlopt_rollout::record::allocation::RANGE_FEATURE;
use rlopt_rollout::tokens::{Vocabulary, opcode_id};
use rlopt_rollout::workers::Workers;
use rlopt_support::progress::Progress;
use rlopt_toolchain::corpus::Module;
use rlopt_toolchain::symbol::SymbolId;

const MAX_EXAMPLES: usize = 1_000_000;
/// With padding and the two special opcodes, this makes a vocabulary of 256.
const MAX_OPCODES: usize = 253;
/// The number of boundaries for each feature of a candidate.
const QUANTILES: usize = 126;

/// Examples whose opcodes and features are still as they were recorded.
#[derive(Default)]
pub struct Dataset {
    /// Each example, with its function.
    examples: Vec<(SymbolId, Example)>,
    /// The functions that have been added. One that several modules share is added once.
    functions: HashSet<SymbolId>,
    opcode_names: HashMap<u32, String>,
}

impl Dataset {
    /// Compiles the modules until it has enough examples, or until it has some and `is_late`.
    pub fn collect(
        modules: &[&Module],
        tokens: usize,
        workers: &Workers,
        is_late: impl Fn() -> bool + Sync,
    ) -> Result<Self> {
        let problem = Allocation::EVICTION.recording_all_ranges(tokens);
        let progress = Progress::new("Compiling", modules.len());
        let mut dataset = Self::default();
        for chunk in modules.chunks(8 * workers.count()) {
            let has_evictions = AtomicBool::new(dataset.has_evictions());
            let results = workers.map(chunk, |module| {
                if is_late() && has_evictions.load(Ordering::Relaxed) {
                    return Ok(None);
                }
                progress.step();
                let episode = workers.rollout(&problem, module, Advisor::Heuristic)?.episode;
                has_evictions.fetch_or(episode.has_choices(), Ordering::Relaxed);
                Ok(Some(episode))
            })?;
            for (module, result) in chunk.iter().zip(results) {
                match result {
                    Ok(Some(episode)) => dataset.add(&episode),
                    Ok(None) => {}
                    Err(error) => progress.skip(&module.name, &error),
                }
            }
            if dataset.examples.len() >= MAX_EXAMPLES || (is_late() && dataset.has_evictions()) {
                break;
            }
        }
        Ok(dataset)
    }

    fn add(&mut self, episode: &Episode) {
        self.opcode_names
            .extend(episode.opcodes.iter().map(|name| (opcode_id(name), name.clone())));
        self.add_candidates(episode);
        for (function, tokens) in &episode.live_ranges {
            if !tokens.is_empty() && !self.functions.contains(function) {
                let tokens = tokens.as_chunks().0.into();
                self.examples.push((*function, Example { tokens, now: None, next: None }));
            }
        }
        self.functions.extend(episode.scores.iter().map(|score| score.function));
    }

    /// A range becomes an example once for each list of instructions that it has had as a candidate.
    fn add_candidates(&mut self, episode: &Episode) {
        // A candidate's row is its features, the number of its range, and its tokens.
        let Ok(range_column) = column(&episode.features, RANGE_FEATURE) else { return };
        // The example of each range that has not yet been a candidate again.
        let mut without_next: HashMap<_, usize> = HashMap::new();
        let mut seen = HashSet::new();
        for (step, decision) in episode.decisions.iter().enumerate() {
            if self.functions.contains(&decision.function) {
                continue;
            }
            for (candidate, row) in episode.row(step).chunks(episode.features.len()).enumerate() {
                let range = (decision.function, row[range_column] as u32);
                let is_chosen = decision.applied == candidate as f32;
                let now = Step { state: row[..range_column].into(), action: is_chosen };
                if let Some(earlier) = without_next.remove(&range) {
                    self.examples[earlier].1.next = Some(now.clone());
                }
                let padded = row[range_column + 1..].as_chunks::<TOKEN>().0.iter().copied();
                let tokens: Vec<_> = padded.take_while(|token| token[0] != 0.0).collect();
                let opcodes: Vec<u32> = tokens.iter().map(|token| token[0] as u32).collect();
                if !tokens.is_empty() && seen.insert((range, opcodes)) {
                    without_next.insert(range, self.examples.len());
                    let example = Example { tokens, now: Some(now), next: None };
                    self.examples.push((decision.function, example));
                }
            }
        }
    }

    /// The features of each example that is a candidate.
    fn states(&self) -> impl Iterator<Item = &[f32]> {
        self.examples.iter().filter_map(|(_, example)| Some(&example.now.as_ref()?.state[..]))
    }

    pub fn has_evictions(&self) -> bool {
        self.states().next().is_some()
    }

    /// Drops the examples of the functions that `other` has too.
    pub fn remove_functions_of(&mut self, other: &Self) {
        self.examples.retain(|(function, _)| !other.functions.contains(function));
    }

    /// The names of the opcodes that an encoder should know.
    pub fn commonest_opcodes(&self) -> Vec<String> {
        let mut counts = BTreeMap::<u32, usize>::new();
        for token in self.examples.iter().flat_map(|(_, example)| &example.tokens) {
            *counts.entry(token[0] as u32).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        let names = counts.iter().filter_map(|(id, _)| self.opcode_names.get(id).cloned());
        names.take(MAX_OPCODES).collect()
    }

    /// The quantiles of the candidates' features.
    pub fn quantiles(&self) -> Quantiles {
        let features = self.states().next().map_or(0, <[f32]>::len);
        let values = |feature: usize| self.states().map(|state| state[feature]).collect();
        Quantiles::fit((0..features).map(values), QUANTILES)
    }

    /// The examples as an encoder takes them: with its indices of opcodes, and normalised features.
    pub fn into_examples(self, opcodes: &[String], quantiles: &Quantiles) -> Vec<Example> {
        let vocabulary = Vocabulary::new(opcodes);
        let mut examples = Vec::new();
        for (_, mut example) in self.examples {
            for token in &mut example.tokens {
                *token = vocabulary.translate(*token);
            }
            for step in example.now.iter_mut().chain(&mut example.next) {
                quantiles.normalise(std::mem::take(&mut step.state), &mut step.state);
            }
            examples.push(example);
        }
        examples
    }
}
