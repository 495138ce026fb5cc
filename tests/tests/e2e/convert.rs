//! `rlopt convert` on other tools' models: its options, and what it tells the user.

use rlopt::ElementType;
use rlopt_export::graph::{Dense, RowFunction};
use rlopt_export::{Graph, onnx};
use rlopt_tests::Sandbox;
use serde_json::json;

const FIXTURES: &str = r#""$CHECKOUT"/export/tests/fixtures"#;

fn with_fixture(path: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let (_, extension) = path.rsplit_once('.').unwrap();
    sandbox.ok(&format!("cp {FIXTURES}/{path} model.{extension}"));
    sandbox
}

fn with_graph(graph: &Graph) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("model.onnx", onnx::write(graph).unwrap());
    sandbox
}

#[test]
fn a_file_keeps_the_precision_that_it_came_in() {
    for (path, kind) in [
        ("tflite/mlp_float.tflite", "f32"),
        ("tflite/cnn_int8.tflite", "quantized as it came"),
        ("quantized/mlp_qoperator.onnx", "quantized as it came"),
        ("trees/xgboost_regressor.onnx", "f32"),
    ] {
        let (out, log) = with_fixture(path).outputs("rlopt convert model.*");
        assert!(
            out.ends_with(&format!(" bytes, {kind}\n")) && log.is_empty(),
            "{path}: {out}{log}"
        );
    }
    let out = with_fixture("tflite/mlp_float.tflite").ok("rlopt convert model.* --precision int8");
    assert!(out.contains("int8 makes the same decision as f32"), "{out}");
}

#[test]
fn a_batch_gives_what_its_rows_give_alone() {
    let models = [
        ("trees/lightgbm_multiclass.onnx", "batch"),
        ("tflite/dynamic_batch_int8.tflite", "x:0"),
        ("onnx/torchscript20_mlp.onnx", "batch"),
    ];
    for (path, name) in models {
        let sandbox = with_fixture(path);
        let convert = "rlopt convert model.[ot]* --precision f32";
        sandbox.ok(&format!("{convert} -o one.rlopt; {convert} -o three.rlopt --dim {name}=3"));
        let input = sandbox.json("rlopt inspect one.rlopt --json")["inputs"][0].clone();
        let size: u64 =
            input["shape"].as_array().unwrap().iter().map(|it| it.as_u64().unwrap()).product();
        let rows =
            [1, 2, 3].map(|row| Vec::from_iter((0..size).map(|at| (at * row * 7 % 9) as i64 - 4)));
        let run = |model: &str, values: &[i64]| {
            sandbox.write("row", json!({input["name"].as_str().unwrap(): values}).to_string());
            sandbox.json(&format!("rlopt run {model}.rlopt <row"))
        };
        let alone = rows.each_ref().map(|row| run("one", row));
        for (output, values) in run("three", &rows.concat()).as_object().unwrap() {
            let expected = alone.iter().flat_map(|it| it[output].as_array().unwrap());
            let pairs = values.as_array().unwrap().iter().zip(expected.clone());
            assert_eq!(values.as_array().unwrap().len(), expected.count());
            for (found, expected) in pairs {
                assert!(
                    (found.as_f64().unwrap() - expected.as_f64().unwrap()).abs() < 1e-6,
                    "{path} {output}"
                );
            }
        }
        sandbox.fails(
            &format!("{convert} --dim tokens=3"),
            &["--dim \"tokens\": the open sizes are", "batch"],
        );
        sandbox.fails(&format!("{convert} --dim batch=0"), &["positive integer"]);
    }
}

#[test]
fn outputs_are_chosen_by_name() {
    let sandbox = with_fixture("onnx/dynamo_residual.onnx");
    let model = sandbox.json("rlopt convert model.onnx --outputs value,action >/dev/null; rlopt inspect model.rlopt --json");
    assert_eq!(
        Vec::from_iter(model["outputs"].as_array().unwrap().iter().map(|it| &it["name"])),
        ["value", "action"]
    );
    sandbox.fails(
        "rlopt convert model.onnx --outputs worth",
        &["model.onnx", "no tensor \"worth\"", "\"value\""],
    );
}

#[test]
fn a_label_that_is_a_string_is_its_index_in_the_metadata() {
    let sandbox = with_fixture("trees/sklearn_forest_strings.onnx");
    let (_, log) = sandbox.outputs("rlopt convert model.onnx");
    assert!(log.contains("a string is an i64, its index in the metadata \"strings\""), "{log}");
    let model = sandbox.json("rlopt inspect model.rlopt --json");
    let labels: Vec<String> =
        serde_json::from_str(model["metadata"]["strings"].as_str().unwrap()).unwrap();
    assert!(
        labels.len() == 3 && labels.is_sorted(),
        "they are in the order of the scores: {labels:?}"
    );
}

#[test]
fn an_output_is_judged_whatever_others_there_are() {
    // The two inputs of the layer are equal and nearly cancel, so its weights must be exact.
    let mut graph = Graph::default();
    let x = graph.input("x", ElementType::F32, &[1, 1]).unwrap();
    let twice = graph.concat(&[x, x], 1).unwrap();
    let weights = vec![1.0, 0.3, -0.99, -0.2982];
    let action = graph.dense(twice, Dense { weights, bias: vec![0.0; 2], relu: false }).unwrap();
    let best = graph.row(RowFunction::ArgMax, 0.0, x).unwrap();
    graph.output("choice", ElementType::I64, best).unwrap();
    graph.output("action", ElementType::F32, action).unwrap();
    let (out, log) = with_graph(&graph).outputs("rlopt convert model.onnx");
    assert!(out.contains("100.00%"), "{out}");
    assert!(
        log.contains("warning: int8 changes the output \"action\" by up to")
            && log.contains("--precision f32 does not"),
        "{log}"
    );
}

#[test]
fn rlopt_s_own_files_convert_without_a_word_of_rounding() {
    // They cast each integer to a float first, so the rounding is their own.
    let (_, log) = with_graph(&rlopt_tests::linear("users", 1.0, 0.0))
        .outputs("rlopt convert model.onnx --precision f32");
    assert_eq!(log, "");
}
