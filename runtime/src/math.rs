//! Elementary functions from additions, multiplications and divisions alone.
//!
//! IEEE 754 fixes those bit for bit, which no C library promises for `exp`. None of them
//! branches, so loops over them vectorise.

use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

/// Adding this rounds a value under 2²² to an integer, left in the low bits of the sum.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

/// Clamps, and lets NaN through.
#[inline(always)]
pub fn clip(x: f32, low: f32, high: f32) -> f32 {
    let x = if x < low { low } else { x };
    if x > high { high } else { x }
}

#[inline(always)]
fn polynomial<const N: usize>(x: f32, highest_first: [f32; N]) -> f32 {
    highest_first.into_iter().reduce(|sum, coefficient| sum * x + coefficient).unwrap_or(0.0)
}

/// Results under the smallest normal number are zero.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // ln 2 in two parts, the first so short that multiples of it are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const LOWEST: f32 = -87.3;
    let clipped = clip(x, LOWEST, 89.0);
    let shifted = clipped * LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = clipped - n * LN_2[0] - n * LN_2[1];
    let taylor = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    // 2ⁿ in two factors, since n reaches 128.
    let n = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let power = |n: i32| f32::from_bits((n.wrapping_add(127) as u32) << 23);
    let result = polynomial(r, taylor) * power(n >> 1) * power(n - (n >> 1));
    if x < LOWEST { 0.0 } else { result }
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

#[inline(always)]
pub fn leaky_relu(x: f32, slope: f32) -> f32 {
    if x < 0.0 { x * slope } else { x }
}

#[inline(always)]
pub fn hard_swish(x: f32) -> f32 {
    x * clip(x * (1.0 / 6.0) + 0.5, 0.0, 1.0)
}

/// Convolutional networks take so many of these that it has a shorter exponential of its own.
#[inline(always)]
pub fn silu(x: f32) -> f32 {
    // Past this, the result is x or next to nothing.
    const LIMIT: f32 = 87.0;
    /// A least-squares fit of 2^r from −½ to ½.
    const POWER: [f32; 6] = [0.0013218677, 0.009671708, 0.05550893, 0.24022238, 0.6931469, 1.0];
    let x = if x < -LIMIT { -LIMIT } else { x };
    let exponent = if x > LIMIT { LIMIT } else { x } * -LOG2_E;
    let shifted = exponent + ROUNDER;
    let fraction = polynomial(exponent - (shifted - ROUNDER), POWER);
    x / (1.0 + f32::from_bits(fraction.to_bits().wrapping_add(shifted.to_bits() << 23)))
}

/// To the nearest integer, and a tie to the even one.
#[inline(always)]
pub fn round(x: f32) -> f32 {
    // From here on, every float is an integer.
    const WHOLE: f32 = 8_388_608.0;
    if x.abs() < WHOLE { (x.abs() + WHOLE - WHOLE).copysign(x) } else { x }
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    // The closed form cancels near zero, where the series takes over.
    let near = x * polynomial(x * x, [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    let far = (1.0 - 2.0 / (exp(2.0 * x.abs()) + 1.0)).copysign(x);
    if x.abs() < 0.3 { near } else { far }
}

/// Abramowitz and Stegun's formula 7.1.26, and the series near zero.
#[inline(always)]
pub fn erf(x: f32) -> f32 {
    let near = FRAC_2_SQRT_PI * x * polynomial(x * x, [-1.0 / 42.0, 0.1, -1.0 / 3.0, 1.0]);
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let tail = polynomial(t, [1.061_405_4, -1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6]);
    let far = (1.0 - t * tail * exp(-x * x)).copysign(x);
    if x.abs() < 0.25 { near } else { far }
}

#[inline(always)]
pub fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + erf(x * FRAC_1_SQRT_2))
}

#[inline(always)]
pub fn gelu_tanh(x: f32) -> f32 {
    x * sigmoid(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044_715 * x * x * x))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(ours: fn(f32) -> f32, exact: fn(f64) -> f64, floor: f64) {
        for step in -87_000..88_700 {
            let x = step as f32 / 1000.0;
            let (found, expected) = (f64::from(ours(x)), exact(x.into()));
            let error = (found - expected).abs() / expected.abs().max(floor);
            assert!(error < 3e-6, "at {x}: {found}, not {expected}");
        }
        assert!(ours(f32::NAN).is_nan());
    }

    #[test]
    fn functions_match_double_precision() {
        assert_close(exp, libm::exp, 0.0);
        assert_close(sigmoid, |x| 1.0 / (1.0 + libm::exp(-x)), 0.0);
        assert_close(silu, |x| x / (1.0 + libm::exp(-x)), 1.0);
        assert_close(round, libm::rint, 1.0);
        assert_close(tanh, libm::tanh, 1e-30);
        assert_close(erf, libm::erf, 1e-30);
        assert_close(gelu, |x| 0.5 * x * (1.0 + libm::erf(x / libm::sqrt(2.0))), 1.0);
        let inner =
            |x: f64| 0.5 * x * (1.0 + libm::tanh(0.797_884_560_8 * (x + 0.044_715 * x * x * x)));
        assert_close(gelu_tanh, inner, 1.0);
    }

    #[test]
    fn infinities_give_the_limits() {
        let ends = |f: fn(f32) -> f32| [f(f32::NEG_INFINITY), f(f32::INFINITY)];
        assert_eq!(ends(exp), [0.0, f32::INFINITY]);
        assert_eq!(ends(sigmoid), [0.0, 1.0]);
        assert_eq!(ends(tanh), [-1.0, 1.0]);
        assert_eq!(ends(erf), [-1.0, 1.0]);
    }
}
