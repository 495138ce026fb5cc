//! Any bytes are refused, or become a model that the runtime accepts and that gives the same bits
//! on every kernel set.

#![no_main]

use rlopt::{Isa, Model};
use rlopt_export::{Precision, Session, compile, onnx, rows};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(graph) = onnx::read(data, None) else { return };
    // Large networks are valid, but would use up the fuzzer's time.
    if graph.total_elements() > 1 << 16 {
        return;
    }
    let precision = Precision::ALL[data.len() % 3];
    let calibration = vec![vec![0.5; graph.row_size()]; data.len() / 3 % 2];
    let file = match compile(&graph, precision, &calibration) {
        Ok(file) => file,
        Err(error) => return assert!(!error.to_string().contains("runtime refuses"), "{error:#}"),
    };
    let model = Model::load(&file).unwrap();
    let row = &rows::random(model, 1)[0];
    let bits = |isa| {
        let outputs = Session::new(model.with_isa(isa).unwrap()).run(row).unwrap();
        outputs.concat().into_iter().map(f32::to_bits).collect::<Vec<_>>()
    };
    let expected = bits(Isa::Scalar);
    assert!(Isa::supported().all(|isa| bits(isa) == expected));
});
