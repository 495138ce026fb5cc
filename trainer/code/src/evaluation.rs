//! Translates a set of examples, and scores the translations.

use std::collections::HashMap;

use anyhow::Result;
use rlopt_support::progress::Progress;
use serde::Serialize;

use crate::data::Example;
use crate::model::{Decoding, Model};
use crate::reward::{Reward, RewardFunction};

/// How many sources are translated together.
const BATCH: usize = 32;

/// Translates each example's source by greedy decoding, into at most `max_length` tokens.
pub fn translate(model: &Model, examples: &[Example], max_length: usize) -> Result<Vec<String>> {
    // The examples may hold the tokens of another model.
    let mut sources = Vec::new();
    for example in examples {
        sources.push(model.tokenizer.encode(&example.pair.source)?);
    }
    // Sources of similar length go together, which saves padding.
    let mut order: Vec<usize> = (0..sources.len()).collect();
    order.sort_by_key(|&index| sources[index].len());

    let progress = Progress::new("Translating", sources.len().div_ceil(BATCH));
    let mut translations = vec![String::new(); sources.len()];
    for indices in order.chunks(BATCH) {
        let batch: Vec<&[i64]> = indices.iter().map(|&index| &sources[index][..]).collect();
        let outputs = model.generate(&batch, 1, max_length, Decoding::Greedy);
        for (&index, output) in indices.iter().zip(outputs) {
            translations[index] = model.tokenizer.decode(&output)?;
        }
        progress.step();
    }
    Ok(translations)
}

/// A translation of each example, and how good they are.
pub struct Evaluation {
    /// The translations, in the order of the examples.
    pub translations: Vec<String>,
    /// The reward of each translation.
    pub rewards: Vec<Reward>,
    /// The scores of all translations together.
    pub scores: Scores,
}

impl Evaluation {
    /// Compares each translation with its example's target.
    pub fn new(
        translations: Vec<String>,
        examples: &[Example],
        reward_function: &RewardFunction,
    ) -> Result<Self> {
        let targets = examples.iter().map(|example| example.pair.target.as_str());
        let pairs: Vec<_> = translations.iter().map(String::as_str).zip(targets).collect();
        let rewards = reward_function.rewards(&pairs)?;
        let scores = Scores::of(&pairs, &rewards);
        Ok(Self { translations, rewards, scores })
    }
}

/// Means over a set of translations, each from 0 to 1.
#[derive(Debug, Serialize)]
pub struct Scores {
    /// The share that compiles.
    pub compile_rate: f64,
    /// The share that has the same tokens as its reference.
    pub exact_match: f64,
    /// BLEU-4 over the whole set, without smoothing.
    pub bleu: f64,
    /// The match of the syntax trees.
    pub syntax: f64,
    /// The match of the data flows.
    pub dataflow: f64,
}

impl Scores {
    /// Each pair is a candidate and its reference.
    fn of(pairs: &[(&str, &str)], rewards: &[Reward]) -> Self {
        let tokenized: Vec<_> = pairs
            .iter()
            .map(|(candidate, reference)| [tokens(candidate), tokens(reference)])
            .collect();
        let exact = tokenized.iter().filter(|[candidate, reference]| candidate == reference);
        Self {
            compile_rate: Reward::mean(rewards, |reward| reward.compile.max(0.0)),
            exact_match: exact.count() as f64 / pairs.len().max(1) as f64,
            bleu: bleu(&tokenized),
            syntax: Reward::mean(rewards, |reward| reward.syntax),
            dataflow: Reward::mean(rewards, |reward| reward.dataflow),
        }
    }
}

/// Splits code into words and single characters of punctuation. White space is dropped.
fn tokens(code: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut tokens, mut rest) = (Vec::new(), code.trim_start());
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
        let (token, after) = rest.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

/// BLEU-4 (Papineni et al., 2002) of candidates against their references.
fn bleu(pairs: &[[Vec<&str>; 2]]) -> f64 {
    let candidate_length: usize = pairs.iter().map(|[candidate, _]| candidate.len()).sum();
    let reference_length: usize = pairs.iter().map(|[_, reference]| reference.len()).sum();
    let brevity_penalty =
        (1.0 - reference_length as f64 / candidate_length.max(1) as f64).min(0.0).exp();
    let precisions: f64 = (1..=4).map(|n| ngram_precision(pairs, n)).product();
    brevity_penalty * precisions.powf(0.25)
}

/// The share of the candidates' n-grams that match. Each n-gram of a reference matches only once.
fn ngram_precision(pairs: &[[Vec<&str>; 2]], n: usize) -> f64 {
    let (mut matched, mut total) = (0, 0);
    for [candidate, reference] in pairs {
        let mut unmatched: HashMap<&[&str], usize> = HashMap::new();
        for ngram in reference.windows(n) {
            *unmatched.entry(ngram).or_default() += 1;
        }
        for ngram in candidate.windows(n) {
            total += 1;
            if let Some(count @ 1..) = unmatched.get_mut(ngram) {
                *count -= 1;
                matched += 1;
            }
        }
    }
    f64::from(matched) / f64::from(total.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bleu_clips_repeats_and_penalises_brevity() {
        let score = |a, b| Scores::of(&[(a, b)], &[]);
        let same = score("f(x_1+é);", "f ( x_1 + é ) ;");
        assert_eq!((same.bleu, same.exact_match), (1.0, 1.0));
        assert!((score("a b c d", "a b c d e").bleu - (-0.25f64).exp()).abs() < 1e-12);
        let precisions = 4.0 / 5.0 * 3.0 / 4.0 * 2.0 / 3.0 * 1.0 / 2.0;
        assert!((score("a b c d d", "a b c d e").bleu - f64::powf(precisions, 0.25)).abs() < 1e-12);
        assert_eq!(score("", "a").bleu, 0.0);
    }
}
