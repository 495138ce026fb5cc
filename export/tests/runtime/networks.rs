//! Seeded networks and inputs.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rlopt::{AlignedBytes, ElementType, Isa, Model};
use rlopt_export::compare::{Agreement, answers, compare};
use rlopt_export::graph::{Binary, Cell, Dense, RowFunction, Unary, Value, Window};
use rlopt_export::{Arithmetic, Graph, Precision, Row, Session, compile, policy};

use crate::layer_networks::{Convolutions, add_forest, add_recurrent, forest_row};

pub type Random = ChaCha8Rng;

/// w8a8 in every layer.
pub const UNMIXED: Arithmetic = Arithmetic { precision: Precision::W8A8, fused: false, keep: 0.0 };

/// Every precision, and the float ones also fused.
pub fn arithmetics() -> [Arithmetic; 6] {
    let fused = |precision: Precision| Arithmetic { fused: true, ..precision.into() };
    let [int8, f16, f32] = [Precision::Int8, Precision::F16, Precision::F32];
    [UNMIXED, int8.into(), f16.into(), f32.into(), fused(f16), fused(f32)]
}

pub fn random(seed: u64) -> Random {
    Random::seed_from_u64(seed)
}

pub fn floats(random: &mut Random, count: usize, bound: f32) -> Vec<f32> {
    (0..count).map(|_| random.random_range(-bound..bound)).collect()
}

pub fn layers(random: &mut Random, sizes: &[usize]) -> Vec<Dense> {
    let layer = |(index, pair): (usize, &[usize])| Dense {
        weights: floats(random, pair[0] * pair[1], (6.0 / pair[0] as f32).sqrt()),
        bias: floats(random, pair[1], 0.5),
        relu: index + 2 < sizes.len(),
    };
    sizes.windows(2).enumerate().map(layer).collect()
}

pub fn chain(rows: usize, layers: Vec<Dense>) -> Graph {
    let mut graph = Graph::default();
    let x = graph.input("x", ElementType::F32, &[rows, layers[0].depth()]).unwrap();
    let y = layers.into_iter().fold(x, |x, layer| graph.dense(x, layer).unwrap());
    graph.output("y", ElementType::F32, y).unwrap();
    graph
}

/// Like a compiler's features: mostly small, with a long tail.
pub fn counts(random: &mut Random, count: usize) -> Row {
    (0..count).map(|_| 2000f32.powf(random.random::<f32>().powi(2)).floor() - 1.0).collect()
}

/// A policy whose features have these numbers of boundaries.
pub fn quantile_policy(random: &mut Random, boundaries: &[usize], hidden: &[usize]) -> Graph {
    let names: Vec<String> = (0..boundaries.len()).map(|i| format!("feature{i}")).collect();
    let boundaries: Vec<Vec<f32>> = boundaries.iter().map(|&count| counts(random, count)).collect();
    let layers = layers(random, &[&[2 * names.len()], hidden, &[2]].concat());
    policy::graph(&names, &boundaries, layers, "decision").unwrap()
}

/// A policy that chooses among candidates, whose features have these numbers of boundaries.
pub fn scorer(
    random: &mut Random,
    candidates: usize,
    boundaries: &[usize],
    hidden: &[usize],
) -> Graph {
    let names: Vec<String> = (0..boundaries.len()).map(|i| format!("feature{i}")).collect();
    let mut eighths =
        |count| (0..count).map(|_| random.random_range(-40..40) as f32 / 8.0).collect();
    let boundaries: Vec<Vec<f32>> = boundaries.iter().map(|&count| eighths(count)).collect();
    let layers = layers(random, &[&[2 * names.len()], hidden, &[1]].concat());
    let scorer = policy::Scorer { rows: candidates, chooses: true, encoder: None };
    scorer.graph(&names, &boundaries, layers, "choice").unwrap()
}

/// Features that often equal a boundary, and a mask that is one of: full, a prefix, or scattered.
pub fn scorer_row(random: &mut Random, candidates: usize, features: usize) -> Row {
    let mut row: Row =
        (0..candidates * features).map(|_| random.random_range(-44..44) as f32 / 8.0).collect();
    let (style, prefix) = (random.random_range(0..3), random.random_range(0..=candidates));
    row.extend((0..candidates).map(|at| f32::from([true, at < prefix, random.random()][style])));
    row
}

