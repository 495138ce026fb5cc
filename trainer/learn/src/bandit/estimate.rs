//! Estimates a policy's cost from rows that it has not learned from, and whether to trust that.

use rlopt_support::statistics::Interval;

use super::costs::OptionCosts;
use super::options::LoggingPolicy;
use crate::Network;

/// With fewer rows than this behind it, an interval is too narrow to believe.
const MIN_EFFECTIVE_ROWS: f64 = 30.0;
/// A policy that departs from the log's usual actions less often than this counts as the same.
const MIN_SHARE_OF_DEPARTURES: f64 = 0.01;
/// Importance weights have a mean of 1 if the log tries all that a policy does. A kernel loses some
/// of its weight at the ends of a range, so for numbers less will do.
const MIN_MEAN_WEIGHT: f64 = 0.95;
const MIN_MEAN_WEIGHT_OF_NUMBERS: f64 = 0.7;

/// What the held-back rows say of a policy. Each figure is the mean for one decision.
pub struct Assessment {
    /// The cost that the log has.
    pub logged: Interval,
    /// The cost of always taking the log's likeliest action, which is usually the heuristic's.
    pub usual: Interval,
    /// The policy's cost.
    pub policy: Interval,
    /// Whether the baseline is `usual`, and not `logged`. It is the one that costs less.
    pub is_baseline_usual: bool,
    /// The policy's cost, less the baseline's.
    pub change: Interval,
    /// Why these figures cannot be trusted, if so.
    pub doubt: Option<Doubt>,
}

/// A way in which a log explores too little to judge a policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    /// The rows that tell of other actions than the usual are worth only this many of equal weight.
    FewRows(f64),
    /// By its probabilities, the log covers only this share of the policy's actions.
    Uncovered(f64),
}

impl Assessment {
    pub(super) fn new(logging: &LoggingPolicy, policy: &Network, rows: &[OptionCosts]) -> Self {
        let taken = Vec::from_iter(rows.iter().zip(logging.taken(policy, rows)));
        let mean = |value: &dyn Fn(&OptionCosts, usize) -> f64| {
            Interval::of_mean(&Vec::from_iter(
                taken.iter().map(|&(row, option)| value(row, option)),
            ))
        };
        let logged = mean(&|row, _| row.logged.cost);
        let usual = mean(&|row, _| row.robust(row.options.usual));
        let is_baseline_usual = usual.mean < logged.mean;
        let baseline = |row: &OptionCosts| match is_baseline_usual {
            true => row.robust(row.options.usual),
            false => row.logged.cost,
        };

        let weight = |row: &OptionCosts, option: usize| f64::from(row.options.weights[option]);
        let departures =
            Vec::from_iter(taken.iter().filter(|(row, option)| *option != row.options.usual));
        let effective_rows =
            if departures.len() as f64 >= MIN_SHARE_OF_DEPARTURES * rows.len() as f64 {
                effective_count(departures.iter().map(|&&(row, option)| weight(row, option)))
            } else {
                rows.iter().filter(|row| weight(row, row.options.usual) == 0.0).count() as f64
            };
        let coverage = mean(&weight);
        let least =
            if logging.takes_numbers() { MIN_MEAN_WEIGHT_OF_NUMBERS } else { MIN_MEAN_WEIGHT };
        let doubt = if effective_rows < MIN_EFFECTIVE_ROWS {
            Some(Doubt::FewRows(effective_rows))
        } else {
            (coverage.high() < least).then_some(Doubt::Uncovered(coverage.mean))
        };
        let change = mean(&|row, option| row.robust(option) - baseline(row));
        let policy = mean(&|row, option| row.robust(option));
        Self { logged, usual, policy, is_baseline_usual, change, doubt }
    }

    /// Whether the figures can be trusted, and the whole interval of the change is a gain.
    pub fn beats_baseline(&self) -> bool {
        self.doubt.is_none() && self.change.high() < 0.0
    }
}

/// Kish's effective sample size.
fn effective_count(weights: impl Iterator<Item = f64> + Clone) -> f64 {
    let squares: f64 = weights.clone().map(|weight| weight * weight).sum();
    weights.sum::<f64>().powi(2) / squares.max(f64::MIN_POSITIVE)
}

/// The cost of taking the `new` option in each row, less that of the `old`, plus half the margin of
/// that estimate. So a change counts as a gain only if it stands out from the noise.
pub(super) fn pessimistic_change(old: &[usize], new: &[usize], rows: &[OptionCosts]) -> f64 {
    let change = |index: usize| rows[index].robust(new[index]) - rows[index].robust(old[index]);
    let Interval { mean, margin } = Interval::of_mean(&Vec::from_iter((0..rows.len()).map(change)));
    mean + margin / 2.0
}
