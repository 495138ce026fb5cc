//! A chain of w8a8 layers: where its inputs come from, and its stream of panels.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bytemuck::Zeroable;
use rlopt::ElementType;
use rlopt::format::{
    BLOCK, Block, FeatureTables, Kind, MAX_DEPTH, OCTET, Op, PANEL, Panel, TALL, entry_distance,
    flags,
};

use super::dense::{in_order, pack, private_input};
use super::fusion::Mask;
use super::lookup::{groups, slots};
use super::{Lowering, op};
use crate::Row;
use crate::calibrate::sample;
use crate::graph::{Dense, Graph, Node, Operation, Steps, Value};
use crate::quantize::feature_table::{FeatureTable, MAX_KEY};
use crate::quantize::w8a8::{Inputs, Layer, Perceptron};

pub(super) struct Chain {
    source: Source,
    perceptron: Perceptron,
}

/// What the first layer reads.
#[derive(Clone, Copy)]
enum Source {
    /// A value as it is.
    Floats(Value),
    /// A look-up that nothing else uses, which is laid out for this layer.
    Lookup(Value),
    /// The features of such a look-up, if they are a run of the `i64` inputs from this element on.
    /// The perceptron then has the tables itself.
    Features(Value, usize),
}

impl Source {
    fn of(graph: &Graph, uses: &[usize], layer: &Node) -> Self {
        let Some(Node { operation: Operation::Lookup(steps), args, .. }) =
            private_input(graph, uses, layer)
        else {
            return Self::Floats(layer.args[0]);
        };
        let fits = by_column(graph, args[0], steps).iter().all(|own| own.len() <= 2)
            && steps.iter().flat_map(|steps| steps.keys.iter()).all(|key| key.abs() < MAX_KEY);
        match fits.then(|| place_among_inputs(graph, args[0])).flatten() {
            Some(first) => Self::Features(args[0], first),
            None => Self::Lookup(layer.args[0]),
        }
    }

    fn value(self) -> Value {
        let (Self::Floats(value) | Self::Lookup(value) | Self::Features(value, _)) = self;
        value
    }
}

/// For each column of `features`, the indices of its step functions.
fn by_column(graph: &Graph, features: Value, steps: &[Steps]) -> Vec<Vec<usize>> {
    let mut columns = vec![Vec::new(); graph.node(features).cols()];
    steps.iter().enumerate().for_each(|(index, steps)| columns[steps.column].push(index));
    columns
}

/// If a value is a run of the elements of all `i64` inputs, the index of its first.
fn place_among_inputs(graph: &Graph, value: Value) -> Option<usize> {
    let (mut places, mut next) = (HashMap::new(), 0);
    for port in graph.inputs().iter().filter(|port| port.element_type == ElementType::I64) {
        places.insert(port.value, next);
        next += graph.elements(port.value);
    }
    for (index, node) in graph.nodes[..=value.0].iter().enumerate() {
        let place = |arg: &Value| places.get(arg).copied();
        let follows = |pair: &[Value]| {
            place(&pair[0]).map(|first| first + graph.elements(pair[0])) == place(&pair[1])
        };
        let first = node.args.first().and_then(place);
        let found = match &node.operation {
            Operation::Reshape => first,
            &Operation::Concat(axis) if node.shape[..axis].iter().all(|&size| size == 1) => {
                first.filter(|_| node.args.windows(2).all(follows))
            }
            Operation::Select(indices) if indices.windows(2).all(|pair| pair[0] + 1 == pair[1]) => {
                first.map(|first| first + indices[0] as usize)
            }
            _ => None,
        };
        places.extend(found.map(|first| (Value(index), first)));
    }
    places.get(&value).copied()
}

/// Rows of `width` values with their columns in the order of `slots`.
fn reorder(rows: &[f32], width: usize, slots: &[Option<usize>]) -> Vec<f32> {
    rows.chunks(width)
        .flat_map(|row| slots.iter().map(|slot| slot.map_or(0.0, |k| row[k])))
        .collect()
}

impl Chain {
    /// Each chain is the nodes of its layers.
    pub fn quantize_all(
        graph: &Graph,
        uses: &[usize],
        chains: &[Vec<usize>],
        calibration: &[Row],
    ) -> Result<Vec<Self>> {
        let sources: Vec<Source> =
            chains.iter().map(|chain| Source::of(graph, uses, &graph.nodes[chain[0]])).collect();
        let values: Vec<Value> = sources.iter().map(|source| source.value()).collect();
        let each = chains.iter().zip(sources).zip(sample(graph, &values, calibration)?);
        each.map(|((chain, source), samples)| Self::quantize(graph, chain, source, &samples))
            .collect()
    }

