//! Learning from rollouts of the host.

use super::{Costs, KINDS, with_host};

const QUICK: &str = "--set cloning.steps=100 --set modules=4";

#[test]
fn each_kind_of_action_closes_nine_tenths_of_the_gap() {
    let sandbox = with_host();
    for ((kind, _), iterations) in KINDS.into_iter().zip([30, 30, 120]) {
        let summary = sandbox.ok(&format!(
            "trainer train --problem {kind}.toml --run {kind} --set iterations={iterations} --set cloning.steps=200"
        ));
        assert!(
            summary.contains("\nThis policy beats the heuristic: it is better on 6 modules"),
            "{summary}"
        );
        let closed = Costs::of(&sandbox, kind, kind).gap_closed();
        assert!(closed >= 0.9, "{kind}: {closed}");
    }
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn the_total_alone_teaches_as_much() {
    let sandbox = with_host();
    for (kind, _) in KINDS {
        sandbox.ok(&format!(
            "ONLY_TOTAL=1 trainer train --problem {kind}.toml --run {kind} --set iterations=400"
        ));
        let closed = Costs::of(&sandbox, kind, kind).gap_closed();
        assert!(closed >= 0.9, "{kind}: {closed}");
    }
}

#[test]
#[ignore = "slow; `make test-slow` runs it"]
fn every_algorithm_improves_on_the_heuristic() {
    let sandbox = with_host();
    for (kind, _) in KINDS {
        let algorithms =
            if kind == "threshold" { &["es"][..] } else { &["es", "dpi", "dqn", "bc-max"] };
        for algorithm in algorithms {
            let run = format!("{kind}-{algorithm}");
            sandbox.ok(&format!("trainer train --problem {kind}.toml --algo {algorithm} --run {run} --set iterations=100"));
            let closed = Costs::of(&sandbox, kind, &run).gap_closed();
            assert!(closed >= 0.3, "{run}: {closed}");
        }
    }
}

#[test]
fn a_host_that_crashes_hangs_or_writes_half_a_log_loses_only_that_rollout() {
    let sandbox = with_host();
    // The seeds of this run bring each fault at least once. The default --timeout would be two minutes.
    let (summary, warnings) = sandbox.outputs(
        "FAULTS=24 trainer train --problem tier.toml --set iterations=30 --set cloning.steps=200 --budget 100s",
    );
    assert!(
        summary.starts_with("30 iterations") && summary.contains("; 0 modules skipped"),
        "{summary}"
    );
    assert!(summary.contains("and the run went on without those rollouts"), "{summary}");
    for cause in ["crashed with signal 6", "timed out after", "the log is cut short"] {
        assert!(warnings.contains(cause), "{warnings}");
    }
    assert!(Costs::of(&sandbox, "tier", "rlopt-run").gap_closed() >= 0.9);
}

#[test]
fn a_resumed_run_with_other_workers_gives_the_same_model() {
    let sandbox = with_host();
    let train =
        format!("trainer train --problem threshold.toml {QUICK} --set validation_interval=2");
    sandbox.ok(&format!(
        "{train} --run whole --set iterations=4 --jobs 3
        {train} --run parts --set iterations=2 --jobs 1; {train} --run parts --set iterations=4"
    ));
    assert_eq!(sandbox.run_result("parts"), sandbox.run_result("whole"));
    sandbox.fails(
        &format!("rm inputs/7.txt; {train} --run parts"),
        &["other features, actions or modules"],
    );
}

#[test]
fn a_run_resumes_with_another_command_only_if_that_gives_the_same_costs() {
    let sandbox = with_host();
    let train = format!("trainer train --problem tier.toml {QUICK}");
    let summary = sandbox.ok(&format!(
        "{train} --set iterations=1 >&2
        mv host renamed; sed -i 's|./host|./renamed|' tier.toml; {train} --set iterations=2"
    ));
    assert!(summary.starts_with("2 iterations"), "{summary}");

    let checkpoint = sandbox.read("rlopt-run/checkpoint.safetensors");
    // The host now reports ten times the total.
    sandbox.script("scaled", r#"./renamed "$@" && sed -i -E '$s/[0-9.]+/&e1/' "$4""#);
    sandbox.fails(
        &format!("sed -i 's|./renamed|./scaled|' tier.toml; {train} --set iterations=3"),
        &["the run rlopt-run was started with other costs", "pass another --run", "on inputs/"],
    );
    assert_eq!(sandbox.read("rlopt-run/checkpoint.safetensors"), checkpoint);
}

#[test]
fn bc_max_and_another_runs_policy_need_nothing_more_of_the_host() {
    let sandbox = with_host();
    let train = format!("trainer train --problem evict.toml {QUICK} --set iterations=2");
    // Each of four modules gets the policy's rollout, the heuristic's and three samples.
    assert!(sandbox.ok(&format!("{train} --algo bc-max")).starts_with("2 iterations, 40 rollouts"));
    let summary = sandbox.ok(&format!("{train} --from rlopt-run --run next"));
    assert!(summary.contains("(rlopt-run: "), "{summary}");
}

#[test]
fn evaluation_gives_the_hosts_own_costs_and_keeps_names_as_text() {
    let sandbox = with_host();
    let name = "<b>$(touch ran) {log}.txt";
    sandbox.write(name, "1000");
    sandbox.write("empty.txt", "");
    sandbox.ok(&format!(
        "trainer train --problem tier.toml {QUICK} --set iterations=10; trainer export m.onnx"
    ));
    let evaluate = format!("rlopt evaluate --problem tier.toml --model m.rlopt '{name}' empty.txt");
    let report = sandbox.json(&format!("{evaluate} --json --html page.html --run rlopt-run"));

    let printed = sandbox.ok(&format!("./host tier '{name}' m.rlopt '' ''"));
    let costs = Vec::from_iter(printed.split_whitespace().map(|it| it.parse::<f64>().unwrap()));
    assert_eq!(report["cost"], serde_json::json!({"baseline": costs[1], "policy": costs[0]}));
    assert_eq!(
        (&report["beats_heuristic"], &report["modules"][0]["name"]),
        (&true.into(), &name.into())
    );
    assert_eq!(report["skipped"][0]["error"], "exited with status 2: no message");
    let page = String::from_utf8(sandbox.read("page.html")).unwrap();
    for part in ["&lt;b&gt;$(touch ran)", "<td>loops</td>", "Learning curves", "empty.txt"] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!sandbox.path("ran").exists());

    // A clone with no time to learn is no better than what it clones.
    sandbox.ok("trainer train --problem tier.toml --algo bc --set cloning.steps=0 --run bad; trainer export bad.onnx --run bad");
    // A setting that is meant for the user's builds does not stand in the way.
    let printed = sandbox.ok("RLOPT_NEVER=all trainer evaluate tier.toml --model bad.rlopt");
    assert!(
        printed.contains("cost of 30 modules") && printed.contains("does not beat the heuristic"),
        "{printed}"
    );
    sandbox.fails(
        "rlopt evaluate --problem evict.toml --model m.rlopt",
        &["m.rlopt: it gives 3 logits, but evict.toml has actions = \"candidates\""],
    );
    sandbox.fails("rlopt evaluate tier.toml --model m.rlopt --growth 5", &["have no effect"]);
}

#[test]
fn a_version_1_run_of_a_host_exports_and_resumes() {
    let sandbox = with_host();
    sandbox
        .ok(r#"cp -r "$CHECKOUT/tests/fixtures/run-v1-host" run; trainer export m.onnx --run run"#);
    let outputs = &sandbox.json("rlopt inspect m.rlopt --json")["outputs"];
    assert_eq!([&outputs[0]["name"], &outputs[1]["name"]], ["logits", "spread"]);
    let summary = sandbox.ok("trainer train --problem threshold.toml --run run --set iterations=3");
    assert!(summary.starts_with("3 iterations"), "{summary}");
}
