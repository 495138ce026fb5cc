//! What the targets that import a file ask of its graph.

use rlopt::{Isa, Model};
use rlopt_export::{Arithmetic, Graph, Precision, Session, compile, rows};

/// The graph is refused, or becomes a model that the runtime accepts and that gives the same bits on
/// every kernel set. The size of its file chooses the arithmetic.
pub fn check(graph: &Graph, size: usize) {
    // Large networks are valid, but would use up the fuzzer's time.
    if graph.total_elements() > 1 << 16 || graph.work() > 1 << 20 {
        return;
    }
    let precision = Precision::ALL[size % 4];
    let arithmetic = Arithmetic { fused: size / 4 % 2 == 1, ..precision.into() };
    let row = |seed| (0..graph.row_size()).map(|at| ((at + 3 * seed) % 7) as f32 - 2.5).collect();
    let calibration: Vec<_> = (0..size / 8 % 4).map(row).collect();
    let file = match compile(graph, arithmetic, &calibration) {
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
}