    fn quantize(graph: &Graph, chain: &[usize], source: Source, samples: &[f32]) -> Result<Self> {
        ensure!(!samples.is_empty(), "w8a8 needs calibration rows, with finite values");
        let mut layers: Vec<Dense> = Vec::new();
        for &index in chain {
            if let Operation::Dense(dense) = &graph.nodes[index].operation {
                layers.push(dense.clone());
            }
        }
        let input = graph.node(graph.nodes[chain[0]].args[0]);
        let steps = if let Operation::Lookup(steps) = &input.operation { &steps[..] } else { &[] };
        let columns = match source {
            Source::Features(features, _) => by_column(graph, features, steps),
            _ => Vec::new(),
        };
        let order = match source {
            Source::Floats(_) => in_order(input.cols()),
            Source::Lookup(_) => slots(&groups::<f32>(steps)),
            Source::Features(..) => {
                columns.iter().flat_map(|own| [0, 1].map(|i| own.get(i).copied())).collect()
            }
        };
        let deepest = layers.iter().map(Dense::depth).fold(order.len(), usize::max);
        ensure!(
            deepest <= MAX_DEPTH,
            "a layer has {deepest} inputs; the limit in w8a8 is {MAX_DEPTH}: use int8"
        );

        let cols = layers[0].bias.len();
        layers[0].weights = pack(&layers[0].weights, [cols, cols], &order, 1);
        let perceptron = if let Source::Features(..) = source {
            let functions: Vec<Vec<&Steps>> =
                columns.iter().map(|own| own.iter().map(|&i| &steps[i]).collect()).collect();
            Perceptron::of_features(&layers, &functions, samples)?
        } else {
            Perceptron::of_floats(&layers, reorder(samples, input.cols(), &order))?
        };
        Ok(Self { source, perceptron })
    }
}

/// A line of panels, given the two words of each of `count` columns.
fn line(count: usize, words: impl Fn(usize) -> [u32; 2]) -> impl Iterator<Item = Panel> {
    (0..count).step_by(PANEL).map(move |first| {
        let column = |col: usize| if col < count { words(col) } else { [0; 2] };
        [0, 1].map(|which| std::array::from_fn(|lane| column(first + lane)[which]))
    })
}

/// Cuts the layers into blocks, and appends their panels. Also returns the size of all levels.
fn blocks(layers: &[Layer], panels: &mut Vec<Panel>) -> (Vec<Block>, usize) {
    let (mut blocks, mut from) = (Vec::new(), 0);
    for (index, Layer { weights, bias, scales }) in layers.iter().enumerate() {
        let octets = weights[0].len() / OCTET;
        let next = from + weights[0].len().next_multiple_of(BLOCK);
        let is_last = index + 1 == layers.len();
        let encode =
            |scale: f32| if is_last { scale.to_bits() } else { (scale.recip() as u32).ilog2() };
        let to = if is_last { Block::TO_RESULT } else { next as u32 };
        for first in (0..bias.len()).step_by(BLOCK) {
            let outputs = BLOCK.min(bias.len() - first);
            panels.extend(line(outputs, |col| {
                [bias[first + col] as u32, encode(scales[first + col])]
            }));
            for octet in 0..octets {
                let words =
                    |col: usize| bytemuck::cast(weights[first + col].as_chunks::<OCTET>().0[octet]);
                panels.extend(line(outputs, words));
            }
            let [outputs, octets, from, first] = [outputs, octets, from, first].map(|n| n as u32);
            blocks.push(Block { outputs, octets, from, to: to + first });
        }
        from = next;
    }
    (blocks, from)
}

impl Lowering<'_> {
    /// `node` is the chain's last layer.
    pub(super) fn perceptron(
        &mut self,
        node: &Node,
        chain: &Chain,
        mask: Option<Mask>,
    ) -> Result<u32> {
        let Perceptron { inputs, layers } = &chain.perceptron;
        let source = self.graph.node(chain.source.value());
        let input = match (chain.source, &source.operation) {
            (Source::Lookup(_), Operation::Lookup(steps)) => {
                self.grouped_lookup(source, steps, mask, |_, y| y)?.0
            }
            (Source::Features(_, first), _) => self.integers + (first * size_of::<i64>()) as u32,
            _ => self.address(chain.source.value())?,
        };
        let (depth, flags, mut panels): (_, _, Vec<Panel>) = match inputs {
            Inputs::Floats { factors, offsets } => (
                factors.len(),
                0,
                line(factors.len(), |k| [factors[k], offsets[k]].map(f32::to_bits)).collect(),
            ),
            Inputs::Features(tables) => (tables.len(), flags::TABLES, self.feature_tables(tables)?),
        };
        let (blocks, levels) = blocks(layers, &mut panels);
        let args = [
            input,
            self.file.constant(&blocks)?,
            self.file.constant(&panels)?,
            self.file.buffer(levels * if node.rows() < TALL { 1 } else { TALL })?,
        ];
        let has_relu = matches!(&node.operation, Operation::Dense(dense) if dense.relu);
        let perceptron = Op {
            variant: blocks.len() as u32,
            flags,
            pitch: levels as u32,
            params: [if has_relu { 0.0 } else { f32::NEG_INFINITY }, 0.0],
            ..op(Kind::Perceptron, node.rows(), node.cols(), depth)
        };
        self.emit_masked(perceptron, &args, mask, 4 * node.elements())
    }

    /// Appends the tables' entries to the file, and returns the panels that lead to them.
    fn feature_tables(&mut self, tables: &[FeatureTable]) -> Result<Vec<Panel>> {
        let mut groups = vec![FeatureTables::zeroed(); tables.len().div_ceil(PANEL)];
        for (index, FeatureTable { low, high, shift, entries }) in tables.iter().enumerate() {
            let (group, lane) = (&mut groups[index / PANEL], index % PANEL);
            let first = self.file.append(entries, 2)? / 2;
            (group.low[lane], group.high[lane], group.shift[lane]) = (*low, *high, *shift);
            group.zero[lane] = first.wrapping_sub(entry_distance(*low, *shift) as u32);
        }
        Ok(bytemuck::cast_slice(&groups).to_vec())
    }
}
