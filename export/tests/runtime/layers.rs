//! Convolutions, pooling, recurrent layers and trees of any shape, on every kernel set against the
//! plain interpreter.

use proptest::array::uniform2;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;
use rlopt::format::Kind;
use rlopt::{ElementType, Model};
use rlopt_export::graph::{Cell, Forest, Split, Test, TreeNode, Window};
use rlopt_export::{Graph, Precision, Row, compile};

use crate::layer_networks::*;
use crate::networks::*;

/// Checks rows for accuracy, and then spoils them and checks that the sets still agree.
fn check(graph: &Graph, random: &mut Random, row: impl Fn(&mut Random) -> Row, tolerance: f32) {
    let file = compile(graph, Precision::F32, &[]).unwrap();
    for _ in 0..3 {
        let row = row(random);
        for (found, expected) in
            run_everywhere(&file, &row).iter().zip(graph.evaluate(&row).unwrap())
        {
            assert!(error(found, &expected) <= tolerance, "{found:?} is not {expected:?}");
        }
        run_everywhere(&file, &spoil(random, row, 6));
    }
}

fn channels() -> impl Strategy<Value = usize> {
    prop_oneof![3 => 1..20usize, 1 => 20..100usize]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn windows_of_any_shape(
        size in uniform2(1..4usize), strides in uniform2(1..3usize), dilations in uniform2(1..3usize),
        padding in uniform2(uniform2(0..3usize)), slack in uniform2(0..7usize), batch in 1..3usize,
        inputs in channels(), outputs in channels(), is_quantized: bool, seed: u64,
    ) {
        let (random, window) = (&mut random(seed), Window { size, strides, dilations });
        let [height, width] = [0, 1].map(|axis| window.reach(axis) + slack[axis]);
        let padding = [0, 1].map(|axis| padding[axis].map(|pad| pad.min(window.reach(axis) - 1)));
        let shape = Convolutions { image: [batch, inputs, height, width], outputs, window, padding, is_quantized };
        let graph = shape.graph(random).unwrap();
        // Integers leave no room for error.
        check(&graph, random, |random| shape.row(random), if is_quantized { 0.0 } else { 2e-5 });
    }

    #[test]
    fn recurrent_layers_of_any_size(cell in 1..6u32, batch in prop_oneof![Just(1usize), 2..10usize], steps in 1..6usize, inputs in channels(), units in channels(), reverse: bool, seed: u64) {
        let (random, mut graph) = (&mut random(seed), Graph::default());
        add_recurrent(&mut graph, random, Cell::from_code(cell).unwrap(), [batch, steps, inputs, units], reverse).unwrap();
        check(&graph, random, |random| floats(random, graph.row_size(), 1.0), 2e-5);
    }

    #[test]
    fn forests_of_any_shape(trees in 0..40usize, depth in 0..14usize, features in channels(), cols in 1..5usize, rows in 1..3usize, has_vectors: bool, seed: u64) {
        let (random, mut graph) = (&mut random(seed), Graph::default());
        add_forest(&mut graph, random, [trees, depth], [rows, features, cols], has_vectors).unwrap();
        let file = compile(&graph, Precision::F32, &[]).unwrap();
        for _ in 0..20 {
            let row = forest_row(random, graph.row_size());
            // A split is defined for every float, so awkward ones are checked for accuracy too.
            let row = spoil(random, row, 5);
            prop_assert!(error(&run_everywhere(&file, &row)[0], &graph.evaluate(&row).unwrap()[0]) < 1e-5);
        }
    }
}

fn one_tree(tree: Vec<TreeNode>) -> Graph {
    let mut graph = Graph::default();
    let x = graph.input("x", ElementType::F32, &[1]).unwrap();
    let y = graph.forest(x, Forest { trees: vec![tree], base: vec![0.0] }).unwrap();
    graph.output("y", ElementType::F32, y).unwrap();
    graph
}

fn split(threshold: usize, next: [usize; 2]) -> TreeNode {
    TreeNode::Split(Split {
        column: 0,
        test: Test::AtMost(threshold as f32),
        missing_passes: false,
        next,
    })
}

#[test]
fn a_tree_may_have_more_nodes_than_a_distance_can_span() {
    /// Adds the tree that gives each integer in a range back.
    fn search(tree: &mut Vec<TreeNode>, low: usize, high: usize) -> usize {
        let middle = (low + high) / 2;
        let node = match high - low {
            0 => TreeNode::Leaf(vec![(0, low as f32)]),
            _ => split(middle, [search(tree, low, middle), search(tree, middle + 1, high)]),
        };
        tree.push(node);
        tree.len() - 1
    }
    const LEAVES: usize = 200_000;
    let mut tree = Vec::new();
    search(&mut tree, 0, LEAVES - 1);
    let file = compile(&one_tree(tree), Precision::F32, &[]).unwrap();
    let (random, mut session) =
        (&mut random(1), rlopt_export::Session::new(Model::load(&file).unwrap()));
    for x in (0..2000).map(|_| random.random_range(0..LEAVES) as f32) {
        assert_eq!(session.run(&[x]).unwrap(), [[x]]);
    }
}

#[test]
fn a_tree_that_is_too_deep_is_refused() {
    let chain = |depth: usize| {
        let splits = (0..depth).map(|index| split(index, [index, 0]));
        one_tree([TreeNode::Leaf(vec![(0, 1.0)])].into_iter().chain(splits).collect())
    };
    compile(&chain(4096), Precision::F32, &[]).unwrap();
    let error = compile(&chain(4097), Precision::F32, &[]).err().unwrap();
    assert!(error.to_string().contains("4096 splits deep"), "{error}");
}

#[test]
fn a_deep_network_shares_its_scratch_memory() {
    let (random, mut graph) = (&mut random(2), Graph::default());
    let mut x = graph.input("x", ElementType::F32, &[1, 16, 16, 8]).unwrap();
    let window = Window { size: [3, 3], ..Window::POINT };
    for _ in 0..20 {
        x = graph.convolve(x, &filter(random, [8, 9, 8], 1, false), window, [[1; 2]; 2]).unwrap();
    }
    graph.output("y", ElementType::F32, x).unwrap();
    let file = compile(&graph, Precision::F32, &[]).unwrap();
    let model = Model::load(&file).unwrap();
    assert_eq!(model.ops().iter().filter(|op| op.kind == Kind::Conv as u32).count(), 20);
    assert!(model.scratch_size() < 6 * 4 * graph.row_size(), "{}", model.scratch_size());
    check(&graph, random, |random| floats(random, graph.row_size(), 1.0), 1e-4);
}