/// A network with a way to compile it, and rows to calibrate it and run it on.
pub struct Example {
    pub name: String,
    pub graph: Graph,
    pub arithmetic: Arithmetic,
    pub rows: Vec<Row>,
}

/// Together these have every operation, with each of its flags.
pub fn examples() -> Vec<Example> {
    let random = &mut random(12);
    let mut examples = Vec::new();
    let mut add = |name: &str, graph, arithmetic, row: fn(&mut Random) -> Row| {
        let random = &mut self::random(13);
        let rows = (0..40).map(|_| row(random)).collect();
        examples.push(Example { name: name.replace(' ', "-"), graph, arithmetic, rows });
    };
    for arithmetic in arithmetics() {
        add(&arithmetic.to_string(), every_operation().unwrap(), arithmetic, every_operation_row);
    }
    let policy = quantile_policy(random, &[1, 9, 40, 200, 999], &[70, 9]);
    add("policy", policy, UNMIXED, |random| counts(random, 5));
    add("one-row-fma", chain(1, layers(random, &[5, 67, 9, 3])), arithmetics()[5], |random| {
        floats(random, 5, 2.0)
    });
    for (name, hidden) in [("linear-scorer", &[][..]), ("deep-scorer", &[20])] {
        add(name, scorer(random, 19, &[1, 3, 7, 12, 30], hidden), UNMIXED, |random| {
            scorer_row(random, 19, 5)
        });
    }

    const fn convolutions(is_quantized: bool) -> Convolutions {
        let window = Window { size: [2, 3], strides: [1, 2], ..Window::POINT };
        Convolutions {
            image: [1, 3, 4, 5],
            outputs: 5,
            window,
            padding: [[1, 0], [1, 2]],
            is_quantized,
        }
    }
    let exact = Precision::F32.into();
    add("windows", convolutions(false).graph(random).unwrap(), exact, |random| {
        convolutions(false).row(random)
    });
    add("windows-i8", convolutions(true).graph(random).unwrap(), exact, |random| {
        convolutions(true).row(random)
    });
    let (mut cells, mut forests) = (Graph::default(), Graph::default());
    for cell in (1..).map_while(Cell::from_code) {
        add_recurrent(
            &mut cells,
            random,
            cell,
            [if cell == Cell::Lstm { 2 } else { 1 }, 2, 2, 3],
            (cell as u32).is_multiple_of(2),
        )
        .unwrap();
    }
    // A sequence has four inputs and a state of three, or of six in each of the LSTM's two.
    add("recurrent", cells, exact, |random| floats(random, 4 * 7 + 2 * 10, 1.0));
    for (trees, has_vectors) in [(4, true), (5, false)] {
        add_forest(&mut forests, random, [trees, 9], [2, 3, 2], has_vectors).unwrap();
    }
    add("trees", forests, exact, |random| forest_row(random, 12));
    examples
}

/// A network that uses every operation and every element type.
pub fn every_operation() -> anyhow::Result<Graph> {
    use ElementType::*;
    let (random, mut graph) = (&mut random(1), Graph::default());
    let g = &mut graph;
    let x = g.input("x", F32, &[5, 7])?;
    let (count, index) = (g.input("count", I64, &[1, 2])?, g.input("index", I32, &[5])?);
    let (wide, mask) = (g.input("wide", F64, &[5, 1])?, g.input("mask", U8, &[11])?);

    let ranks =
        g.bucketize(count, vec![(0..300).map(|i| i as f32).collect(), counts(random, 40)])?;
    let hundredth = g.constant(vec![0.01], &[])?;
    let ranks = g.binary(Binary::Mul, ranks, hundredth)?;
    let roots = g.unary(Unary::Sqrt, [0.0; 2], ranks)?;
    let terms = g.concat(&[ranks, roots], 1)?;
    let context = g.dense(terms, layers(random, &[4, 11]).remove(0))?;
    let table = g.constant(floats(random, 12, 1.0), &[4, 3])?;
    let embedded = g.gather(table, index)?;
    let joined = g.concat(&[x, embedded, wide], 1)?;
    let hidden =
        layers(random, &[11, 19, 11]).into_iter().try_fold(joined, |x, layer| g.dense(x, layer))?;
    let hidden = g.binary(Binary::Add, hidden, context)?;
    let normal = g.row(RowFunction::Normalize, 1e-5, hidden)?;
    let flipped = g.transpose(normal, &[1, 0])?;
    let scores = g.matmul(normal, flipped)?;
    let masked = g.choose(mask, normal, hundredth)?;

    let mut results: Vec<Value> = vec![masked, g.row(RowFunction::Sum, 0.0, normal)?];
    for function in [RowFunction::Softmax, RowFunction::CoarseLogSoftmax, RowFunction::LogSoftmax] {
        results.push(g.row(function, 0.0, scores)?);
    }
    let positive = g.unary(Unary::Exp, [0.0; 2], normal)?;
    for function in (1..).map_while(Unary::from_code) {
        let input = match function {
            Unary::Log | Unary::Log1p | Unary::Sqrt => positive,
            Unary::Truncate | Unary::Round => x,
            _ => normal,
        };
        results.push(g.unary(function, [-0.25, 0.5], input)?);
    }
    for function in (1..).map_while(Binary::from_code) {
        results.push(g.binary(function, wide, x)?);
    }
    let all = g.concat(&results, 1)?;
    let best = g.row(RowFunction::ArgMax, 0.0, x)?;
    g.output("all", F32, all)?;
    g.output("hidden", F64, hidden)?;
    for (name, element_type) in [("best64", I64), ("best32", I32), ("best8", U8)] {
        g.output(name, element_type, best)?;
    }
    Ok(graph)
}

