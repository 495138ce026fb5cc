//! What the user is told of a policy that was learned from logs.

use rlopt_learn::bandit::{Assessment, Doubt};
use rlopt_support::statistics::Interval;
use rlopt_tuning::figures::significant;

use crate::train::relative_change;

pub const UNEXPLORED: &str = "The log explores too little to tell what other actions would cost: \
    no action in it was left to chance.";
pub const CLONED: &str = "This policy repeats the log's decisions. A host that samples from it writes a log that explores.";

/// The policy's change in cost as a share of the baseline's, or zero unless it is surely a gain.
pub fn sure_change(assessment: &Assessment) -> f64 {
    let (cost, change) = (assessment.policy.mean, assessment.change.mean);
    if assessment.beats_baseline() { relative_change(cost, cost - change) } else { 0.0 }
}

pub fn describe(assessment: &Assessment, held_back: usize) -> String {
    let Assessment { logged, usual, policy, is_baseline_usual, change, doubt } = assessment;
    let (baseline, base) = if *is_baseline_usual {
        ("the log's likeliest actions", usual)
    } else {
        ("the logged policy", logged)
    };
    let line = |name: &str, interval: &Interval| {
        let [mean, low, high] = [interval.mean, interval.low(), interval.high()].map(significant);
        format!("{mean:>12}  ({low} to {high})  {name}")
    };
    let [percent, low, high] = [change.mean, change.low(), change.high()]
        .map(|change| 100.0 * relative_change(base.mean + change, base.mean));
    let gain = format!("{percent:+.2}% ({low:+.2}% to {high:+.2}%)");
    let verdict = match doubt {
        Some(doubt) => format!(
            "The log explores too little to tell whether this policy is better, so do not rely on its estimate: {}.",
            explain(*doubt)
        ),
        None if assessment.beats_baseline() => {
            format!("This policy beats {baseline}: estimated cost {gain}.")
        }
        None => format!("This policy is not shown to beat {baseline}: estimated cost {gain}."),
    };
    [
        format!("The cost of a decision in {held_back} held-back rows, with its 95% interval:"),
        line("as logged", logged),
        line("estimated for the log's likeliest actions", usual),
        line("estimated for this policy", policy),
        verdict,
    ]
    .join("\n")
}

fn explain(doubt: Doubt) -> String {
    match doubt {
        Doubt::FewRows(rows) => {
            format!(
                "what it tells of actions besides the likeliest is worth only {rows:.0} held-back rows"
            )
        }
        Doubt::Uncovered(share) => {
            format!(
                "by its probabilities, it tries only {:.0}% of this policy's actions",
                100.0 * share
            )
        }
    }
}
