//! What each released version stored still opens. The fixtures never change. Models have their own
//! test, in the `export` crate.

use rlopt_rollout::episode::column;
use rlopt_rollout::problem::functions::Functions;
use rlopt_rollout::problem::hosted::HostProblem;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_rollout::problem::{ActionKind, Problem};
use rlopt_rollout::record::decision_log::read_offline;
use rlopt_tests::{Sandbox, checkout};
use rlopt_toolchain::symbol::symbol_id;

#[test]
#[cfg(target_arch = "x86_64")]
fn a_version_1_run_exports_and_resumes_on_its_version_1_corpus() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/{run-v1,corpus-v1} ."#);
    assert!(sandbox.ok("trainer export model.onnx --run run-v1").contains("100.00%"));
    assert_eq!(
        sandbox.json("rlopt inspect model.rlopt --json")["metadata"]["problem"],
        "inline-size"
    );
    assert_eq!(
        sandbox.json("trainer evaluate corpus-v1 --model model.rlopt --json")["modules"][1]["name"],
        "b.c"
    );
    assert!(
        sandbox
            .ok("trainer train corpus-v1 --run run-v1 --set iterations=3")
            .starts_with("3 iterations")
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_version_1_capture_gives_its_c_file_and_its_crate() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"trainer corpus extract "$CHECKOUT/tests/fixtures/capture-v1" -o corpus"#);
    let modules = &sandbox.json("cat corpus/corpus_description.json")["modules"];
    assert_eq!(modules, &serde_json::json!(["a.c", "b/0"]));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_version_1_capture_and_a_version_1_corpus_give_their_links() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/{capture,corpus}-v1-link .
        rlopt corpus extract capture-v1-link -o corpus"#);
    for corpus in ["corpus", "corpus-v1-link"] {
        let report = sandbox.ok(&format!("rlopt evaluate {corpus}"));
        assert!(report.contains("the build's own link of `app`"), "{report}");
    }
}

#[test]
fn a_version_1_episode_opens() {
    let episode = Inlining::DEFAULT.read_episode(&checkout("tests/fixtures/episode-v1")).unwrap();
    assert_eq!((episode.features.len(), episode.decisions.len()), (68, 4));
    assert_eq!(episode.decisions[0].callee, symbol_id(b"tiny"));
}

#[test]
fn a_version_1_episode_with_refusals_opens() {
    let path = checkout("tests/fixtures/episode-v1-refused");
    let episode = Inlining::DEFAULT.read_episode(&path).unwrap();
    let actions: Vec<_> = episode.decisions.iter().map(|it| (it.chosen, it.applied)).collect();
    assert_eq!(episode.features.len(), 74);
    assert_eq!(actions, [(1.0, 1.0), (1.0, 0.0), (1.0, 0.0)]);
}

