//! The graph of the live-range encoder: a transformer over the instructions that use a range.

use anyhow::{Result, ensure};
use rlopt::ElementType;
use serde::{Deserialize, Serialize};

use crate::Graph;
use crate::graph::{Binary, Dense, RowFunction, Unary, Value};

/// The inputs, each with a number for every token.
pub const INPUTS: [&str; TOKEN] = ["opcodes", "is_use", "is_def", "frequency"];
/// The numbers in a token.
pub const TOKEN: usize = 4;
/// The key of a model's metadata that lists the opcodes' names, from [`FIRST_OPCODE`] on.
pub const VOCABULARY: &str = "opcodes";
/// In the place of an opcode that is not listed. Zero is padding.
pub const UNKNOWN: f32 = 1.0;
/// In the place of one that is to be guessed.
pub const HIDDEN: f32 = 2.0;
/// The number of the first opcode that is listed.
pub const FIRST_OPCODE: usize = 3;
/// A frequency enters as `ln(frequency + FREQUENCY[0]) * FREQUENCY[1]`.
pub const FREQUENCY: [f32; 2] = [1e-3, 0.125];
/// That of the layer norms. They have no scale and no shift, which the next layer would absorb.
pub const EPSILON: f32 = 1e-5;
/// Added to the attention on padding.
pub const IGNORED: f32 = -1e9;

/// An encoder's sizes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    /// The names of the opcodes that it knows.
    pub opcodes: Vec<String>,
    /// The most tokens of a range.
    pub tokens: usize,
    /// Blocks of attention and feed-forward.
    pub layers: usize,
    /// Heads of attention.
    pub heads: usize,
    /// The width of a token's state.
    pub width: usize,
    /// That of the feed-forward's hidden layer.
    pub feed_forward: usize,
    /// That of the result.
    pub encoding: usize,
}

impl Shape {
    /// Refuses sizes that are out of range.
    pub fn check(&self) -> Result<()> {
        let sizes = [
            ("tokens", self.tokens, 64),
            ("layers", self.layers, 12),
            ("heads", self.heads, 16),
            ("width", self.width, 256),
            ("feed-forward", self.feed_forward, 1024),
            ("encoding", self.encoding, 256),
        ];
        for (name, size, most) in sizes {
            ensure!((1..=most).contains(&size), "{name} is {size}, but must be from 1 to {most}");
        }
        ensure!(self.width.is_multiple_of(self.heads), "width must be a multiple of heads");
        Ok(())
    }

    /// The inputs and outputs of each of its layers: the opcodes' table, the flags, the places'
    /// table; for each block its queries, keys and values as one, their result, and the two of the
    /// feed-forward; and the last.
    pub fn sizes(&self) -> Vec<[usize; 2]> {
        let Self { width, feed_forward: wide, .. } = *self;
        let front = [FIRST_OPCODE + self.opcodes.len(), TOKEN - 1, self.tokens].map(|n| [n, width]);
        let block = [[width, 3 * width], [width, width], [width, wide], [wide, width]];
        [&front[..], &block.repeat(self.layers), &[[width, self.encoding]]].concat()
    }

    /// The encoder alone, with the outputs `encoding` and `states`.
    pub fn graph(&self, layers: Vec<Dense>) -> Result<Graph> {
        let mut graph = Graph::default();
        let [states, encoding] = self.add_to(&mut graph, layers)?;
        graph.output("encoding", ElementType::F32, encoding)?;
        graph.output("states", ElementType::F32, states)?;
        Ok(graph)
    }

