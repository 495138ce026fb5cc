//! Learning from logs alone.

use rlopt_tests::Sandbox;

use super::{Costs, with_host};

/// Writes `decisions.jsonl`, as the manual says: a host logs its heuristic, the trainer clones that,
/// and the host samples from the clone. Each module gives 40 decisions.
fn explore(sandbox: &Sandbox, kind: &str, modules: usize) {
    let (summary, _) = sandbox.outputs(&format!(
        "for module in inputs/*; do ./host {kind} $module '' heuristic.jsonl '' >/dev/null; done
        trainer train heuristic.jsonl --problem {kind}.toml --run clone --set cloning.exploration=0.3"
    ));
    assert!(summary.starts_with("The log explores too little to tell"), "{summary}");
    sandbox.ok(&format!(
        "trainer export clone.onnx --run clone
        for seed in {{1..{modules}}}; do ./host {kind} <(echo $((5000 + seed))) clone.rlopt decisions.jsonl $seed; done"
    ));
}

/// The two numbers in the brackets of the line that has `label`.
fn interval(summary: &str, label: &str) -> [f64; 2] {
    let line = summary.lines().find(|line| line.contains(label)).expect(summary);
    let (low, high) = line.split(['(', ')']).nth(1).unwrap().split_once(" to ").unwrap();
    [low, high].map(|it| it.trim_end_matches('%').parse().unwrap())
}

fn assert_learns(sandbox: &Sandbox, kind: &str) {
    explore(sandbox, kind, 160);
    let summary = sandbox.ok(&format!(
        "trainer train decisions.jsonl --problem {kind}.toml --set validation_share=0.4"
    ));
    assert!(summary.contains("This policy beats the log's likeliest actions"), "{summary}");
    let costs = Costs::of(sandbox, kind, "rlopt-run");
    assert!(costs.gap_closed() >= 0.9, "{}", costs.gap_closed());
    // The host's own mean is of other modules, so it has some error too.
    let [low, high] = interval(&summary, "estimated for this policy");
    let slack = (high - low) / 4.0;
    assert!((low - slack..high + slack).contains(&costs.policy), "{summary}{}", costs.policy);
}

#[test]
fn a_choice_closes_nine_tenths_of_the_gap_as_estimated() {
    assert_learns(&with_host(), "tier");
}

#[test]
fn a_candidate_closes_nine_tenths_of_the_gap_as_estimated() {
    assert_learns(&with_host(), "evict");
}

#[test]
fn a_number_closes_nine_tenths_of_the_gap_as_estimated() {
    let sandbox = with_host();
    // The best thresholds lie up to 1,900 from the heuristic's, and the log must reach them.
    sandbox.ok("sed -i '1i spread = 600' threshold.toml");
    assert_learns(&sandbox, "threshold");
}

/// A log of two actions, in which the second costs `saving` less. `row` gives a row's action and its
/// probability from its number and its feature, which is 0 or 1.
fn train_on(rows: usize, saving: usize, row: impl Fn(usize, usize) -> (usize, f64)) -> String {
    let sandbox = Sandbox::default();
    sandbox.write("problem.toml", "name = 'a'\nfeatures = ['x']\nactions = 2");
    let mut log = "x,action,cost,probability\n".to_owned();
    for index in 0..rows {
        let (action, probability) = row(index / 2, index % 2);
        log +=
            &format!("{},{action},{},{probability}\n", index % 2, 20 + index % 7 - saving * action);
    }
    sandbox.write("log.csv", log);
    sandbox.ok("trainer train log.csv --problem problem.toml --set 'hidden=[4]'")
}

#[test]
fn a_log_that_seldom_tries_the_better_action_cannot_tell() {
    let summary =
        train_on(2000, 10, |index, _| if index % 100 == 0 { (1, 0.01) } else { (0, 0.99) });
    assert!(
        summary.contains("The log explores too little to tell") && !summary.contains("beats"),
        "{summary}"
    );
}

#[test]
fn an_action_is_not_taken_where_the_log_has_never_tried_it() {
    // Only where the feature is 1 does the log explore. So half of the decisions save 10 of 23, which leaves 18.
    let summary = train_on(2000, 10, |index, x| match (x, index % 4) {
        (0, _) => (0, 1.0),
        (_, 0) => (1, 0.25),
        _ => (0, 0.75),
    });
    let [low, high] = interval(&summary, "estimated for this policy");
    assert!(summary.contains("This policy beats") && 16.5 < low && high < 19.5, "{summary}");
}

#[test]
fn no_gain_is_claimed_where_the_action_makes_no_difference() {
    let summary = train_on(2000, 0, |index, _| (index % 2, 0.5));
    assert!(summary.contains("This policy is not shown to beat"), "{summary}");
}
