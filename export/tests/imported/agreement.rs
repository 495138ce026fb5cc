//! The ports and the answers of every fixture.

use rlopt::format::Kind;
use rlopt::{Isa, Model, Tensor};
use rlopt_export::import::{self, Options};
use rlopt_export::{Precision, Session, compile};
use serde_json::{Value, json};

use crate::fixtures::{self, Fixture};

/// Whether a port is one that stands for a variable of a TFLite file.
fn is_state(port: &Tensor) -> bool {
    port.name()
        .trim_start_matches("next_")
        .strip_prefix("state_")
        .is_some_and(|it| it.parse::<u8>().is_ok())
}

#[test]
fn inputs_and_outputs_keep_their_names_types_and_shapes() {
    let describe = |port: Tensor| json!({"name": port.name(), "type": port.element_type().name(), "shape": port.shape()});
    for Fixture { name, graph, record, .. } in fixtures::all() {
        let file = compile(&graph, Precision::F32, &[]).unwrap();
        let model = Model::load(&file).unwrap();
        let own = |port: &Tensor| !(is_state(port) && name.starts_with("lstm_fused"));
        assert_eq!(
            model.inputs().filter(own).map(describe).collect::<Value>(),
            record["inputs"],
            "{name}"
        );
        assert_eq!(
            model.outputs().filter(own).map(describe).collect::<Value>(),
            record["outputs"],
            "{name}"
        );
    }
}

/// How far an answer may be off, as a share of its largest element.
fn tolerance(Fixture { name, .. }: &Fixture) -> f32 {
    match &**name {
        // These are off by a step or two of their quantization. ONNX Runtime's answers for a QDQ file
        // change as much with its own optimizations, and LiteRT approximates some activations.
        "activations_int8_float_ports" => 0.021,
        _ if name.contains("_qdq_") => 0.021,
        // LiteRT also quantizes the activations of a model that has only quantized weights.
        "wide_dynamic_range" => 0.01,
        _ => 1e-4,
    }
}

#[test]
fn f32_agrees_with_each_file_s_own_runtime_on_every_kernel_set() {
    let mut wrong = Vec::new();
    for fixture @ Fixture { name, graph, rows, answers, .. } in &fixtures::all() {
        let file = compile(graph, Precision::F32, &[]).unwrap();
        let model = Model::load(&file).unwrap();
        let mut worst = 0.0f32;
        for (row, answer) in rows.iter().zip(answers) {
            // Any state that the file keeps in variables starts as zero.
            let mut row = row.clone();
            row.resize(graph.row_size(), 0.0);
            let run = |isa| Session::new(model.with_isa(isa).unwrap()).run(&row).unwrap();
            let bits = |isa| Vec::from_iter(run(isa).concat().into_iter().map(f32::to_bits));
            assert!(Isa::supported().all(|isa| bits(isa) == bits(Isa::Scalar)), "{name}");
            for (found, expected) in run(Isa::Scalar).iter().zip(answer) {
                assert_eq!(found.len(), expected.len(), "{name}");
                let largest = expected.iter().fold(f32::MIN_POSITIVE, |most, y| y.abs().max(most));
                let errors = found.iter().zip(expected).map(|(a, b)| (a - b).abs() / largest);
                worst = errors
                    .map(|error| if error.is_nan() { f32::INFINITY } else { error })
                    .fold(worst, f32::max);
            }
        }
        if worst > tolerance(fixture) {
            wrong.push(format!("{name} is off by {worst} of its largest element"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn quantized_files_keep_their_integers() {
    let mut checked = 0;
    for Fixture { name, graph, .. } in
        [fixtures::group("quantized"), fixtures::group("tflite")].into_iter().flatten()
    {
        if graph.is_quantized() && (name.starts_with("mlp") || name.starts_with("cnn")) {
            let file = compile(&graph, Precision::F32, &[]).unwrap();
            let kinds = Vec::from_iter(
                Model::load(&file).unwrap().ops().iter().filter_map(|op| Kind::from_code(op.kind)),
            );
            let has_floats = kinds
                .iter()
                .any(|kind| matches!(kind, Kind::DenseF32 | Kind::Conv | Kind::Depthwise));
            assert!(kinds.contains(&Kind::ConvI8) && !has_floats, "{name}: {kinds:?}");
            checked += 1;
        }
    }
    assert_eq!(checked, 11);
}

#[test]
fn the_state_of_a_fused_lstm_carries_on_from_run_to_run() {
    let path = fixtures::folder("tflite").join("lstm_fused_float.tflite");
    let graph = import::read_path(&path, &Options::default()).unwrap().graph;
    let names = |ports: &[rlopt_export::graph::Port]| {
        Vec::from_iter(ports.iter().map(|port| port.name.clone()))
    };
    assert_eq!(names(graph.inputs()), ["x", "state_0", "state_1", "state_2", "state_3"]);
    assert_eq!(
        names(graph.outputs()),
        ["dense", "next_state_0", "next_state_1", "next_state_2", "next_state_3"]
    );
    // With the same input each time, the state settles, and so the output does.
    let steps = graph.elements(graph.inputs()[0].value);
    let (mut row, mut outputs) = (vec![0.0; graph.row_size()], Vec::new());
    row[..steps].fill(0.5);
    for _ in 0..40 {
        let results = graph.evaluate(&row).unwrap();
        row[steps..].copy_from_slice(&results[1..].concat());
        outputs.push(results[0][0]);
    }
    assert!(
        (outputs[0] - outputs[1]).abs() > 1e-3 && (outputs[38] - outputs[39]).abs() < 1e-5,
        "{outputs:?}"
    );
}

#[test]
fn an_mlgo_policy_makes_litert_s_decisions_with_one_look_up() {
    let folder = fixtures::folder("mlgo");
    let imported = import::read_path(&folder, &Options::default()).unwrap();
    assert_eq!((imported.precision, &imported.notes[..]), (Precision::F32, &[][..]));
    let Fixture { graph, record, rows, answers, .. } =
        Fixture::new(folder.join("model.tflite"), imported.graph);
    let file = compile(&graph, Precision::F32, &[]).unwrap();
    let model = Model::load(&file).unwrap();
    assert_eq!(model.ops().iter().filter(|op| op.kind == Kind::Lookup as u32).count(), 1);

    let column = |input: Tensor| {
        let name = format!("action_{}:0", input.name());
        record["inputs"].as_array().unwrap().iter().position(|port| port["name"] == name).unwrap()
    };
    let columns: Vec<usize> = model.inputs().map(column).collect();
    assert_eq!(columns.len(), 6, "the inputs for training are dropped");
    let mut session = Session::new(model);
    for (row, answer) in rows.iter().zip(&answers) {
        let outputs =
            session.run(&Vec::from_iter(columns.iter().map(|&column| row[column]))).unwrap();
        assert_eq!(outputs[0], answer[0]);
        assert_eq!(rlopt::argmax(&outputs[1]), Some(answer[0][0] as usize));
    }
}
