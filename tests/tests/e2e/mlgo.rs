//! MLGO's corpora, vocabularies, traces and policies.

use rlopt_rollout::problem::Problem;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_tests::Sandbox;

fn with_policy() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp -r "$CHECKOUT/export/tests/fixtures/mlgo" 'saved policy'"#);
    sandbox
}

#[test]
fn the_plugin_obeys_a_policy_as_it_is() {
    let sandbox = with_policy();
    sandbox.ok(r#"rlopt convert 'saved policy/'; mv 'saved policy.rlopt' policy.rlopt
        "$CLANG" -Oz -std=c++20 $(rlopt flags --model policy.rlopt --record log) -c "$CHECKOUT/tests/programs/repetitive.cpp""#);
    let log = sandbox.path("log").read_dir().unwrap().next().unwrap().unwrap().path();
    let episode = Inlining::DEFAULT.read_episode(&log).unwrap();
    let row = |index| {
        let values = episode
            .features
            .iter()
            .cloned()
            .zip(episode.row(index).iter().map(|&x| (x as i64).into()));
        serde_json::Value::Object(values.collect()).to_string() + "\n"
    };
    // A twin gets the decisions of the first of its kind.
    let twins = episode.features.iter().position(|name| name == "caller_twins").unwrap();
    let asked: Vec<usize> =
        episode.choices().filter(|&index| episode.row(index)[twins] == 1.0).collect();
    sandbox.write("rows", asked.iter().map(|&index| row(index)).collect::<String>());
    let own =
        sandbox.ok(r#"rlopt run policy.rlopt <rows | grep -o 'decision":.[01]' | grep -o '[01]'"#);
    let applied: String =
        asked.iter().map(|&index| format!("{}\n", episode.decisions[index].applied)).collect();
    assert_eq!(applied, own);
    assert!(own.contains('0') && own.contains('1'), "{own}");
}

#[test]
fn a_policy_s_outputs_are_read_as_people_save_them() {
    let sandbox = with_policy();
    sandbox.ok("rlopt convert 'saved policy' -o clean.rlopt");
    let spec = "[{\"logging_name\": \"inlining_decision\",\r\n\r\n\"tensor_spec\": {\"name\": \"StatefulPartitionedCall\"}}]\r\n";
    sandbox.write("saved policy/output_spec.json", format!("\u{feff}{spec}"));
    sandbox.ok("cd 'saved policy'; rlopt convert .; cmp ../clean.rlopt '../saved policy.rlopt'");
    sandbox
        .ok("rlopt convert 'saved policy/model.tflite' -o file.rlopt; cmp clean.rlopt file.rlopt");

    let convert = "rlopt convert 'saved policy'";
    for (spec, cause) in [
        ("[]", "no outputs"),
        ("[{}]", "logging_name"),
        ("", "output_spec.json"),
        (&spec.replace("Call\"", "Call\", \"port\": 1"), "no output \"StatefulPartitionedCall:1\""),
        (&spec.replace("Call\"", "Call\", \"type\": \"float\""), "is int64_t"),
        (&spec.replace("Call\"", "Call\", \"shape\": [2]"), "is [1]"),
    ] {
        sandbox.write("saved policy/output_spec.json", spec);
        sandbox.fails(convert, &["saved policy", cause]);
    }
    sandbox.fails(
        &format!("rm 'saved policy/output_spec.json'; {convert}"),
        &["has no output_spec.json"],
    );
    sandbox.fails(
        "echo text >a.tflite; rlopt convert a.tflite",
        &["a.tflite", "not a valid TFLite file"],
    );
}

#[test]
fn a_corpus_with_one_command_for_all_modules_works() {
    let sandbox = Sandbox::with_policies();
    sandbox.small_corpus(2);
    let evaluate = "trainer evaluate corpus --model always.rlopt --json";
    let expected = sandbox.json(evaluate)["linked"].clone();
    let describe = |arguments: &str| {
        let description = format!(
            r#"{{"modules": ["m0.cpp", "m1.cpp"], "has_thinlto": false, "global_command_override": {arguments}}}"#
        );
        sandbox.write("corpus/corpus_description.json", description);
    };
    sandbox.ok("rm corpus/*.cmd");
    describe(r#"["-Oz", "-c", "-fPIE"]"#);
    assert_eq!(sandbox.json(evaluate)["linked"], expected);
    assert!(
        sandbox
            .ok("trainer train corpus --from heuristic --set iterations=1")
            .contains("0 modules skipped")
    );
    describe(r#"["<UNSPECIFIED>"]"#);
    sandbox
        .fails(evaluate, &["corpus_description.json", "global_command_override is not filled in"]);
}

#[test]
fn a_thinlto_corpus_as_lld_leaves_it_works() {
    let sandbox = Sandbox::with_policies();
    sandbox.write(
        "a.c",
        "int use(int); int large(int x) { return use(use(x) * use(x + 1)) + use(x + 2); }",
    );
    sandbox.write("b.c", "int large(int); int f(int x) { return large(x) + large(x + 1); }");
    sandbox.ok(
        r#""$CLANG" -Oz -flto=thin -fPIC -fvisibility=protected -c a.c b.c
        "$CLANG" -shared -fuse-ld=lld -Wl,--save-temps=import,--thinlto-emit-index-files a.o b.o
        mkdir corpus; for name in a.o b.o; do cp $name.3.import.bc corpus/$name.bc; cp $name.thinlto.bc corpus; done"#,
    );
    let description = r#"{"modules": ["a.o", "b.o"], "has_thinlto": true, "global_command_override": ["-Oz", "-fPIC"]}"#;
    sandbox.write("corpus/corpus_description.json", description);
    // `large` was imported, so the policy can inline it.
    let module = &sandbox.json("trainer evaluate corpus --model always.rlopt --json")["modules"][1];
    assert!(module["policy"].as_u64() > module["baseline"].as_u64(), "{module}");
    assert!(
        sandbox
            .ok("trainer train corpus --from heuristic --set iterations=1")
            .starts_with("1 iterations, 6 rollouts")
    );
    sandbox.fails(
        "rm corpus/a.o.thinlto.bc; trainer train corpus",
        &["the module 'a.o' has no file", "a.o.thinlto.bc"],
    );
}

/// The model must inline exactly where `callee_users` is below 3, as the traces do.
fn learns_the_rule(sandbox: &Sandbox, arguments: &str) {
    let summary = sandbox.ok(&format!("rm -rf rlopt-run; trainer train {arguments} --set cloning.steps=500; trainer export model.onnx"));
    assert!(
        summary.starts_with(
            "On 2 features, the warm start repeats 100.0% of the decisions of the traces"
        ),
        "{summary}"
    );
    for (users, decision) in [(1, 1), (2, 1), (3, 0), (5, 0)] {
        let row = format!(r#"{{"callee_users": {users}, "cost_estimate": 10}}"#);
        assert_eq!(
            sandbox.json(&format!("echo '{row}' | rlopt run model.rlopt"))["inlining_decision"][0],
            decision
        );
    }
}

#[test]
fn a_tfrecord_file_is_cloned() {
    // TensorFlow wrote the fixture: see scripts/tfrecord_fixture.py.
    let sandbox = Sandbox::default();
    sandbox.ok(r#"cp "$CHECKOUT/tests/fixtures/traces.tfrecord" traces"#);
    learns_the_rule(&sandbox, "traces");

    sandbox.write("vocab/callee_users.buckets", "\u{feff}2.0\r\n3e0\r\n\r\n3\r\n");
    learns_the_rule(&sandbox, "traces --vocab vocab");
    let logits = |users| {
        sandbox.ok(&format!(
            r#"echo '{{"callee_users": {users}, "cost_estimate": 10}}' | rlopt run model.rlopt"#
        ))
    };
    assert!(logits(3) == logits(5) && logits(1) != logits(2));
    sandbox.write("vocab/callee_users.buckets", "2\n1\n");
    sandbox
        .fails("trainer train traces --vocab vocab", &["callee_users.buckets", "line 2 is less"]);

    let mut bytes = sandbox.read("traces");
    sandbox.write("short", &bytes[..bytes.len() - 1]);
    bytes[100] ^= 1;
    sandbox.write("flipped", bytes);
    sandbox.fails("trainer train short", &["short: record 3", "cut short"]);
    sandbox.fails("trainer train flipped", &["flipped: record 1", "checksum"]);
    sandbox.fails("trainer train traces --algo ppo", &["needs a corpus"]);
    sandbox.fails(
        "trainer train vocab/callee_users.buckets",
        &["neither a corpus, a TFRecord file nor"],
    );
}

#[test]
fn a_vocabulary_may_have_long_files_and_one_for_no_feature_is_reported() {
    let sandbox = Sandbox::default();
    sandbox.write("vocab/callee_users.buckets", "1.0\n".repeat(5000) + &"3.0\n".repeat(4999));
    sandbox.write("vocab/callee_user.buckets", "1\n");
    let (_, said) = sandbox.outputs(
        r#"trainer train "$CHECKOUT/tests/fixtures/traces.tfrecord" --vocab vocab --set cloning.steps=20
        trainer export model.onnx --precision f32"#,
    );
    let warnings = Vec::from_iter(said.lines().filter(|line| line.contains("buckets")));
    assert_eq!(
        warnings,
        ["warning: vocab/callee_user.buckets matches no feature, and is not used"]
    );
    let [one, two, three, nine] = [1, 2, 3, 9].map(|users| {
        sandbox.ok(&format!(
            r#"echo '{{"callee_users": {users}, "cost_estimate": 10}}' | rlopt run model.rlopt"#
        ))
    });
    assert!(one == two && two != three && three == nine);
}

#[test]
fn a_training_log_with_rewards_is_cloned_and_can_start_a_run() {
    let spec = |name, kind, size| {
        format!(r#"{{"name":"{name}","type":"{kind}","port":0,"shape":[{size}]}}"#)
    };
    let features = [
        spec("callee_users", "int64_t", 1),
        spec("embedding", "float", 3),
        spec("cost_estimate", "int64_t", 1),
        spec("inlining_decision", "int64_t", 1),
    ];
    let header = format!(
        "{{\"features\":[{}],\"score\":{}}}\n{{\"context\":\"\"}}\n",
        features.join(","),
        spec("delta_size", "int64_t", 1)
    );
    let mut log = header.into_bytes();
    for step in 0..60i64 {
        let users = 1 + step % 5;
        log.extend(format!("{{\"observation\":{step}}}\n").bytes());
        log.extend(
            [
                &users.to_le_bytes()[..],
                &[b'\n'; 12],
                &(step % 3 * 10).to_le_bytes(),
                &i64::from(users < 3).to_le_bytes(),
            ]
            .concat(),
        );
        log.extend(
            [format!("\n{{\"outcome\":{step}}}\n").as_bytes(), &10i64.to_le_bytes(), b"\n"]
                .concat(),
        );
    }
    let sandbox = Sandbox::default();
    sandbox.write("log", &log);
    learns_the_rule(&sandbox, "log");
    sandbox.small_corpus(2);
    let (summary, said) =
        sandbox.outputs("trainer train corpus log --run mixed --set iterations=1");
    assert!(
        summary.starts_with("1 iterations") && said.contains("of the traces"),
        "{summary}{said}"
    );
    sandbox.write("log", &log[..log.len() - 30]);
    sandbox.fails("trainer train log", &["log: after decision 59", "cut short"]);
}
