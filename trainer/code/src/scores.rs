//! How good a set of translations is.

use std::collections::HashMap;

use serde::Serialize;

use crate::reward::Reward;

/// Means over a set, each from 0 to 1.
#[derive(Debug, Serialize)]
pub struct Scores {
    /// The share that compiles.
    pub compile_rate: f64,
    /// The share with the same tokens as its reference.
    pub exact_match: f64,
    /// BLEU-4 over the whole set, without smoothing.
    pub bleu: f64,
    /// The match of the syntax trees.
    pub syntax: f64,
    /// The match of the data flows.
    pub dataflow: f64,
}

impl Scores {
    /// Of candidates with their references, and their rewards.
    pub fn of(pairs: &[(&str, &str)], rewards: &[Reward]) -> Self {
        let mean = |part: fn(&Reward) -> f64| {
            rewards.iter().map(part).sum::<f64>() / rewards.len().max(1) as f64
        };
        let split: Vec<_> = pairs.iter().map(|&(a, b)| [tokens(a), tokens(b)]).collect();
        Self {
            compile_rate: mean(|reward| reward.compile.max(0.0)),
            exact_match: split.iter().filter(|[a, b]| a == b).count() as f64
                / pairs.len().max(1) as f64,
            bleu: bleu(&split),
            syntax: mean(|reward| reward.syntax),
            dataflow: mean(|reward| reward.dataflow),
        }
    }
}

/// Words, and each other character that is not a space.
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

/// Papineni et al., 2002.
fn bleu(pairs: &[[Vec<&str>; 2]]) -> f64 {
    let precision = |n: usize| {
        let (mut matched, mut total) = (0, 0);
        for [candidate, reference] in pairs {
            let mut left = HashMap::<_, usize>::new();
            reference.windows(n).for_each(|gram| *left.entry(gram).or_default() += 1);
            for gram in candidate.windows(n) {
                total += 1;
                if let Some(count @ 1..) = left.get_mut(gram) {
                    (*count, matched) = (*count - 1, matched + 1);
                }
            }
        }
        f64::from(matched) / f64::from(total.max(1))
    };
    let [own, other] = [0, 1].map(|side| pairs.iter().map(|it| it[side].len()).sum::<usize>());
    let brevity = (1.0 - other as f64 / own.max(1) as f64).min(0.0).exp();
    brevity * (1..=4).map(precision).product::<f64>().powf(0.25)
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
