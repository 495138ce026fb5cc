//! The dense networks in each precision.

use rlopt::Model;
use rlopt_export::compare::compare;
use rlopt_export::{Precision, compile};

use crate::fixtures::{self, Fixture};

#[test]
fn f16_and_int8_stay_close() {
    let (mut same, mut decisions) = (0, 0);
    for Fixture { name, graph, rows, answers, .. } in fixtures::group("onnx") {
        let settings = [
            (Precision::F16, &[][..], 3e-3),
            (Precision::Int8, &[], 2e-2),
            (Precision::Int8, &rows, 2e-2),
            (Precision::W8A8, &rows, 6e-2),
        ];
        for (precision, calibration, bound) in settings {
            let file = compile(&graph, precision, calibration).unwrap();
            let agreement = compare(Model::load(&file).unwrap(), &rows, &answers).unwrap();
            assert!(agreement.error <= bound, "{name} in {precision}: {agreement:?}");
            same += agreement.same;
            decisions += agreement.decisions;
        }
    }
    // The networks are barely trained, so some decisions are near ties.
    assert!(100 * same > 99 * decisions, "{same} of {decisions} decisions are the same");
}

#[test]
fn constant_weights_become_layers_that_int8_shrinks() {
    for Fixture { name, graph, .. } in
        fixtures::group("onnx").iter().filter(|f| f.name.ends_with("_mlp"))
    {
        let size = |precision| compile(graph, precision, &[]).unwrap().len();
        assert!(size(Precision::F16) < size(Precision::F32), "{name}");
        assert!(size(Precision::Int8) < size(Precision::F32), "{name}");
    }
}
