//! `--budget` includes set-up. These budgets are spent from the start, so no test depends on speed.

use rlopt_tests::Sandbox;

#[test]
fn a_spent_budget_cuts_the_survey_and_the_warm_start_short() {
    let sandbox = Sandbox::default();
    sandbox.small_corpus(5);
    let (summary, said) = sandbox.outputs(
        "trainer train corpus --from heuristic --budget 1ms --set cloning.steps=100000 --set hidden=[] -j 1",
    );
    for note in [
        "1 of 5 modules are left out",
        "the warm start took 600 of its 100000 steps",
        "leaves nothing of --budget",
    ] {
        assert!(said.contains(note), "{said}");
    }
    assert!(summary.starts_with("0 iterations"), "{summary}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_search_whose_set_up_outlasts_its_budget_stops_and_says_so() {
    let sandbox = Sandbox::default();
    sandbox.script("clang", r#"[[ "$*" != *.c.bc* ]] || sleep 10.1; exec "$CLANG" "$@""#);
    sandbox.fails(
        r#"rlopt tune "$CHECKOUT/tests/fixtures/corpus-v1" --library library --budget 1ms --clang ./clang -j 1"#,
        &["--budget was spent after", "of the 4 compilations that come before the search"],
    );
    assert_eq!(sandbox.json("rlopt library jobs --library library --json"), serde_json::json!([]));
}
