//! A failure of the machine is not the fault of a module.

use rlopt_support::archive;
use rlopt_tests::Sandbox;
use serde_json::{Value, json};

/// A folder with a corpus, and with a compiler that writes `a.c` to a full device as often as the
/// file `failures` has lines.
fn with_full_disk() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/{corpus-v1,run-v1} ."#);
    sandbox.script(
        "clang",
        r#"failures=$(dirname "$0")/failures
        if [[ "$*" = *a.c.bc* && -s $failures ]]; then
            sed -i 1d "$failures"; exec "$CLANG" -cc1 -E - <<<'int a;' >/dev/full
        fi; exec "$CLANG" "$@""#,
    );
    sandbox
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_disk_that_is_full_for_a_moment_changes_no_result() {
    let sandbox = with_full_disk();
    let run = |command: &str, failures: usize| {
        let (printed, said) = sandbox.outputs(&format!(
            "rm -rf out; seq {failures} >failures; {command} --clang ./clang -j 1; test ! -s failures"
        ));
        assert_eq!(said.contains("No space left on device"), failures > 0, "{said}");
        printed
    };
    for command in ["rlopt evaluate corpus-v1", "rlopt tune corpus-v1 --library out"] {
        assert_eq!(run(command, 3), run(command, 0), "{command}");
    }
    let summary = run("trainer train corpus-v1 --run out --algo bc --set cloning.steps=5", 3);
    assert!(summary.contains("; 0 modules skipped"), "{summary}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_disk_that_stays_full_stops_a_run_which_then_resumes_with_all_modules() {
    let sandbox = with_full_disk();
    let train = "trainer train corpus-v1 --run run-v1 --set iterations=3 --clang ./clang";
    let checkpoint = sandbox.path("run-v1/checkpoint.safetensors");
    sandbox.fails(
        &format!("seq 1000 >failures; {train}"),
        &["no module is at fault", "No space left on device"],
    );
    let (mut state, arrays) = archive::read::<Value>(&checkpoint).unwrap();
    assert_eq!(state["failed"], json!({}));

    // Release 0.1 would have left the module out for good.
    state["failed"] = json!({"1": "cannot write 0.rlopt: No space left on device (os error 28)"});
    archive::write(&checkpoint, &state, &arrays).unwrap();
    let summary = sandbox.ok(&format!("rm failures; {train}"));
    assert!(
        summary.starts_with("3 iterations") && summary.contains("; 0 modules skipped"),
        "{summary}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_compiler_that_is_killed_once_gets_another_try() {
    let sandbox = with_full_disk();
    sandbox.script(
        "clang",
        r#"[[ "$*" = *a.c.bc* ]] && mkdir "$0.killed" 2>/dev/null && kill -KILL $$; exec "$CLANG" "$@""#,
    );
    let report =
        sandbox.json("rlopt evaluate corpus-v1 --clang ./clang --json; test -d clang.killed");
    assert_eq!(report["modules"].as_array().unwrap().len(), 2);
}
