//! `trainer code`

use rlopt_tests::Sandbox;

const TINY: &str = r#""$CHECKOUT/trainer/code/tests/fixtures/codet5""#;

/// Two thirds of the targets lack their semicolon, and a supervised model learns that.
fn with_supervised_model() -> Sandbox {
    let sandbox = Sandbox::default();
    let pair = |index: usize| {
        let (name, end) =
            (["a", "b", "c", "d"][index % 4], if index.is_multiple_of(3) { ";" } else { "" });
        format!(
            "{}\n",
            serde_json::json!({"source": name, "target": format!("int {name} = 1{end}")})
        )
    };
    sandbox.write("pairs", (0..96).map(pair).collect::<String>());
    sandbox.ok("trainer code new pairs -o untrained --width 32 --layers 1
        trainer code finetune pairs --model untrained --run supervised --epochs 25 --batch 24 --learning-rate 1e-2");
    sandbox
}

#[test]
fn ppo_learns_from_the_compiler_what_the_data_does_not_teach_and_resumes_exactly() {
    let sandbox = with_supervised_model();
    let ppo = "trainer code ppo pairs --language c --model supervised --max-target 12 --learning-rate 1e-3";
    sandbox.ok(&format!("{ppo} --run whole --epochs 3; {ppo} --run parts --epochs 2
        echo 25,3,cut short >>parts/metrics.csv; mkdir parts/.rlopt-partial; {ppo} --run parts --epochs 3
        diff -r whole parts"));
    sandbox.fails(&format!("{ppo} --run parts --top-k 2"), &["was started with top_k 5, not 2"]);
    let table = sandbox.ok("cat whole/metrics.csv");
    assert!(
        table.starts_with(
            "step,epoch,reward,compile,syntax,dataflow,errors,nodes,reference_errors,"
        )
    );
    assert!(table.lines().count() == 37 && !table.contains("NaN"), "{table}");

    sandbox.ok("trainer code evaluate pairs --language c --model whole --max-target 12 -o results");
    let scores = sandbox.json("cat results/scores.json");
    let rates = ["policy", "reference", "gold"].map(|side| scores[side]["compile_rate"].as_f64());
    assert_eq!(rates, [1.0, 0.0, 1.0 / 3.0].map(Some), "{scores}");
    let first = sandbox.json("head -n 1 results/outputs.jsonl");
    assert_eq!(
        [&first["policy"]["code"], &first["reference"]["code"]],
        ["int a = 1;", "int a = 1"]
    );
}

#[test]
fn ppo_does_not_credit_a_token_that_was_the_only_choice() {
    // With `--top-k 1` the policy that samples gives its token a probability of 1, whatever the
    // weights are. So the objective has no gradient, however the output is rewarded.
    let sandbox = Sandbox::default();
    sandbox.write("lines", "int a;\nint b = 1;\n");
    sandbox.ok(&format!(
        "trainer code ppo lines lines --language c --parse-only --model {TINY} --run run \\
            --max-target 12 --top-k 1 --samples 1 --learning-rate 1e-2
        cmp run/epoch-0/model.safetensors run/epoch-1/model.safetensors"
    ));
}

#[test]
fn the_format_is_guessed_unless_it_is_named() {
    let sandbox = Sandbox::default();
    let program = r#"f ( " a " ) ;"#;
    sandbox.write("lines", program);
    sandbox.write("pairs", serde_json::json!({"source": program, "target": program}).to_string());
    for (args, expected) in [
        ("lines lines", r#"f ( "a" ) ;"#),
        ("lines lines --format plain", program),
        ("pairs", program),
        ("pairs --format xlcost", r#"f ( "a" ) ;"#),
    ] {
        sandbox.ok(&format!(
            "trainer code evaluate {args} --language c --parse-only --model {TINY} --max-target 20 -o out"
        ));
        let output = sandbox.json("cat out/outputs.jsonl");
        assert_eq!([&output["source"], &output["gold"]["code"]], [expected; 2], "{args}");
    }
}

#[test]
fn usage_names_the_command_that_people_type() {
    let sandbox = Sandbox::default();
    assert!(sandbox.ok("trainer code --help").contains("Usage: trainer code <COMMAND>"));
    sandbox.fails("trainer code ppo", &["Usage: trainer code ppo "]);
}

#[test]
fn rewards_are_printed_line_by_line() {
    let sandbox = Sandbox::default();
    let line = serde_json::json!({
        "candidate": "#include <cstdio> NEW_LINE int f ( int a ) { return a + ' ▁ ' ; }",
        "reference": "#include <cstdio>\nint f(int b) { return b + ' '; }",
    });
    sandbox.write("lines", format!("\u{feff}{line}\r\n\r\n"));
    let reward = sandbox.json("trainer code reward --language C++ <lines");
    assert!(reward["reward"] == 3.0 && reward["checker"] != "parser", "{reward}");
    let bare = sandbox.json("PATH=$BUILT trainer code reward lines --language cpp");
    assert!(bare["reward"] == 3.0 && bare["checker"] == "parser", "{bare}");
    sandbox
        .fails("(cat lines; echo {}) | trainer code reward --language c", &["line 3", "candidate"]);
}

#[test]
fn bad_input_is_refused_before_a_run_begins() {
    let sandbox = Sandbox::default();
    sandbox.write("two", "a\r\n\r\nb\r\n");
    sandbox.write("three", "a\nb\nc");
    sandbox.ok(&format!(
        "cp -r {TINY} model; cp -r model mute; rm mute/vocab.json
        cp -r model wide; sed -i 's/\"d_ff\": 12/\"d_ff\": 13/' wide/config.json"
    ));
    for (args, cause) in [
        ("two three --model model --language c", "two has 2 programs but three has 3"),
        ("two two --model model --language cobol", "possible values: c, cpp, java"),
        ("two two --model mute --language c", "mute has no tokenizer"),
        ("two two --model wide --language c", "config.json says [13, 8]"),
        ("two two --model none --language c", "none is neither a folder nor a name"),
        ("three --model model --language c", "three:1 is not"),
        ("two two --model model --language c --max-source 2", "none of the 2 pairs fits"),
    ] {
        sandbox.fails(&format!("trainer code ppo {args} --run run"), &[cause]);
        assert!(!sandbox.path("run").exists());
    }
    sandbox.write("other/metrics.csv", "precious");
    sandbox.fails(
        "trainer code finetune two two --model model --run other",
        &["not a code model's run"],
    );
}
