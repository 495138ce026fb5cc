//! A command replaces only the files that it wrote, and writes them whoever reads its output.

use rlopt_tests::Sandbox;

const EVALUATE_CODE: &str = "trainer code evaluate lines lines --language c --parse-only \
    --model code-run-v1/run/epoch-0 --max-target 4 -o out";

fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::with_policies();
    sandbox.write("lines", "a\n");
    sandbox.ok(
        r#"cp -r "$CHECKOUT"/tests/fixtures/{{corpus,run,code-run,library}-v1,traces.tfrecord} .
        cp "$CHECKOUT/export/tests/fixtures/onnx/keras_mlp.onnx" theirs.onnx"#,
    );
    sandbox
}

#[test]
fn no_command_replaces_a_file_that_it_did_not_write() {
    let sandbox = with_fixtures();
    for (file, command) in [
        ("out/a.h", "rlopt embed never.rlopt -o out/a.h"),
        ("out/a.rlopt", "rlopt convert theirs.onnx -o out/a.rlopt"),
        ("out/a.html", "rlopt evaluate corpus-v1 --html out/a.html"),
        ("out/a.pack", "rlopt library pack --library library-v1 -o out/a.pack"),
        ("out/a.rlopt", "trainer export out/a.onnx --run run-v1"),
        ("out/a.rlopt", "trainer encoder corpus-v1 -o out/a.onnx"),
        ("out/metrics.csv", "trainer train corpus-v1 --run out"),
        ("out/survey.safetensors", "trainer train corpus-v1 --run out"),
        ("out/best.safetensors", "trainer train traces.tfrecord --run out"),
        ("out/outputs.jsonl", EVALUATE_CODE),
        ("out/scores.json", EVALUATE_CODE),
    ] {
        let precious = r#"{"policy": "precious"}"#;
        sandbox.write(file, precious);
        sandbox.fails(command, &[&format!("will not overwrite {file}")]);
        assert_eq!(sandbox.ok("cat out/*; rm -r out"), precious, "{command}");
    }

    let model = sandbox.read("never.rlopt");
    sandbox.fails("rlopt embed never.rlopt -o ./never.rlopt", &["will not overwrite"]);
    sandbox.fails(
        "rlopt evaluate corpus-v1 --model never.rlopt --html never.rlopt",
        &["will not overwrite"],
    );
    assert_eq!(sandbox.read("never.rlopt"), model);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_command_replaces_its_own_output_or_an_empty_file_with_nobody_reading_what_it_prints() {
    let sandbox = with_fixtures();
    for (file, command, part) in [
        ("a.h", "rlopt embed never.rlopt -o a.h", "model_scratch_size"),
        ("a.rlopt", "rlopt convert theirs.onnx --precision f32 -o a.rlopt", "RLOPT"),
        ("a.html", "rlopt evaluate corpus-v1 --html a.html", "<h1>corpus-v1</h1>"),
        ("out/scores.json", EVALUATE_CODE, "compile_rate"),
    ] {
        sandbox.write(file, "");
        for _ in 0..2 {
            let (_, closed_pipe) = std::io::pipe().unwrap();
            assert!(sandbox.command(command).stdout(closed_pipe).status().unwrap().success());
            let written = String::from_utf8_lossy(&sandbox.read(file)).into_owned();
            assert!(written.contains(part) && !written.contains("stale"), "{command}");
            sandbox.ok(&format!("echo stale >>{file}"));
        }
    }
}

#[test]
fn an_output_is_written_through_a_symbolic_link() {
    let sandbox = Sandbox::with_policies();
    let printed = sandbox.ok("mkdir links; ln -s ../a.h links/a.h
        for name in first second; do rlopt embed never.rlopt --name $name -o links/a.h; done
        readlink links/a.h; grep -o '[a-z]*_scratch_size' a.h");
    assert_eq!(printed, "../a.h\nsecond_scratch_size\n");
    sandbox
        .fails("ln -s loop loop; rlopt embed never.rlopt -o loop", &["loop: its symbolic links"]);
}

#[test]
fn a_code_models_run_removes_only_its_own_optimizers_state() {
    let sandbox = with_fixtures();
    let finetune = "trainer code finetune lines lines --model code-run-v1/run/epoch-0 --run run";
    let left = sandbox.ok(&format!(
        "{finetune} >&2; echo precious >run/epoch-1/optimizer.pt
        {finetune} --epochs 2 >&2; ls run/epoch-1/optimizer*"
    ));
    assert_eq!(left, "run/epoch-1/optimizer.pt\n");
    sandbox.write("run/metrics.csv", "1,precious");
    sandbox.fails(&format!("{finetune} --epochs 3"), &["will not overwrite run/metrics.csv"]);
}
