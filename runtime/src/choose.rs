//! From scores to a decision.

use crate::math;

/// The index of the largest score, and the first of equals. NaNs are passed over.
///
/// `None` if there is no score other than NaN.
#[inline]
pub fn argmax(scores: &[f32]) -> Option<usize> {
    let mut best = scores.iter().position(|score| !score.is_nan())?;
    let mut largest = *scores.get(best)?;
    for (index, &score) in scores.iter().enumerate() {
        // Selects, not a branch: which score wins is as hard to predict as the decision itself.
        let wins = score > largest;
        best = core::hint::select_unpredictable(wins, index, best);
        largest = if wins { score } else { largest };
    }
    Some(best)
}

/// Draws an index from the softmax of `logits`, and advances `state`, which starts as any seed.
///
/// A seed gives the same draws on every CPU. A logit that is NaN or −∞ is never drawn: `None` if
/// all are.
pub fn sample(logits: &[f32], state: &mut u64) -> Option<usize> {
    let uniform = uniform(state);
    let best = argmax(logits)?;
    let largest = *logits.get(best)?;
    if largest.is_infinite() {
        return (largest > 0.0).then_some(best);
    }
    let weights = logits.iter().map(|&logit| softmax_weight(logit, largest));
    let mut rest = uniform * weights.clone().sum::<f32>();
    for (index, weight) in weights.enumerate() {
        if rest < weight {
            return Some(index);
        }
        rest -= weight;
    }
    Some(best)
}

/// A logit's weight in a softmax, relative to the largest one's.
pub(crate) fn softmax_weight(logit: f32, largest: f32) -> f32 {
    match logit {
        _ if logit == largest => 1.0,
        _ if logit.is_nan() => 0.0,
        _ => math::exp(logit - largest),
    }
}

/// Draws a number from 0 up to 1.
pub(crate) fn uniform(state: &mut u64) -> f32 {
    (split_mix(state) >> 40) as f32 / (1 << 24) as f32
}

/// Draws from the standard normal distribution, by Marsaglia's polar method.
pub(crate) fn normal(state: &mut u64) -> f32 {
    loop {
        let [x, y] = [(); 2].map(|()| 2.0 * uniform(state) - 1.0);
        let square = x * x + y * y;
        if square > 0.0 && square < 1.0 {
            return x * libm::sqrtf(-2.0 * libm::logf(square) / square);
        }
    }
}

/// Steele, Lea and Flood's SplitMix64, for which every seed is a good one.
fn split_mix(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn argmax_takes_the_first_of_equals_and_no_nan() {
        assert_eq!(argmax(&[1.0, 3.0, 3.0]), Some(1));
        assert_eq!(argmax(&[f32::NAN, -5.0, f32::NAN]), Some(1));
        assert_eq!(argmax(&[f32::NEG_INFINITY]), Some(0));
        assert_eq!(argmax(&[f32::NAN]), None);
        assert_eq!(argmax(&[]), None);
    }

    #[test]
    fn samples_follow_the_softmax() {
        let logits = [0.0, f32::NEG_INFINITY, libm::logf(3.0), f32::NAN, libm::logf(6.0)];
        let (mut counts, mut state) = ([0i32; 5], 7);
        for _ in 0..100_000 {
            counts[sample(&logits, &mut state).unwrap()] += 1;
        }
        assert_eq!([counts[1], counts[3]], [0, 0]);
        for (index, expected) in [(0, 10_000), (2, 30_000), (4, 60_000)] {
            assert!((counts[index] - expected).abs() < 600, "{counts:?}");
        }
    }

    #[test]
    fn a_seed_fixes_the_draws() {
        let draws = |mut state| [(); 64].map(|()| sample(&[0.0, 0.1], &mut state));
        assert_eq!(draws(1), draws(1));
        assert_ne!(draws(1), draws(2));
    }

    #[test]
    fn infinite_logits_decide_alone() {
        assert_eq!(sample(&[0.0, f32::INFINITY], &mut 0), Some(1));
        assert_eq!(sample(&[f32::NEG_INFINITY, f32::NAN], &mut 0), None);
    }
}
