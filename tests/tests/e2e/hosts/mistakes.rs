//! What the first runs of a host find out.

use rlopt_tests::Sandbox;

const TRAIN: &str =
    "trainer train --problem problem.toml --set iterations=1 --set cloning.steps=10";

/// A problem whose host is a script that prints its log. Its arguments are `$model` and `$seed`.
fn with_script(body: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.script("host", &format!("model=$2 seed=$4; exec >\"$3\"\n{body}"));
    sandbox.ok("mkdir inputs; touch inputs/{a,b,c}");
    sandbox.write(
        "problem.toml",
        "\u{feff}name = 'a'\r\nfeatures = ['x', 'y']\r\nactions = 2\r\n[rollout]\r\n\
         command = ['./host', '{module}', '{model}', '{log}', '{seed}']\r\nmodules = 'inputs/*'\r\n",
    );
    sandbox
}

#[test]
fn a_mistake_in_the_log_is_named_before_training() {
    for (row, total, message) in [
        (r#""x": 1, "action": 0"#, "1", "line 1 of the log: the feature `y` is missing"),
        (r#""x": 1, "y": 2, "action": 2"#, "1", "line 1 of the log: the action 2 is illegal"),
        (
            r#""x": 1, "y": 2, "action": 0, "cost": -nan"#,
            "1",
            "`cost` is -nan, which is not finite",
        ),
        (
            r#""x": 1, "y": 2, "action": 0"#,
            "inf",
            "line 2 of the log: `cost` is inf, which is not finite",
        ),
        (r#""x": 1, "y": 2, "action": 0"#, "$$", "costs differ between two equal runs"),
    ] {
        let sandbox = with_script(&format!(r#"echo '{{{row}}}'; echo "{{\"cost\": {total}}}""#));
        sandbox.fails(TRAIN, &["problem.toml: on inputs/a: ", message]);
        assert!(!sandbox.path("rlopt-run/survey.safetensors").exists());
    }
}

#[test]
fn a_host_that_never_works_is_named_with_its_cause() {
    let row = r#"echo '{"x": 1, "y": 2, "action": 0}'"#;
    for (body, message) in [
        ("echo 'error: no licence' >&2; exit 3".into(), "exited with status 3: error: no licence"),
        ("sleep 100".into(), "timed out after 300ms"),
        (row.into(), "the log does not end with the line {\"cost\": total}"),
        (
            format!(r#"for _ in {{1..30}}; do {row}; done; echo '{{"cost": 1}}'"#),
            "it must sample from the model",
        ),
    ] {
        let timeout = if body.starts_with("sleep") { "300ms" } else { "1m" };
        with_script(&body)
            .fails(&format!("{TRAIN} --timeout {timeout}"), &["on inputs/a: ", message]);
    }
}

#[test]
fn a_problem_that_cannot_run_is_refused_at_once() {
    let sandbox = with_script("");
    sandbox.fails(&format!("chmod -x host; {TRAIN}"), &["problem.toml: cannot run ", "host"]);
    sandbox
        .fails(&format!("chmod +x host; rm inputs/*; {TRAIN}"), &["nothing matches \"inputs/*\""]);
    sandbox.fails(
        &format!("sed -i '/rollout/,$d' problem.toml; {TRAIN}"),
        &["has no [rollout], so name a log"],
    );
    assert!(!sandbox.path("rlopt-run").exists());
}

#[test]
fn noisy_costs_may_be_allowed_and_may_be_negative() {
    let sandbox = with_script(
        r#"action=$((${seed:-0} % 2))
        echo "{\"x\": 1, \"y\": 2, \"action\": $action}"; echo "{\"cost\": -0.00$((RANDOM % 5 + 1))}""#,
    );
    let summary = sandbox.ok(&format!("echo 'noisy = true' >>problem.toml; {TRAIN}"));
    assert!(summary.contains("\nThis policy does not beat the heuristic"), "{summary}");
}
