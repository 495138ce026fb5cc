//! Compiles a graph to the runtime's operations.

mod dense;
mod file;
mod forest;
mod fusion;
mod levels;
mod lookup;
mod lookup_sum;
mod perceptron;
mod recurrent;
mod reuse;
mod windows;

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use rlopt::format::{IN_FILE, Kind, LevelFunction, Op, PANEL, flags};
use rlopt::{AlignedBytes, ElementType, Model};

use crate::calibrate::calibrate;
use crate::graph::{Graph, Node, Operation, Port, Value, batch_pixels_channels, is_run};
use crate::optimize::optimize;
use crate::quantize::int8::Int8Layer;
use crate::{Arithmetic, Precision, Row, mix};
use file::File;
use fusion::Fusion;

/// The metadata that lists the layers of a w8a8 model which have 16-bit activations instead.
pub(crate) const INT8_LAYERS: &str = "int8_layers";

/// The `.rlopt` file of a graph.
///
/// With `calibration` rows, int8 is more exact and faster, but an activation saturates at eight
/// times the largest that they produced. w8a8 needs them. The other precisions do not use them.
pub fn compile(
    graph: &Graph,
    arithmetic: impl Into<Arithmetic>,
    calibration: &[Row],
) -> Result<AlignedBytes> {
    ensure!(!graph.outputs().is_empty(), "the network has no outputs");
    let (graph, arithmetic) = (&optimize(graph)?, arithmetic.into());
    let uses = graph.uses();
    let is_layer = |&index: &usize| {
        uses[index] > 0 && matches!(graph.nodes[index].operation, Operation::Dense(_))
    };
    let layers: Vec<usize> = (0..uses.len()).filter(is_layer).collect();
    let lower = |arithmetic, int8: &[usize]| lower(graph, arithmetic, &layers, int8, calibration);
    match arithmetic.precision {
        Precision::W8A8 => {
            let exact = || lower(Precision::F32.into(), &[]);
            mix::search(exact, calibration, arithmetic.keep, &layers, |int8| {
                lower(arithmetic, int8)
            })
        }
        Precision::Int8 => lower(arithmetic, &layers),
        Precision::F16 | Precision::F32 => lower(arithmetic, &[]),
    }
}

/// `layers` are the nodes of all dense layers, and `int8_layers` those that get that precision.
fn lower(
    graph: &Graph,
    arithmetic: Arithmetic,
    layers: &[usize],
    int8_layers: &[usize],
    calibration: &[Row],
) -> Result<AlignedBytes> {
    let uses = graph.uses();
    let mut metadata = graph.metadata.clone();
    metadata.insert("precision".into(), arithmetic.precision.to_string());
    metadata.remove(INT8_LAYERS);

    let (mut int8, mut fusions) = (HashMap::new(), HashMap::new());
    if !int8_layers.is_empty() {
        int8 = dense::quantize_all(graph, &uses, int8_layers, &calibrate(graph, calibration)?)?;
    }
    if arithmetic.precision == Precision::W8A8 {
        let (wide, narrow): (Vec<_>, Vec<_>) =
            layers.iter().zip(1..).partition(|(layer, _)| int8.contains_key(layer));
        if !wide.is_empty() {
            let numbers: Vec<String> = wide.iter().map(|(_, number)| number.to_string()).collect();
            metadata.insert(INT8_LAYERS.into(), numbers.join(", "));
        }
        let narrow: Vec<usize> = narrow.iter().map(|(layer, _)| **layer).collect();
        fusions = fusion::plan(graph, &uses, &narrow, calibration)?;
    }
    let mut last_use = vec![None; uses.len()];
    for (index, node) in graph.nodes.iter().enumerate().filter(|(index, _)| uses[*index] > 0) {
        node.args.iter().for_each(|arg| last_use[arg.0] = Some(index));
    }
    // Constants are placed after the table of operations, so a first pass measures that.
    let pass = |ops| {
        let file = File::new(graph.inputs().len() + graph.outputs().len(), ops);
        Lowering {
            graph,
            uses: &uses,
            last_use: &last_use,
            arithmetic,
            int8: &int8,
            fusions: &fusions,
            file,
            addresses: HashMap::new(),
            level_addresses: HashMap::new(),
            integers: 0,
        }
        .run()
    };
    let bytes = pass(pass(0)?.ops.len())?.finish(&metadata)?;
    Model::load(&bytes).context("the runtime refuses the compiled network")?;
    Ok(bytes)
}