    /// Adds the inputs, and returns the tokens' states and the encoding.
    pub(crate) fn add_to(&self, graph: &mut Graph, mut layers: Vec<Dense>) -> Result<[Value; 2]> {
        self.check()?;
        let found = layers.iter().map(|layer| [layer.weights.len(), layer.bias.len()]);
        let sizes = self.sizes().into_iter().map(|[from, to]| [from * to, to]);
        ensure!(found.eq(sizes), "the encoder's layers do not have its shape");
        layers.iter_mut().for_each(|layer| layer.relu = false);
        graph.metadata.insert(VOCABULARY.into(), self.opcodes.join(" "));

        let mut input = |name| graph.input(name, ElementType::F32, &[1, self.tokens]);
        let [opcodes, is_use, is_def, frequency] = INPUTS.map(&mut input);
        let opcodes = opcodes?;
        let frequency = with_scalar(graph, Binary::Add, frequency?, FREQUENCY[0])?;
        let frequency = graph.unary(Unary::Log, [0.0; 2], frequency)?;
        let frequency = with_scalar(graph, Binary::Mul, frequency, FREQUENCY[1])?;
        let flags = graph.concat(&[is_use?, is_def?, frequency], 0)?;
        let flags = graph.transpose(flags, &[1, 0])?;

        let indices = graph.reshape(opcodes, &[self.tokens])?;
        let [names, places] = [&layers[0], &layers[2]].map(|layer| table(graph, layer));
        let (names, flags) =
            (graph.gather(names?, indices)?, graph.dense(flags, layers[1].clone())?);
        let x = graph.binary(Binary::Add, names, flags)?;
        let mut x = graph.binary(Binary::Add, x, places?)?;
        let padding = with_scalar(graph, Binary::Equal, opcodes, 0.0)?;
        let ignored = with_scalar(graph, Binary::Mul, padding, IGNORED)?;
        for block in layers[3..].chunks_exact(4) {
            x = self.block(graph, x, ignored, block)?;
        }

        let states = graph.row(RowFunction::Normalize, EPSILON, x)?;
        let real = graph.unary(Unary::Clip, [0.0, 1.0], opcodes)?;
        let count = graph.row(RowFunction::Sum, 0.0, real)?;
        let count = with_scalar(graph, Binary::Max, count, 1.0)?;
        let shares = graph.binary(Binary::Div, real, count)?;
        let mean = graph.matmul(shares, states)?;
        Ok([states, graph.dense(mean, layers[layers.len() - 1].clone())?])
    }

    fn block(
        &self,
        graph: &mut Graph,
        x: Value,
        ignored: Value,
        layers: &[Dense],
    ) -> Result<Value> {
        let (normal, size) =
            (graph.row(RowFunction::Normalize, EPSILON, x)?, self.width / self.heads);
        let mut heads = Vec::new();
        for head in 0..self.heads {
            let mut project = |part: usize, scale: f32| {
                let pick = |values: &[f32]| -> Vec<f32> {
                    let rows = values.chunks(3 * self.width);
                    let own = rows.flat_map(|row| &row[part * self.width + head * size..][..size]);
                    own.map(|value| value * scale).collect()
                };
                let (weights, bias) = (pick(&layers[0].weights), pick(&layers[0].bias));
                graph.dense(normal, Dense { weights, bias, relu: false })
            };
            let (queries, keys, values) =
                (project(0, 1.0 / (size as f32).sqrt())?, project(1, 1.0)?, project(2, 1.0)?);
            let keys = graph.transpose(keys, &[1, 0])?;
            let scores = graph.matmul(queries, keys)?;
            let scores = graph.binary(Binary::Add, scores, ignored)?;
            let attention = graph.row(RowFunction::Softmax, 0.0, scores)?;
            heads.push(graph.matmul(attention, values)?);
        }
        let joined = graph.concat(&heads, 1)?;
        let attended = graph.dense(joined, layers[1].clone())?;
        let x = graph.binary(Binary::Add, x, attended)?;

        let normal = graph.row(RowFunction::Normalize, EPSILON, x)?;
        let hidden = graph.dense(normal, Dense { relu: true, ..layers[2].clone() })?;
        let change = graph.dense(hidden, layers[3].clone())?;
        graph.binary(Binary::Add, x, change)
    }
}

/// What a layer gives for each one-hot input.
fn table(graph: &mut Graph, layer: &Dense) -> Result<Value> {
    let values = layer.weights.iter().zip(layer.bias.iter().cycle()).map(|(a, b)| a + b);
    graph.constant(values.collect(), &[layer.depth(), layer.bias.len()])
}

fn with_scalar(graph: &mut Graph, function: Binary, x: Value, scalar: f32) -> Result<Value> {
    let scalar = graph.constant(vec![scalar], &[1])?;
    graph.binary(function, x, scalar)
}
