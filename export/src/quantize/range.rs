//! The values that the 128 levels of each input of a w8a8 layer stand for.

use rlopt::format::MAX_BYTE_LEVEL;

use super::{QUIETEST, largest_weights};
use crate::graph::Dense;

const TOP: f64 = MAX_BYTE_LEVEL as f64;
/// Each end of a range is tried at these shares of the way out to the furthest sample.
const CLIPS: [f64; 9] = [1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3];
/// Few samples understate a range, so it is widened by this over the root of their number.
const HEADROOM: f64 = 3.0;

/// Level `n` stands for `low + n × step`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    pub low: f64,
    pub step: f64,
}

impl Range {
    /// The range of an input that can only take these values.
    pub fn covering(values: &[f32]) -> Self {
        let (low, high) = extremes(values.iter().map(|&x| x.into()));
        Self { low, step: (high - low) / TOP }
    }

    /// A value in units of levels, before it is rounded. With a step of zero there is one level.
    pub fn position(self, value: f64) -> f64 {
        if self.step > 0.0 { (value - self.low) / self.step } else { 0.0 }
    }

    /// The nearest level.
    pub fn level(self, value: f64) -> u8 {
        self.position(value).round().clamp(0.0, TOP) as u8
    }
}

fn extremes(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)))
}

/// A range for each input of a layer, given at least one row of samples.
pub(super) fn fit(layer: &Dense, samples: &[f32]) -> Vec<Range> {
    let depth = layer.depth();
    let column = |k: usize| samples[k..].iter().step_by(depth).map(|&x| f64::from(x)).collect();
    let columns: Vec<Vec<f64>> = (0..depth).map(column).collect();
    let mut ends: Vec<(f64, f64)> = columns.iter().map(|column| clip(column)).collect();

    // An input that hardly moved may move on other rows. Widening its range costs little.
    let weights = largest_weights(layer);
    let effects = ends.iter().zip(&weights).map(|((low, high), weight)| (high - low) * weight);
    let least_effect = QUIETEST * effects.sum::<f64>() / depth as f64;
    for ((low, high), &weight) in ends.iter_mut().zip(&weights).filter(|(_, w)| **w > 0.0) {
        *high = high.max(*low + least_effect / weight);
    }

    let count = (samples.len() / depth) as f64;
    let used = (TOP / (1.0 + HEADROOM / count.sqrt())).floor();
    let with_headroom = |(low, high): (f64, f64)| {
        if high <= low {
            return Range { low, step: 0.0 };
        }
        // Both ends stay on a level, so that a flag is exact. An input that was never negative gets
        // no level under zero, which also makes the lowest level a ReLU.
        let step = (high - low) / used;
        let room = if low < 0.0 { TOP } else { low / step };
        Range { low: low - step * room.min((TOP - used) / 2.0).floor(), step }
    };
    ends.into_iter().map(with_headroom).collect()
}

/// The ends of the range that has the least squared error, from clipping and rounding together.
fn clip(samples: &[f64]) -> (f64, f64) {
    let (least, most) = extremes(samples.iter().copied());
    let centre = 0f64.clamp(least, most);
    let error = |&(low, high): &(f64, f64)| {
        // Samples at the lowest level, such as the zeros of a ReLU, are not rounded.
        let rounding = ((high - low) / TOP).powi(2) / 12.0;
        let each = |&x: &f64| {
            if x > low && x < high { rounding } else { (x - x.clamp(low, high)).powi(2) }
        };
        samples.iter().map(each).sum::<f64>()
    };
    let best = |candidates: [(f64, f64); CLIPS.len()]| {
        let scored = candidates.into_iter().map(|ends| (error(&ends), ends));
        scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or((least, most), |(_, ends)| ends)
    };
    let (_, high) = best(CLIPS.map(|share| (least, centre + share * (most - centre))));
    best(CLIPS.map(|share| (centre + share * (least - centre), high)))
}