struct Lowering<'a> {
    graph: &'a Graph,
    uses: &'a [usize],
    /// For each node, the last node that uses it.
    last_use: &'a [Option<usize>],
    arithmetic: Arithmetic,
    /// By the index of the layer's node.
    int8: &'a HashMap<usize, Int8Layer>,
    /// By the index of a node.
    fusions: &'a HashMap<usize, Fusion>,
    file: File,
    /// Where the values are as floats, and as levels. A value may be in either form or both.
    addresses: HashMap<Value, u32>,
    level_addresses: HashMap<Value, u32>,
    /// Where the `i64` inputs lie, as the caller gives them.
    integers: u32,
}

/// The address of a value, in one of its two forms.
#[derive(Clone, Copy)]
enum Place {
    Floats(u32),
    Levels(u32),
}

fn op(kind: Kind, rows: usize, cols: usize, depth: usize) -> Op {
    Op {
        kind: kind as u32,
        rows: rows as u32,
        cols: cols as u32,
        depth: depth as u32,
        ..Op::default()
    }
}

/// The length of the rows that a selection moves whole, if they are long enough to copy as such.
fn row_length(indices: &[u32]) -> Option<usize> {
    const SHORTEST: usize = 8;
    let first = indices.chunk_by(|a, b| a + 1 == *b).map(<[u32]>::len).min()?;
    let is_row =
        |row: &[u32]| row.len() == first && is_run(row) && (row[0] as usize).is_multiple_of(first);
    (first >= SHORTEST && indices.chunks(first).all(is_row)).then_some(first)
}