pub fn every_operation_row(random: &mut Random) -> Row {
    let integers = |random: &mut Random, count, range: std::ops::Range<i32>| -> Row {
        (0..count).map(|_| random.random_range(range.clone()) as f32).collect()
    };
    [
        floats(random, 35, 3.0),
        counts(random, 2),
        integers(random, 5, -5..6),
        floats(random, 5, 3.0),
        integers(random, 11, 0..2),
    ]
    .concat()
}

/// Replaces about one value in `every` with an awkward one.
pub fn spoil(random: &mut Random, mut row: Row, every: u32) -> Row {
    const AWKWARD: [f32; 10] = [
        f32::NAN,
        -f32::NAN,
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::MAX,
        f32::MIN,
        1e-42,
        -0.0,
        1e20,
        -1e-20,
    ];
    for value in &mut row {
        if random.random_ratio(1, every) {
            *value = AWKWARD[random.random_range(0..AWKWARD.len())];
        }
    }
    row
}

/// The outputs for a row, which must have the same bits from every kernel set, whatever the
/// scratch memory held before.
pub fn run_everywhere(file: &[u8], row: &[f32]) -> Vec<Vec<f32>> {
    let model = Model::load(file).unwrap();
    let mut session = Session::new(model);
    let given = session.set(row).unwrap().to_vec();
    let range = |tensor: rlopt::Tensor| {
        tensor.offset()..tensor.offset() + tensor.elements() * tensor.element_type().size()
    };
    let outputs = |isa: Isa, poison: u8| {
        let mut scratch = AlignedBytes::from(&vec![poison; given.len()][..]);
        model
            .inputs()
            .map(range)
            .for_each(|range| scratch[range.clone()].copy_from_slice(&given[range]));
        model.with_isa(isa).unwrap().run(&mut scratch).unwrap();
        assert!(
            model.inputs().map(range).all(|range| scratch[range.clone()] == given[range]),
            "an input changed"
        );
        model.outputs().flat_map(|output| scratch[range(output)].to_vec()).collect::<Vec<u8>>()
    };
    let expected = outputs(Isa::Scalar, 0);
    for isa in Isa::supported() {
        for poison in [0xff, 0x7f] {
            assert!(outputs(isa, poison) == expected, "{isa} differs from scalar on {row:?}");
        }
    }
    session.run(row).unwrap()
}

/// How well a compiled file agrees with its graph in `f32`.
pub fn agreement_with_f32(graph: &Graph, file: &[u8], rows: &[Row]) -> Agreement {
    let exact = compile(graph, Precision::F32, &[]).unwrap();
    let expected = answers(Model::load(&exact).unwrap(), rows).unwrap();
    compare(Model::load(file).unwrap(), rows, &expected).unwrap()
}

/// The largest difference, as a share of the largest expected magnitude or of 1.
pub fn error(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().all(|x| x.is_finite()));
    let scale = expected.iter().fold(1.0, |most, x| x.abs().max(most));
    found.iter().zip(expected).fold(0.0, |most, (a, b)| (a - b).abs().max(most)) / scale
}
