//! Damaged files are refused, or else they run.

#[allow(dead_code)]
#[path = "../../src/onnx/proto.rs"]
mod proto;

use std::fs;

use anyhow::Context;
use prost::Message;
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedMutRandom, IndexedRandom};
use rand::{RngExt, SeedableRng};
use rlopt::Model;
use rlopt_export::import::Options;
use rlopt_export::{Precision, Session, compile, onnx, tflite};

use crate::fixtures::{self, Fixture};

/// Damages each fixture many times. Whatever is not refused must run.
fn survives(fixtures: Vec<Fixture>, damage: fn(&[u8], &mut ChaCha8Rng) -> Vec<u8>) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let (mut refused, mut ran) = (0, 0);
    for Fixture { path, .. } in fixtures {
        let original = fs::read(&path).unwrap();
        for round in 0..100 {
            let damaged = damage(&original, &mut rng);
            let graph = if tflite::is_tflite(&original) {
                tflite::import(&damaged, &Options::default()).map(|imported| imported.graph)
            } else {
                onnx::read(&damaged, path.parent())
            };
            // A large network is valid, but would take long.
            let graph = graph.and_then(|graph| {
                Some(graph).filter(|it| it.total_elements() < 1 << 20).context("large")
            });
            let compiled = graph.and_then(|graph| {
                let calibration = vec![vec![0.5; graph.row_size()]; usize::from(round % 8 < 5)];
                Ok((compile(&graph, Precision::ALL[round % 4], &calibration)?, graph))
            });
            let Ok((bytes, graph)) = compiled else {
                refused += 1;
                continue;
            };
            let mut session = Session::new(Model::load(&bytes).unwrap());
            let outputs = session.run(&vec![1.0f32; graph.row_size()]).unwrap();
            assert_eq!(outputs.len(), graph.outputs().len());
            ran += 1;
        }
    }
    assert!(refused > 200 && ran > 200, "{refused} were refused and {ran} ran");
}

#[test]
fn damaged_bytes_are_refused_or_run() {
    survives(fixtures::all(), |original, rng| {
        let mut file = original.to_vec();
        let at = rng.random_range(0..file.len());
        match rng.random_range(0..8) {
            0 => file.truncate(at),
            1 => file[at] = rng.random(),
            2 | 3 => file[at] = rng.random_range(0..4),
            _ => file[at] ^= 1 << rng.random_range(0..8),
        }
        file
    });
}

/// Most damage to bytes stops in the decoder or lands in a weight; this reaches the operators.
#[test]
fn damaged_nodes_are_refused_or_run() {
    const EDGES: [i64; 9] = [i64::MIN, -3, -1, 0, 1, 2, 7, 1 << 32, i64::MAX];
    let mut fixtures = fixtures::all();
    fixtures.retain(|fixture| fixture.path.extension().unwrap() == "onnx");
    survives(fixtures, |original, rng| {
        let mut model = proto::Model::decode(original).unwrap();
        let graph = model.graph.as_mut().unwrap();
        let at = rng.random_range(0..graph.node.len());
        let earlier = graph.node[rng.random_range(0..=at)].clone();
        let node = &mut graph.node[at];
        let edges: Vec<i64> =
            (0..rng.random_range(0..4)).map(|_| *EDGES.choose(rng).unwrap()).collect();
        let input = node.input.choose_mut(rng);
        match (rng.random_range(0..4), input, node.attribute.choose_mut(rng)) {
            (0, _, Some(attribute)) => {
                (attribute.i, attribute.ints) = (edges.first().copied(), edges);
            }
            (1, Some(input), _) => input.clone_from(&earlier.output[0]),
            (2, Some(input), _) => {
                *input = "edges".into();
                graph.initializer.push(proto::Tensor {
                    name: "edges".into(),
                    dims: vec![edges.len() as i64],
                    data_type: proto::data_type::INT64,
                    int64_data: edges,
                    ..Default::default()
                });
            }
            _ => (node.op_type, node.attribute) = (earlier.op_type, earlier.attribute),
        }
        model.encode_to_vec()
    });
}