impl Lowering<'_> {
    fn run(mut self) -> Result<File> {
        self.inputs()?;
        for (index, node) in self.graph.nodes.iter().enumerate() {
            if self.uses[index] == 0 {
                continue;
            }
            match self.node(index, node)? {
                Some(Place::Floats(address)) => self.addresses.insert(Value(index), address),
                Some(Place::Levels(address)) => self.level_addresses.insert(Value(index), address),
                None => None,
            };
        }
        for port in self.graph.outputs() {
            let node = self.graph.node(port.value);
            let mut address = self.address(port.value)?;
            if !self.is_ready(port) {
                let export = Op {
                    variant: port.element_type as u32,
                    ..op(Kind::Export, 1, node.elements(), 1)
                };
                address =
                    self.emit(export, &[address], node.elements() * port.element_type.size())?;
            }
            self.file.output(&port.name, port.element_type, &node.shape, address)?;
        }
        self.file.drop_unused_imports();
        self.file.share_memory();
        Ok(self.file)
    }

    /// Whether an output's value needs no conversion. A quantized layer cannot produce a NaN.
    fn is_ready(&self, port: &Port) -> bool {
        let Value(index) = fusion::before_reshaping(self.graph, port.value);
        match self.fusions.get(&index) {
            Some(Fusion::Decision) => true,
            Some(_) => port.element_type == ElementType::F32,
            None => port.element_type == ElementType::F32 && self.int8.contains_key(&port.value.0),
        }
    }

    /// Inputs of one type lie side by side, so that one operation converts them all, and
    /// concatenating them in order costs nothing.
    fn inputs(&mut self) -> Result<()> {
        let graph = self.graph;
        let mut offsets = HashMap::new();
        for first in graph.inputs() {
            if offsets.contains_key(&first.value) {
                continue;
            }
            let (element_type, size) = (first.element_type, first.element_type.size());
            let ports = || graph.inputs().iter().filter(|port| port.element_type == element_type);
            let elements: usize = ports().map(|port| graph.elements(port.value)).sum();
            let given = self.file.buffer(elements * size)?;
            if element_type == ElementType::I64 {
                // A perceptron may read a panel past them, into the buffer that follows.
                self.integers = given;
            }
            let converted = if element_type == ElementType::F32 {
                given
            } else {
                let import =
                    Op { variant: element_type as u32, ..op(Kind::Import, 1, elements, 1) };
                self.emit(import, &[given], 4 * elements)?
            };
            let mut before = 0;
            for port in ports() {
                offsets.insert(port.value, given + before * size as u32);
                self.addresses.insert(port.value, converted + before * 4);
                before += graph.elements(port.value) as u32;
            }
        }
        graph.inputs().iter().try_for_each(|port| {
            self.file.input(
                &port.name,
                port.element_type,
                graph.shape(port.value),
                offsets[&port.value],
            )
        })
    }

    /// Where a value is. Constants and look-ups are emitted here, at their first use, because a
    /// dense layer that is a look-up's only use lays it out in its own way.
    fn address(&mut self, value: Value) -> Result<u32> {
        if let Some(&address) = self.addresses.get(&value) {
            return Ok(address);
        }
        let node = self.graph.node(value);
        let address = match &node.operation {
            Operation::Constant(values) => {
                self.file.constant(&[values, &[0.0; PANEL][..]].concat())?
            }
            Operation::Lookup(steps) => self.plain_lookup(node, steps)?,
            _ => {
                let levels = self
                    .level_addresses
                    .get(&value)
                    .context("a value is used before it is computed")?;
                self.level_function(
                    LevelFunction::Dequantize,
                    value,
                    [*levels, 0],
                    [1.0, 0.0],
                    [0.0; 2],
                )?
            }
        };
        self.addresses.insert(value, address);
        Ok(address)
    }

    /// Where a value is, in whichever form it has.
    fn place(&mut self, value: Value) -> Result<Place> {
        match self.level_addresses.get(&value).filter(|_| !self.addresses.contains_key(&value)) {
            Some(&address) => Ok(Place::Levels(address)),
            None => self.address(value).map(Place::Floats),
        }
    }

    /// Appends an operation that writes `size` bytes of new memory, and returns their address.
    fn emit(&mut self, mut op: Op, args: &[u32], size: usize) -> Result<u32> {
        op.out = self.file.buffer(size)?;
        op.args[..args.len()].copy_from_slice(args);
        self.file.push(op)?;
        Ok(op.out)
    }

    /// Emits a node, unless that happens elsewhere.
    fn node(&mut self, index: usize, node: &Node) -> Result<Option<Place>> {
        if let Some(fusion) = self.fusions.get(&index) {
            return Ok(self.fused(node, fusion)?.map(Place::Floats));
        }
        let this = Value(index);
        Ok(Some(match &node.operation {
            Operation::Input { .. } | Operation::Constant(_) | Operation::Lookup(_) => {
                return Ok(None);
            }
            Operation::Reshape => self.place(node.args[0])?,
            Operation::Dense(dense) => Place::Floats(self.dense(index, node, dense)?),
            Operation::Conv(conv) => self.conv(node, conv)?,
            &Operation::Pool { window, maximum } => {
                Place::Floats(self.pool(node, window, maximum)?)
            }
            &Operation::Pad(padding, filling) => self.pad(node, padding, filling)?,
            Operation::ChannelsFirst => {
                self.transpose(node, batch_pixels_channels(self.graph.shape(node.args[0])))?
            }
            Operation::ChannelsLast => {
                let [batch, pixels, channels] = batch_pixels_channels(&node.shape);
                self.transpose(node, [batch, channels, pixels])?
            }
            &Operation::Quantize { scale, range } => {
                let args = [self.address(node.args[0])?, 0];
                Place::Levels(self.level_function(
                    LevelFunction::Quantize,
                    this,
                    args,
                    [scale, 0.0],
                    range,
                )?)
            }
            Operation::Dequantize(scaling) => {
                let (args, factors) =
                    ([self.levels(node.args[0])?, 0], [scaling.scale, scaling.offset]);
                Place::Floats(self.level_function(
                    LevelFunction::Dequantize,
                    this,
                    args,
                    factors,
                    [0.0; 2],
                )?)
            }
            &Operation::AddLevels { factors, range } => {
                let args = [self.levels(node.args[0])?, self.levels(node.args[1])?];
                Place::Levels(self.level_function(
                    LevelFunction::Add,
                    this,
                    args,
                    factors,
                    range,
                )?)
            }
            Operation::Recurrent(layer) => Place::Floats(self.recurrent(node, layer)?),
            Operation::Forest(forest) => Place::Floats(self.forest(node, forest)?),
            _ => Place::Floats(self.plain(node)?),
        }))
    }

    fn fused(&mut self, node: &Node, fusion: &Fusion) -> Result<Option<u32>> {
        match fusion {
            Fusion::Absorbed => Ok(None),
            Fusion::Masking => self.address(node.args[1]).map(Some),
            Fusion::Decision => {
                let (scores, address) =
                    (self.graph.node(node.args[0]), self.address(node.args[0])?);
                let decide = op(Kind::Decide, scores.rows(), scores.cols(), 1);
                self.emit(decide, &[address], size_of::<i64>() * scores.rows()).map(Some)
            }
            Fusion::Sum(sum, mask) => self.lookup_sum(node, sum, *mask).map(Some),
            Fusion::Chain(chain, mask) => self.perceptron(node, chain, *mask).map(Some),
        }
    }

    /// Emits a node that has no weights, and takes and gives floats.
    fn plain(&mut self, node: &Node) -> Result<u32> {
        let graph = self.graph;
        let mut args =
            node.args.iter().map(|&arg| self.address(arg)).collect::<Result<Vec<_>>>()?;
        let arg = |index: usize| graph.node(node.args[index]);
        let op = match &node.operation {
            Operation::Concat(axis) => return self.concat(node, *axis, &args),
            Operation::MatMul => return self.matmul(node, &args),
            &Operation::Unary(function, params) => {
                Op { variant: function as u32, params, ..op(Kind::Unary, 1, node.elements(), 1) }
            }
            &Operation::Binary(function) => {
                let varies = |operand: &Node| {
                    u32::from(operand.cols() > 1) * flags::PER_COLUMN
                        + u32::from(operand.rows() > 1) * flags::PER_ROW
                };
                // Without broadcasting between rows, one long row is quicker.
                let flat =
                    [0, 1].iter().all(|&i| [1, node.elements()].contains(&arg(i).elements()));
                let shape = if flat {
                    op(Kind::Binary, 1, node.elements(), 1)
                } else {
                    op(Kind::Binary, node.rows(), node.cols(), 1)
                };
                let flags = |i| {
                    if flat {
                        u32::from(arg(i).elements() > 1) * flags::PER_COLUMN
                    } else {
                        varies(arg(i))
                    }
                };
                Op { variant: function as u32, flags: flags(0) | flags(1) << 2, ..shape }
            }
            Operation::Where => op(Kind::Where, 1, node.elements(), 1),
            &Operation::Row(function, epsilon) => Op {
                variant: function as u32,
                params: [epsilon, 0.0],
                ..op(Kind::Row, arg(0).rows(), arg(0).cols(), 1)
            },
            Operation::Select(indices) if is_run(indices) => return Ok(args[0] + 4 * indices[0]),
            Operation::Select(indices) => match row_length(indices) {
                Some(length) => {
                    let rows = indices
                        .iter()
                        .step_by(length)
                        .map(|&first| (first as usize / length) as f32);
                    args.push(self.file.constant(&Vec::from_iter(rows))?);
                    op(Kind::Gather, indices.len() / length, length, arg(0).elements() / length)
                }
                None => {
                    args.push(self.file.constant(indices)?);
                    op(Kind::Select, 1, indices.len(), arg(0).elements())
                }
            },
            Operation::Gather => {
                let slices = arg(0).shape[0];
                op(Kind::Gather, arg(1).elements(), arg(0).elements() / slices, slices)
            }
            _ => bail!("the graph was not optimized"),
        };
        self.emit(op, &args, 4 * node.elements())
    }

    fn concat(&mut self, node: &Node, axis: usize, args: &[u32]) -> Result<u32> {
        let rows: usize = node.shape[..axis].iter().product();
        // Runs of parts that already lie side by side, as an address and a width.
        let mut runs: Vec<(u32, usize)> = Vec::new();
        for (&part, &address) in node.args.iter().zip(args) {
            let width = self.graph.elements(part) / rows;
            match runs.last_mut() {
                Some((start, size)) if rows == 1 && *start + 4 * *size as u32 == address => {
                    *size += width
                }
                _ => runs.push((address, width)),
            }
        }
        if let [(address, _)] = runs[..]
            && address & IN_FILE == 0
        {
            return Ok(address);
        }
        let out = self.file.buffer(4 * node.elements())?;
        let mut next = out;
        for (address, width) in runs {
            let copy = op(Kind::Copy, rows, width, node.elements() / rows);
            self.file.push(Op { out: next, args: [address, 0, 0, 0, 0], ..copy })?;
            next += 4 * width as u32;
        }
        Ok(out)
    }

    fn matmul(&mut self, node: &Node, args: &[u32]) -> Result<u32> {
        let (rows, cols, depth) =
            (node.shape[node.shape.len() - 2], node.cols(), self.graph.node(node.args[0]).cols());
        let out = self.file.buffer(4 * node.elements())?;
        for batch in 0..node.rows() / rows {
            let at = |start: u32, size: usize| start + (4 * batch * size) as u32;
            let args = [at(args[0], rows * depth), at(args[1], depth * cols), 0, 0, 0];
            self.file.push(Op {
                out: at(out, rows * cols),
                args,
                ..op(Kind::MatMul, rows, cols, depth)
            })?;
        }
        Ok(out)
    }
}