/// The first of these checkpoints has no costs of its best trajectories, and the second has them.
#[test]
#[cfg(target_arch = "x86_64")]
fn version_1_runs_of_bc_max_resume() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/{run-v1-bc-max/*,corpus-v1} ."#);
    for run in ["without-costs", "with-costs"] {
        let summary = sandbox.ok(&format!(
            "trainer train corpus-v1 --run {run} --set iterations=4; trainer export {run}.onnx --run {run}"
        ));
        assert!(
            summary.starts_with("4 iterations") && summary.contains("; 0 modules skipped"),
            "{summary}"
        );
    }
}

#[test]
fn a_version_1_library_opens_whole_and_gives_its_version_1_pack() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/{library-v1,corpus-v1} .
        trainer library export --library library-v1 | cmp - library-v1/export.jsonl
        trainer library pack --library library-v1; cmp tuned.pack library-v1/tuned.pack"#);
    let jobs = sandbox.json("trainer library jobs --library library-v1 --json");
    let trials = format!("trainer library jobs --library library-v1 {} --trials", jobs[0]["id"]);
    assert_eq!(sandbox.ok(&trials).lines().count(), 2);

    // The keys hold for the very compiler that made them.
    let is_same =
        sandbox.ok(r#""$CLANG" --version"#).contains("22.1.8") && cfg!(target_arch = "x86_64");
    let report = sandbox.json("trainer evaluate corpus-v1 --tuned library-v1/tuned.pack --json");
    assert_eq!(report["tuned"]["replayed"], if is_same { 2 } else { 0 });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_version_1_encoder_serves_a_new_run_and_its_own_run_resumes() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/encoder-v1/* ."#);
    assert!(sandbox.ok("trainer export model.onnx --run run --precision f32").contains("100.00%"));
    let train = "trainer train corpus --problem regalloc-evict --encoder encoder.safetensors --set iterations=2";
    for run in ["run", "new --from model.rlopt --set cloning.steps=5"] {
        assert!(sandbox.ok(&format!("{train} --run {run}")).starts_with("2 iterations"));
    }
    // The costs that the run has stored are of LLVM's score, so it goes on with that.
    sandbox.ok(&format!("{train} --run run --set objective=score"));
    sandbox.fails(&format!("{train} --run run --set objective=allocator"), &["other settings"]);
}

#[test]
fn a_version_1_run_of_a_code_model_resumes() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/code-run-v1/* ."#);
    let ppo =
        "trainer code ppo pairs.jsonl --language c --parse-only --max-target 16 --model codet5";
    assert_eq!(sandbox.ok(&format!("{ppo} --run run --epochs 2")), "run/epoch-2\n");
    assert_eq!(sandbox.ok("cut -d, -f1,2 run/metrics.csv"), "step,epoch\n1,1\n2,2\n");
}

#[test]
fn a_version_1_episode_with_twins_opens() {
    let path = checkout("tests/fixtures/episode-v1-twins");
    let episode = Inlining::DEFAULT.read_episode(&path).unwrap();
    let [first, second] = episode.decisions[..] else { panic!("{:?}", episode.decisions) };
    assert_eq!((first.callee, second.callee), (symbol_id(b"a"), symbol_id(b"b")));
    assert!(first.twins == second.twins && first.twins[0] != first.twins[1]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn version_1_runs_that_learn_from_images_resume() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/{run-v1-image,run-v1-dpi,corpus-v1} ."#);
    for run in ["run-v1-image", "run-v1-dpi"] {
        let summary =
            sandbox.ok(&format!("trainer train corpus-v1 --run {run} --set iterations=3"));
        assert!(summary.starts_with("3 iterations") && summary.contains("image: "), "{summary}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_version_1_capture_and_a_version_1_corpus_repeat_their_runs_of_rustc() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/{capture-v1-crates/*,corpus-v1-crates} .
        rlopt corpus extract . -o corpus"#);
    for corpus in ["corpus", "corpus-v1-crates"] {
        let report = sandbox.ok(&format!("rlopt evaluate {corpus}"));
        assert!(report.contains("the build's own link of `app`"), "{report}");
    }
}

#[test]
fn a_version_1_episode_of_switches_opens() {
    let episode = Functions.read_episode(&checkout("tests/fixtures/episode-v1-switches")).unwrap();
    assert_eq!((episode.decisions.len(), episode.features.len()), (20, 67));
    assert!(episode.decisions.iter().all(|it| it.function == symbol_id(b"sum")));
    let set = Vec::from_iter((0..20).filter(|&step| episode.decisions[step].applied == 1.0));
    let about = column(&episode.features, "about_skip_licm").unwrap();
    assert!(set.len() == 1 && episode.row(set[0])[about] == 1.0, "{set:?}");
}

#[test]
fn a_version_1_pack_replays_with_switches_only_if_it_was_tuned_with_them() {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT"/tests/fixtures/{library-v1-switches,library-v1,corpus-v1} .
        rlopt library pack --library library-v1-switches; cmp tuned.pack library-v1-switches/tuned.pack"#);
    // The keys hold for the very compiler that made them.
    if !sandbox.ok(r#""$CLANG" --version"#).contains("22.1.8") || !cfg!(target_arch = "x86_64") {
        return;
    }
    let (_, remarks) = sandbox.outputs(
        r#""$CLANG" -Oz -Rpass=rlopt $(rlopt flags --tuned tuned.pack) -c library-v1-switches/loops.c"#,
    );
    assert!(remarks.contains("'find' gets frame-pointer by rlopt's tuning"), "{remarks}");
    let size = |options: &str| {
        let command =
            format!("rlopt evaluate corpus-v1 --tuned library-v1/tuned.pack {options} --json");
        sandbox.json(&command)["objects"]["policy"].as_u64().unwrap()
    };
    assert!(size("") == size("--never all") && size("") > size("--always plain-constants,recolor"));
}

#[test]
fn a_version_1_problem_file_and_its_logs_open() {
    let fixture = |name: &str| checkout("tests/fixtures/problem-v1").join(name);
    let problem = HostProblem::read(&fixture("problem.toml")).unwrap();
    assert_eq!(problem.action_kind(), ActionKind::Candidate);
    assert!(problem.rollouts.as_ref().unwrap().is_noisy);
    let episode = problem.read_episode(&fixture("log.jsonl")).unwrap();
    assert_eq!((episode.decisions.len(), episode.reported_cost), (2, 90.5));
    assert_eq!(episode.row(0), [2.0, 121.0, 1.0, 25.0, 166.0, 1.0]);
    let [lines, table] =
        ["log.jsonl", "log.csv"].map(|name| read_offline(&fixture(name), &problem).unwrap());
    assert_eq!((&lines, lines[1].probability), (&table, Some(0.25)));
}
