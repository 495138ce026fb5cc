//! Seeded convolutions, recurrent layers and trees.

use anyhow::Result;
use rand::RngExt;
use rlopt::ElementType::{F32, I8};
use rlopt_export::graph::*;
use rlopt_export::{Graph, Row};

use crate::networks::{Random, floats};

/// A power of two, so that quantized numbers are exact in floats too.
const WEIGHT_SCALE: f32 = 1.0 / 512.0;

/// Quantized weights have nine bits now and then, as they do if they had a zero point.
pub fn filter(
    random: &mut Random,
    [outputs, taps, inputs]: [usize; 3],
    groups: usize,
    is_quantized: bool,
) -> Filter {
    let (count, bias) = (outputs * taps * inputs, floats(random, outputs, 0.5));
    if !is_quantized {
        return Filter {
            weights: floats(random, count, (3.0 / (taps * inputs) as f32).sqrt()),
            bias,
            groups,
            scales: None,
        };
    }
    let largest = if random.random_ratio(1, 3) { 255 } else { 127 };
    let weights =
        (0..count).map(|_| random.random_range(-largest..=largest) as f32 * WEIGHT_SCALE).collect();
    Filter { weights, bias, groups, scales: Some(vec![WEIGHT_SCALE; outputs]) }
}

/// Each kind of window over one image, which has its channels first.
pub struct Convolutions {
    pub image: [usize; 4],
    pub outputs: usize,
    pub window: Window,
    pub padding: Padding,
    pub is_quantized: bool,
}

impl Convolutions {
    pub fn graph(&self, random: &mut Random) -> Result<Graph> {
        let Self { image, outputs, window, padding, is_quantized } = *self;
        let (mut graph, inputs) = (Graph::default(), image[1]);
        let g = &mut graph;
        let numbers = |scale| Scaling { scale, offset: 0.0, range: [-138.0, 117.0] };
        let round = |g: &mut Graph, x, scale| {
            if is_quantized { g.requantize(x, numbers(scale), numbers(scale)) } else { Ok(x) }
        };

        let mut x = g.input("x", if is_quantized { I8 } else { F32 }, &image)?;
        if is_quantized {
            x = g.requantize(x, Scaling { offset: 10.0, ..numbers(1.0) }, numbers(1.0 / 64.0))?;
        }
        let x = g.channels_last(x)?;
        let mut convolve = |g: &mut Graph, outputs, groups| {
            g.convolve(
                x,
                &filter(random, [outputs, window.taps(), inputs / groups], groups, is_quantized),
                window,
                padding,
            )
        };
        let (first, second) = (convolve(g, outputs, 1)?, convolve(g, outputs, 1)?);
        let (first, second) = (round(g, first, 1.0 / 8.0)?, round(g, second, 1.0 / 16.0)?);
        let sum = g.binary(Binary::Add, first, second)?;
        let sum = g.unary(Unary::Clip, [0.0, 6.0], sum)?;
        let (depthwise, multiplied) =
            (convolve(g, inputs, inputs)?, convolve(g, 2 * inputs, inputs)?);
        let mut results = vec![
            round(g, sum, 1.0 / 4.0)?,
            round(g, depthwise, 1.0 / 32.0)?,
            multiplied,
            convolve(g, outputs, 1)?,
        ];
        if inputs % 2 == 0 {
            results.push(convolve(g, 2 * outputs, 2)?);
        }
        results.extend([g.sum_pool(x, window, padding)?]);
        if window.dilations == [1; 2] {
            results.push(g.max_pool(x, window, padding)?);
        }
        for (index, result) in results.into_iter().enumerate() {
            let result = g.channels_first(result)?;
            g.output(&format!("y{index}"), F32, result)?;
        }
        if is_quantized {
            let integers =
                g.requantize(first, numbers(1.0 / 8.0), Scaling { offset: 10.0, ..numbers(1.0) })?;
            g.output("integers", I8, integers)?;
        }
        Ok(graph)
    }

    pub fn row(&self, random: &mut Random) -> Row {
        let row = floats(random, self.image.iter().product(), 1.0);
        row.into_iter().map(|x| if self.is_quantized { (127.0 * x).round() } else { x }).collect()
    }
}

pub fn add_recurrent(
    graph: &mut Graph,
    random: &mut Random,
    cell: Cell,
    [batch, steps, inputs, units]: [usize; 4],
    reverse: bool,
) -> Result<()> {
    let x = graph.input(&format!("x{cell:?}"), F32, &[batch, steps, inputs])?;
    let state = graph.input(&format!("state{cell:?}"), F32, &[batch, cell.states(), units])?;
    let [of_inputs, of_state] =
        [inputs, units].map(|depth| filter(random, [cell.gates() * units, 1, depth], 1, false));
    let layer = Recurrent {
        cell,
        reverse,
        input_weights: of_inputs.weights,
        input_bias: of_inputs.bias,
        state_weights: of_state.weights,
        state_bias: of_state.bias,
        cell_limit: reverse.then_some(0.5),
    };
    let y = graph.recurrent(x, state, layer)?;
    graph.output(&format!("y{cell:?}"), F32, y)
}

/// Features that often equal a threshold or a category.
pub fn forest_row(random: &mut Random, count: usize) -> Row {
    (0..count).map(|_| random.random_range(-40..40) as f32 / 2.0).collect()
}

pub fn add_forest(
    graph: &mut Graph,
    random: &mut Random,
    [trees, depth]: [usize; 2],
    [rows, features, cols]: [usize; 3],
    has_vectors: bool,
) -> Result<()> {
    let has_categories = trees % 2 == 1;
    let mut tree = |column: usize| {
        let mut tree: Tree = Vec::new();
        // Each round adds a level, whose branches lead to any earlier nodes.
        for level in 0..=depth {
            let earlier = tree.len();
            for _ in 0..(depth - level).min(6) + 1 {
                let columns = if has_vectors { 0..cols } else { column..column + 1 };
                let asked = random.random_range(0..50);
                tree.push(match level {
                    0 => TreeNode::Leaf(columns.zip(floats(random, cols, 1.0)).collect()),
                    _ => TreeNode::Split(Split {
                        column: random.random_range(0..features),
                        test: match has_categories && random.random_ratio(1, 3) {
                            true => Test::Among(forest_row(random, asked)),
                            false => Test::AtMost(forest_row(random, 1)[0]),
                        },
                        missing_passes: random.random(),
                        next: [earlier - 1, random.random_range(0..earlier)],
                    }),
                });
            }
        }
        tree
    };
    let forest = Forest {
        trees: (0..trees).map(|index| tree(index % cols)).collect(),
        base: vec![0.25; cols],
    };
    let x = graph.input(&format!("x{trees}"), F32, &[rows, features])?;
    let y = graph.forest(x, forest)?;
    graph.output(&format!("y{trees}"), F32, y)
}
