//! The operations of w8a8 models: perceptrons, their tables, sums of look-ups, and masks.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;
use rlopt::format::{self, Kind};
use rlopt::{AlignedBytes, ElementType, Isa, Model};
use rlopt_export::graph::Dense;
use rlopt_export::{Arithmetic, Graph, Precision, Row, compile, policy};

use crate::networks::*;

fn kinds(file: &[u8]) -> Vec<Kind> {
    Model::load(file).unwrap().ops().iter().map(|op| Kind::from_code(op.kind).unwrap()).collect()
}

fn share_kept(graph: &Graph, file: &[u8], rows: &[Row]) -> f64 {
    agreement_with_f32(graph, file, rows).share().unwrap()
}

/// Checks the scores of a policy for candidates, of which the masked ones must be −∞.
fn check_scores(graph: &Graph, file: &[u8], rows: &[Row], tolerance: f32, random: &mut Random) {
    for row in rows {
        let (found, expected) = (run_everywhere(file, row), graph.evaluate(row).unwrap());
        for (&found, &expected) in found[0].iter().zip(&expected[0]) {
            assert!(
                found == expected || (found - expected).abs() <= tolerance,
                "{found} is not {expected}"
            );
        }
        assert_eq!(found[1], [rlopt::argmax(&found[0]).unwrap() as f32]);
        run_everywhere(file, &spoil(random, row.clone(), 6));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn one_layer_after_quantiles_is_summed_exactly(candidates in 2..50usize, boundaries in vec(0..32usize, 2..12), seed: u64) {
        let random = &mut random(seed);
        let graph = scorer(random, candidates, &boundaries, &[]);
        let file = compile(&graph, Precision::W8A8, &[]).unwrap();
        assert_eq!(kinds(&file), [Kind::LookupSum, Kind::Decide]);
        let rows: Vec<Row> = (0..4).map(|_| scorer_row(random, candidates, boundaries.len())).collect();
        check_scores(&graph, &file, &rows, 1e-5, random);
    }

    #[test]
    fn deeper_scorers_skip_masked_candidates(candidates in 2..14usize, boundaries in vec(0..60usize, 2..8), hidden in vec(1..90usize, 1..3), seed: u64) {
        let random = &mut random(seed);
        let graph = scorer(random, candidates, &boundaries, &hidden);
        let rows: Vec<Row> = (0..30).map(|_| scorer_row(random, candidates, boundaries.len())).collect();
        let file = compile(&graph, UNMIXED, &rows).unwrap();
        assert_eq!(kinds(&file), [Kind::Select, Kind::Lookup, Kind::Perceptron, Kind::Decide]);
        check_scores(&graph, &file, &rows[..4], 0.1, random);
    }
}

#[test]
fn a_policy_is_one_perceptron_that_keeps_its_decisions() {
    let random = &mut random(5);
    let graph = quantile_policy(random, &[999; 38], &[40, 40, 20]);
    let rows: Vec<Row> = (0..6000).map(|_| counts(random, 38)).collect();
    let (calibration, held_out) = rows.split_at(2000);
    let unmixed = compile(&graph, UNMIXED, calibration).unwrap();
    assert_eq!(kinds(&unmixed), [Kind::Perceptron, Kind::Decide]);
    let share = share_kept(&graph, &unmixed, held_out);
    assert!(share >= 0.99, "{share}");
}

#[test]
fn several_rows_of_many_features_use_tables() {
    let (random, mut graph, [rows, features]) = (&mut random(14), Graph::default(), [6, 150]);
    let x = graph.input("x", ElementType::I64, &[rows, features]).unwrap();
    let ranks = graph.bucketize(x, (0..features).map(|_| counts(random, 20)).collect()).unwrap();
    let layers = layers(random, &[features, 70, 3]);
    let y = layers.into_iter().fold(ranks, |x, layer| graph.dense(x, layer).unwrap());
    graph.output("y", ElementType::F32, y).unwrap();
    let inputs: Vec<Row> = (0..50).map(|_| counts(random, rows * features)).collect();
    let file = compile(&graph, UNMIXED, &inputs).unwrap();
    assert_eq!(kinds(&file), [Kind::Perceptron]);
    for row in &inputs[..4] {
        assert!(error(&run_everywhere(&file, row)[0], &graph.evaluate(row).unwrap()[0]) < 0.03);
        run_everywhere(&file, &spoil(random, row.clone(), 6));
    }
}

#[test]
fn tables_follow_their_functions_at_any_magnitude() {
    // The feature's quantile is the score, so this reads the table.
    let keys = [-1e9, -15_000.0, -3.0, 0.0, 1.0, 2.5, 100.0, 1e6, 1e9];
    let layer = Dense { weights: vec![1.0, 0.0, 0.0, 0.0], bias: vec![0.0; 2], relu: false };
    let graph = policy::graph(&["x".into()], &[keys.into()], vec![layer], "decision").unwrap();
    let near = |key: f32| [0.9, 1.1].map(|share| (share * key).round());
    let mut values: Vec<f32> =
        keys.into_iter().flat_map(near).chain((-5..5).map(|x| x as f32)).collect();
    values
        .extend([i32::MAX as f32, 2f32.powi(32), 1e18, f32::MAX].into_iter().flat_map(|x| [x, -x]));
    let rows: Vec<Row> = values.iter().map(|&value| vec![value]).collect();
    let file = compile(&graph, UNMIXED, &rows).unwrap();
    assert_eq!(kinds(&file), [Kind::Perceptron, Kind::Decide]);
    for row in &rows {
        let (found, expected) =
            (run_everywhere(&file, row)[0][0], graph.evaluate(row).unwrap()[0][0]);
        assert!((found - expected).abs() < 1.0 / 127.0, "{found} is not {expected} at {row:?}");
    }
}

#[test]
fn a_key_past_32_bits_is_searched_for_instead() {
    let layer = Dense { weights: vec![1.0, 0.0, 0.0, 0.0], bias: vec![0.0; 2], relu: false };
    let graph = policy::graph(&["x".into()], &[vec![1e12]], vec![layer], "decision").unwrap();
    let rows = [vec![1e11], vec![1e13]];
    let file = compile(&graph, UNMIXED, &rows).unwrap();
    assert_eq!(rows.map(|row| run_everywhere(&file, &row)[0][0].round()), [0.0, 1.0]);
}

#[test]
fn the_largest_weights_and_levels_saturate_no_sum() {
    for sign in [1.0, -1.0] {
        let graph =
            chain(1, vec![Dense { weights: vec![sign; 5000], bias: vec![0.0], relu: false }]);
        let rows: Vec<Row> = (0..400).map(|index| vec![(index % 2) as f32; 5000]).collect();
        let file = compile(&graph, UNMIXED, &rows).unwrap();
        assert!(error(&run_everywhere(&file, &rows[1])[0], &[5000.0 * sign]) < 1e-2);
        run_everywhere(&file, &[1e30; 5000]);
    }
}

#[test]
fn inputs_out_of_range_are_clamped_and_nan_is_the_lowest() {
    let graph = chain(1, vec![Dense { weights: vec![1.0], bias: vec![0.0], relu: false }]);
    let rows: Vec<Row> = (0..1000).map(|index| vec![index as f32 / 1000.0]).collect();
    let file = compile(&graph, UNMIXED, &rows).unwrap();
    let run = |x: f32| run_everywhere(&file, &[x])[0][0];
    assert!(run(-5.0).abs() < 0.01 && (1.0..1.2).contains(&run(5.0)));
    assert_eq!(
        [f32::NAN, f32::NEG_INFINITY, f32::INFINITY].map(run),
        [run(-5.0), run(-5.0), run(5.0)]
    );
}

#[test]
fn the_layer_that_loses_decisions_gets_16_bit_activations() {
    // The decision is the sign of a difference that is small beside the range of its two terms.
    let subtract = Dense { weights: vec![1.0, -1.0, -1.0, 1.0], bias: vec![0.0; 2], relu: true };
    let copy = Dense { weights: vec![1.0, 0.0, 0.0, 1.0], bias: vec![0.0; 2], relu: false };
    let (graph, random) = (chain(1, vec![subtract, copy]), &mut random(7));
    let mut row = || {
        let (x, step) = (random.random_range(0.0..1000.0), random.random_range(2.0..3.0));
        vec![x, if random.random() { x + step } else { x - step }]
    };
    let rows: Vec<Row> = (0..1000).map(|_| row()).collect();
    let (calibration, held_out) = rows.split_at(500);

    assert!(share_kept(&graph, &compile(&graph, UNMIXED, calibration).unwrap(), held_out) < 0.9);
    let mixed = compile(&graph, Precision::W8A8, calibration).unwrap();
    assert_eq!(kinds(&mixed), [Kind::Quantize, Kind::DenseI8, Kind::Perceptron]);
    assert_eq!(Model::load(&mixed).unwrap().metadata_value("int8_layers"), Some("1"));
    assert_eq!(share_kept(&graph, &mixed, held_out), 1.0);
}

#[test]
fn units_that_never_fire_are_dropped_only_on_enough_rows() {
    let random = &mut random(8);
    let mut layers = layers(random, &[6, 32, 2]);
    layers[0].bias[..16].fill(-100.0);
    let graph = chain(1, layers);
    let rows: Vec<Row> = (0..2000).map(|_| floats(random, 6, 1.0)).collect();
    for (count, units) in [(2000, 16), (100, 32)] {
        let file = compile(&graph, UNMIXED, &rows[..count]).unwrap();
        assert_eq!(format::blocks(&Model::load(&file).unwrap().ops()[0], &file)[0].outputs, units);
        assert!(
            error(&run_everywhere(&file, &rows[0])[0], &graph.evaluate(&rows[0]).unwrap()[0])
                < 0.03
        );
    }
}

#[test]
fn w8a8_without_calibration_is_an_error() {
    let graph = chain(1, layers(&mut random(9), &[3, 2]));
    for rows in [&[][..], &[vec![f32::NAN; 3]]] {
        let error = compile(&graph, Precision::W8A8, rows).unwrap_err();
        assert!(error.to_string().contains("needs calibration rows"), "{error}");
    }
}

#[test]
fn a_file_has_the_oldest_version_that_holds_it() {
    let random = &mut random(10);
    let (graph, rows) = (quantile_policy(random, &[3, 20], &[9]), [counts(random, 2)]);
    for arithmetic in arithmetics() {
        let Arithmetic { precision, fused, .. } = arithmetic;
        let version = compile(&graph, arithmetic, &rows).unwrap()[8];
        assert_eq!(
            version,
            if fused || precision == Precision::W8A8 { 2 } else { 1 },
            "{arithmetic}"
        );
    }
}

#[test]
fn decide_takes_raw_features() {
    let random = &mut random(11);
    let graph = quantile_policy(random, &[50; 5], &[16]);
    let rows: Vec<Row> = (0..100).map(|_| counts(random, 5)).collect();
    for arithmetic in arithmetics() {
        let file = compile(&graph, arithmetic, &rows).unwrap();
        let model = Model::load(&file).unwrap().with_isa(Isa::Scalar).unwrap();
        let scratch = &mut AlignedBytes::zeroed(model.scratch_size());
        let mut decisions = [0; 2];
        for row in &rows {
            let features: Vec<i64> = row.iter().map(|&x| x as i64).collect();
            let decision = model.decide(&features, scratch).unwrap().unwrap();
            assert_eq!([decision as f32], run_everywhere(&file, row)[1][..]);
            decisions[decision] += 1;
        }
        assert!(decisions.iter().all(|&count| count > 0), "the test needs both decisions");
        assert_eq!(model.decide(&[0i64; 4], scratch), Err(rlopt::Error::WrongFeatures));
        assert_eq!(model.decide(&[0f64; 5], scratch), Err(rlopt::Error::WrongFeatures));
        assert_eq!(model.decide(&[0i64; 5], &mut scratch[..8]), Err(rlopt::Error::ScratchTooSmall));
    }
}
