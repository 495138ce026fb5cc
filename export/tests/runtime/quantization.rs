//! What the smaller precisions cost.

use rlopt::Model;
use rlopt_export::compare::{Agreement, compare};
use rlopt_export::graph::Dense;
use rlopt_export::{Graph, Precision, Row, compile};

use crate::networks::*;

fn agreement(graph: &Graph, calibration: &[Row], rows: &[Row]) -> Agreement {
    agreement_with_f32(graph, &compile(graph, Precision::Int8, calibration).unwrap(), rows)
}

#[test]
fn int8_keeps_decisions_and_calibration_helps() {
    let random = &mut random(5);
    let graph = quantile_policy(random, &[999; 38], &[40, 40, 20]);
    let rows: Vec<Row> = (0..5000).map(|_| counts(random, 38)).collect();
    let (calibration, held_out) = rows.split_at(1000);
    let inlined = held_out.iter().filter(|row| graph.evaluate(row).unwrap()[1] == [1.0]).count();
    assert!(
        (200..3800).contains(&inlined),
        "the test needs a policy that makes both decisions: {inlined}"
    );

    let (calibrated, blind) =
        (agreement(&graph, calibration, held_out), agreement(&graph, &[], held_out));
    assert!(calibrated.share().unwrap() >= 0.995, "{calibrated:?}");
    assert!(calibrated.error < 0.7 * blind.error, "{calibrated:?} against {blind:?}");
}

#[test]
fn inputs_of_very_different_sizes_all_count() {
    let random = &mut random(6);
    let scales = [1e-4, 1.0, 1e6, 30.0];
    let mut layers = layers(random, &[4, 16, 3]);
    layers[0].weights.iter_mut().enumerate().for_each(|(i, weight)| *weight /= scales[i / 16]);
    let row = |_| floats(random, 4, 1.0).iter().zip(scales).map(|(x, scale)| x * scale).collect();
    let (graph, rows): (_, Vec<Row>) = (chain(1, layers), (0..200).map(row).collect());
    for calibration in [&rows[..100], &[]] {
        assert!(agreement(&graph, calibration, &rows[100..]).error < 0.02);
    }
}

#[test]
fn a_changed_decision_is_counted() {
    let graph = chain(
        1,
        vec![Dense {
            weights: vec![1.0, 1.0, 0.5, 0.5, 1.0, 0.25, 0.25, 0.2501],
            bias: vec![0.0; 2],
            relu: false,
        }],
    );
    let file = compile(&graph, Precision::F32, &[]).unwrap();
    let rows = [vec![0.0, 0.0, 0.0, 1.0], vec![0.0, 0.0, 1.0, 0.0]];
    let expected = vec![vec![vec![1.0, 0.0]]; 2];
    let found = compare(Model::load(&file).unwrap(), &rows, &expected).unwrap();
    assert_eq!((found.same, found.decisions), (1, 2));
}

#[test]
fn f16_refuses_a_weight_that_it_cannot_hold() {
    let graph = chain(1, vec![Dense { weights: vec![1e5], bias: vec![0.0], relu: false }]);
    assert!(compile(&graph, Precision::F16, &[]).unwrap_err().to_string().ends_with("use f32"));
}
