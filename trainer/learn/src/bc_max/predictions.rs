//! How well the network predicts the actions that it is to clone.

use crate::{Metrics, metrics};

/// The network's answer for one sample.
pub(super) struct Prediction {
    /// It rises with the probability that the network gives to any action but the first.
    pub score: f32,
    /// Whether the sample's action is any but the first.
    pub is_positive: bool,
    /// Whether the network's likeliest action is the sample's.
    pub is_right: bool,
    pub weight: f32,
}

pub(super) fn summarise(predictions: &[Prediction]) -> Metrics {
    metrics([
        ("accuracy", accuracy(predictions, |_| 1.0)),
        ("weighted_accuracy", accuracy(predictions, |prediction| prediction.weight)),
        ("auc", area_under_curve(predictions)),
    ])
}

fn accuracy(predictions: &[Prediction], weight: fn(&Prediction) -> f32) -> f64 {
    let right: f32 = predictions.iter().filter(|it| it.is_right).map(weight).sum();
    let all: f32 = predictions.iter().map(weight).sum();
    f64::from(right / all.max(1e-30))
}

/// The chance that a positive sample scores above a negative one. A tie counts half.
fn area_under_curve(predictions: &[Prediction]) -> f64 {
    let scores = |is_positive| {
        predictions.iter().filter(move |it| it.is_positive == is_positive).map(|it| it.score)
    };
    let mut negatives: Vec<f32> = scores(false).collect();
    negatives.sort_by(f32::total_cmp);
    let pairs = negatives.len() * (predictions.len() - negatives.len());
    if pairs == 0 {
        return 0.5;
    }
    let mut half_wins = 0;
    for score in scores(true) {
        half_wins += negatives.partition_point(|&other| other < score);
        half_wins += negatives.partition_point(|&other| other <= score);
    }
    half_wins as f64 / (2 * pairs) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_area_counts_pairs_in_order() {
        let scores = [(0.1, false), (0.4, false), (0.4, true), (0.8, true)];
        let predictions = scores.map(|(score, is_positive)| Prediction {
            score,
            is_positive,
            is_right: false,
            weight: 0.0,
        });
        assert_eq!(area_under_curve(&predictions), 3.5 / 4.0);
    }
}
