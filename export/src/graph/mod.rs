//! A network as a list of nodes, in which every value is `f32` and every shape is known.
//!
//! The methods that add nodes check shapes and limits, and compute at once whatever depends on
//! constants alone. A graph that could be built can be evaluated and compiled.

mod channels;
mod forest;
mod levels;
mod recurrent;
mod windows;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rlopt::ElementType;
pub use rlopt::format::{Binary, RowFunction, Unary};
use rlopt::format::{MAX_KEYS, MAX_NAME_SIZE, MAX_RANK, MAX_RECORDS};

use crate::evaluate;
use channels::stored_place;
pub(crate) use channels::{batch_pixels_channels, channels_first_indices};
pub use forest::{Forest, Split, Test, Tree, TreeNode};
pub use levels::{MAX_LEVEL, Scaling};
pub use recurrent::{Cell, Recurrent};
pub(crate) use windows::Conv;
pub use windows::{Filter, Padding, Window};

/// The most elements in one value.
pub const MAX_ELEMENTS: usize = 1 << 24;
/// The most elements in all of a graph's values and weights.
pub const MAX_TOTAL_ELEMENTS: usize = 1 << 26;
/// The most multiplications in a product of two computed matrices.
const MAX_PRODUCT: usize = 1 << 28;
/// The most multiplications, or visits of a tree's node, in all windows, recurrent layers and trees.
pub const MAX_WORK: usize = 1 << 32;

/// The result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub(crate) usize);

/// `input · weights + bias` over the last axis, optionally followed by a ReLU.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    /// Input by input: `weights[input * bias.len() + output]`.
    pub weights: Vec<f32>,
    /// One for each output.
    pub bias: Vec<f32>,
    /// Whether negative results become zero.
    pub relu: bool,
}

impl Dense {
    /// The number of inputs.
    pub fn depth(&self) -> usize {
        self.weights.len() / self.bias.len()
    }
}

/// A step function of one column.
#[derive(Clone, Debug)]
pub(crate) struct Steps {
    pub column: usize,
    /// Distinct and rising.
    pub keys: Arc<[f32]>,
    /// The result for each count of keys ≤ the column's value.
    pub table: Vec<f32>,
}

impl Steps {
    /// The count of boundaries ≤ a value, as a function over the distinct ones.
    pub fn counting(column: usize, boundaries: &[f32]) -> Result<Self> {
        let mut sorted: Vec<f32> = boundaries.iter().copied().filter(|x| !x.is_nan()).collect();
        sorted.sort_by(f32::total_cmp);
        let mut keys = sorted.clone();
        keys.dedup();
        ensure!(
            keys.len() <= MAX_KEYS,
            "feature {column} has {} distinct boundaries; the limit is {MAX_KEYS}",
            keys.len()
        );
        let ranks = keys.iter().map(|key| sorted.partition_point(|x| x <= key) as f32);
        Ok(Self { column, table: std::iter::once(0.0).chain(ranks).collect(), keys: keys.into() })
    }

    /// The function's result.
    pub fn at(&self, value: f32) -> f32 {
        self.table[self.keys.partition_point(|&key| key <= value)]
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Input {
        name: String,
        element_type: ElementType,
    },
    Constant(Vec<f32>),
    Bucketize(Vec<Vec<f32>>),
    /// One function for each column of the result.
    Lookup(Vec<Steps>),
    Dense(Dense),
    Unary(Unary, [f32; 2]),
    /// Each operand has the rows of the result or one, and its columns or one.
    Binary(Binary),
    Where,
    Row(RowFunction, f32),
    Reshape,
    Concat(usize),
    Select(Vec<u32>),
    Gather,
    MatMul,
    ChannelsFirst,
    ChannelsLast,
    Pad(Padding, f32),
    Conv(Conv),
    Pool {
        window: Window,
        maximum: bool,
    },
    /// From floats to the levels in a range.
    Quantize {
        scale: f32,
        range: [f32; 2],
    },
    Dequantize(Scaling),
    /// Levels from the sum of two others, each times its factor. Only the optimizer makes these.
    AddLevels {
        factors: [f32; 2],
        range: [f32; 2],
    },
    /// Its first argument is what the inputs add to the gates, so it has no weights for those.
    Recurrent(Recurrent),
    Forest(Arc<Forest>),
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub operation: Operation,
    pub args: Vec<Value>,
    pub shape: Vec<usize>,
}

impl Node {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size of the last axis.
    pub fn cols(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    pub fn rows(&self) -> usize {
        self.elements() / self.cols()
    }
}

/// An input or an output.
#[derive(Clone, Debug)]
pub struct Port {
    /// Its name.
    pub name: String,
    /// The type that the caller sees.
    pub element_type: ElementType,
    /// Its value inside the graph.
    pub value: Value,
}

/// A network.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    elements: usize,
    work: usize,
    /// Where the network came from. Kept in both kinds of file.
    pub metadata: BTreeMap<String, String>,
}

impl Graph {
    /// The inputs, in order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The dimensions of a value.
    pub fn shape(&self, value: Value) -> &[usize] {
        &self.node(value).shape
    }

    /// The number of elements in a value.
    pub fn elements(&self, value: Value) -> usize {
        self.node(value).elements()
    }

    /// The number of elements in all values and weights.
    pub fn total_elements(&self) -> usize {
        self.elements
    }

    /// What the windows, the recurrent layers and the trees count towards [`MAX_WORK`].
    pub fn work(&self) -> usize {
        self.work
    }

    /// Whether it has a layer that a precision applies to.
    pub fn has_dense_layers(&self) -> bool {
        self.needed_nodes().any(|node| matches!(node.operation, Operation::Dense(_)))
    }

    fn needed_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().zip(self.uses()).filter(|(_, uses)| *uses > 0).map(|(node, _)| node)
    }

    /// The elements of a value that depends on no input.
    pub fn as_constant(&self, value: Value) -> Option<&[f32]> {
        match &self.node(value).operation {
            Operation::Constant(values) => Some(values),
            _ => None,
        }
    }

    pub(crate) fn node(&self, value: Value) -> &Node {
        &self.nodes[value.0]
    }

    /// How often each node is used by an output or by a node that an output needs.
    pub(crate) fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.nodes.len()];
        self.outputs.iter().for_each(|port| uses[port.value.0] += 1);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if uses[index] > 0 {
                node.args.iter().for_each(|arg| uses[arg.0] += 1);
            }
        }
        uses
    }

    /// Adds an input.
    pub fn input(
        &mut self,
        name: &str,
        element_type: ElementType,
        shape: &[usize],
    ) -> Result<Value> {
        check_port(&self.inputs, name, shape)?;
        let value = self.push(Operation::Input { name: name.into(), element_type }, &[], shape)?;
        self.inputs.push(Port { name: name.into(), element_type, value });
        Ok(value)
    }

    /// Makes a value an output. Conversion to an integer type truncates and saturates.
    pub fn output(&mut self, name: &str, element_type: ElementType, value: Value) -> Result<()> {
        check_port(&self.outputs, name, self.shape(value))?;
        self.outputs.push(Port { name: name.into(), element_type, value });
        Ok(())
    }

    /// Adds a constant.
    pub fn constant(&mut self, values: Vec<f32>, shape: &[usize]) -> Result<Value> {
        ensure!(
            values.len() == element_count(shape)?,
            "{} values do not fill the shape {shape:?}",
            values.len()
        );
        self.push(Operation::Constant(values), &[], shape)
    }

    /// For each column of `x`, how many of that column's boundaries are ≤ its value.
    /// A NaN counts none.
    pub fn bucketize(&mut self, x: Value, boundaries: Vec<Vec<f32>>) -> Result<Value> {
        let shape = self.shape(x).to_vec();
        ensure!(
            boundaries.len() == self.node(x).cols(),
            "{} lists of boundaries do not fit the shape {shape:?}",
            boundaries.len()
        );
        self.spend(
            boundaries.iter().map(Vec::len).sum::<usize>().saturating_mul(self.node(x).rows()),
        )?;
        self.push(Operation::Bucketize(boundaries), &[x], &shape)
    }

    /// The same for a single column of `x`. Functions of several such counts, and their
    /// concatenation, become one look-up.
    pub fn bucketize_column(
        &mut self,
        x: Value,
        column: usize,
        boundaries: &[f32],
    ) -> Result<Value> {
        ensure!(column < self.node(x).cols(), "{:?} has no column {column}", self.shape(x));
        self.spend(boundaries.len())?;
        let shape = self.with_cols(x, 1);
        self.push(Operation::Lookup(vec![Steps::counting(column, boundaries)?]), &[x], &shape)
    }

    /// A dense layer over the last axis.
    pub fn dense(&mut self, x: Value, dense: Dense) -> Result<Value> {
        let (depth, cols) = (self.node(x).cols(), dense.bias.len());
        let shape = self.with_cols(x, cols);
        ensure!(
            dense.weights.len() == element_count(&[depth, cols])?,
            "{} weights do not map {depth} inputs to {cols} outputs",
            dense.weights.len()
        );
        ensure!(
            dense.weights.iter().chain(&dense.bias).all(|x| x.is_finite()),
            "a weight or bias is infinite or NaN"
        );
        self.spend(dense.weights.len())?;
        self.push(Operation::Dense(dense), &[x], &shape)
    }

    /// A function of each element. Only `Clip` and `LeakyRelu` read `params`.
    pub fn unary(&mut self, function: Unary, params: [f32; 2], x: Value) -> Result<Value> {
        ensure!(!params.iter().any(|param| param.is_nan()), "a parameter is NaN");
        if let Some(inner) = self.stored_channels_last(x) {
            return self.unary(function, params, inner).and_then(|y| self.channels_first(y));
        }
        let shape = self.shape(x).to_vec();
        self.push(Operation::Unary(function, params), &[x], &shape)
    }

    /// `max(x, 0)`.
    pub fn relu(&mut self, x: Value) -> Result<Value> {
        self.unary(Unary::Clip, [0.0, f32::INFINITY], x)
    }

    /// A function of two values, broadcast as in NumPy.
    pub fn binary(&mut self, function: Binary, a: Value, b: Value) -> Result<Value> {
        let shape = common_shape(self.shape(a), self.shape(b))?;
        if let Some([a, b]) = self.operands_channels_last([a, b], &shape)? {
            return self.binary(function, a, b).and_then(|y| self.channels_first(y));
        }
        let args = [self.operand(a, &shape)?, self.operand(b, &shape)?];
        self.push(Operation::Binary(function), &args, &shape)
    }

    /// `yes` where `condition` is not zero, else `no`, broadcast as in NumPy.
    pub fn choose(&mut self, condition: Value, yes: Value, no: Value) -> Result<Value> {
        let shape =
            common_shape(&common_shape(self.shape(yes), self.shape(no))?, self.shape(condition))?;
        if let Some([condition, yes, no]) =
            self.operands_channels_last([condition, yes, no], &shape)?
        {
            return self.choose(condition, yes, no).and_then(|y| self.channels_first(y));
        }
        let args =
            [self.expand(condition, &shape)?, self.expand(yes, &shape)?, self.expand(no, &shape)?];
        self.push(Operation::Where, &args, &shape)
    }

    /// A function over the last axis, which a reduction leaves with size 1.
    /// Only `Normalize` reads `epsilon`.
    pub fn row(&mut self, function: RowFunction, epsilon: f32, x: Value) -> Result<Value> {
        ensure!(!epsilon.is_nan(), "epsilon is NaN");
        let shape = self.with_cols(x, if function.reduces() { 1 } else { self.node(x).cols() });
        self.push(Operation::Row(function, epsilon), &[x], &shape)
    }

    /// The same elements in another shape.
    pub fn reshape(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        ensure!(
            element_count(shape)? == self.elements(x),
            "cannot reshape {:?} to {shape:?}",
            self.shape(x)
        );
        if self.shape(x) == shape {
            return Ok(x);
        }
        if let Some(inner) = self.stored_channels_last(x)
            && let [batch, channels, pixels @ ..] = shape
            && !pixels.is_empty()
            && self.shape(x)[..2] == [*batch, *channels]
        {
            let inner = self.reshape(inner, &[&[*batch], pixels, &[*channels]].concat())?;
            return self.channels_first(inner);
        }
        if let Some(inner) = self.stored_channels_last(x).filter(|&it| self.scaling(it).is_some()) {
            // The layer that follows should find the value quantized.
            let flatten = |graph: &mut Self, levels| {
                let levels = graph.channels_first(levels)?;
                graph.push(Operation::Reshape, &[levels], shape)
            };
            return self.move_elements(inner, flatten);
        }
        self.move_elements(x, |graph, x| {
            let node = graph.node(x);
            let x = if matches!(node.operation, Operation::Reshape) { node.args[0] } else { x };
            if graph.shape(x) == shape {
                Ok(x)
            } else {
                graph.push(Operation::Reshape, &[x], shape)
            }
        })
    }

    /// Joins values along an axis.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let mut shape = self.shape(*parts.first().context("nothing to concatenate")?).to_vec();
        ensure!(axis < shape.len(), "the shape {shape:?} has no axis {axis}");
        if let [only] = parts {
            return Ok(*only);
        }
        for &part in &parts[1..] {
            let other = self.shape(part);
            let fits = other.len() == shape.len()
                && (0..shape.len()).all(|i| i == axis || other[i] == shape[i]);
            ensure!(fits, "cannot concatenate {shape:?} and {other:?} on axis {axis}");
            shape[axis] += other[axis];
        }
        let inner: Option<Vec<Value>> =
            parts.iter().map(|&x| self.stored_channels_last(x)).collect();
        if let Some(inner) = inner {
            let axis = if axis == 1 { shape.len() - 1 } else { axis.saturating_sub(1) };
            return self.concat(&inner, axis).and_then(|y| self.channels_first(y));
        }
        self.push(Operation::Concat(axis), parts, &shape)
    }

    /// Picks elements of the flattened `x` by constant indices.
    pub fn select(&mut self, x: Value, indices: Vec<u32>, shape: &[usize]) -> Result<Value> {
        let available = self.elements(x);
        ensure!(
            indices.len() == element_count(shape)?,
            "{} indices do not fill the shape {shape:?}",
            indices.len()
        );
        ensure!(
            indices.iter().all(|&index| (index as usize) < available),
            "an index is out of range"
        );
        if indices.len() == available && is_run(&indices) {
            return self.reshape(x, shape);
        }
        if let Some(inner) = self.stored_channels_last(x) {
            let place = stored_place(self.shape(inner));
            return self.select(inner, indices.into_iter().map(place).collect(), shape);
        }
        // Two selections are one, unless the second is a run of elements and so costs nothing.
        let node = self.node(x);
        let source = if matches!(node.operation, Operation::Reshape) {
            self.node(node.args[0])
        } else {
            node
        };
        if let Operation::Select(first) = &source.operation {
            let (source, both) =
                (source.args[0], Vec::from_iter(indices.iter().map(|&it| first[it as usize])));
            if is_run(&both) || !is_run(&indices) {
                return self.select_from(source, both, shape);
            }
        }
        self.select_from(x, indices, shape)
    }

    fn select_from(&mut self, x: Value, indices: Vec<u32>, shape: &[usize]) -> Result<Value> {
        if indices.len() == self.elements(x) && is_run(&indices) {
            return self.reshape(x, shape);
        }
        self.push(Operation::Select(indices), &[x], shape)
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of `x`.
    pub fn transpose(&mut self, x: Value, order: &[usize]) -> Result<Value> {
        let from = self.shape(x);
        let is_order =
            order.len() == from.len() && (0..from.len()).all(|axis| order.contains(&axis));
        ensure!(is_order, "{order:?} is not an order of the axes of {from:?}");
        let shape: Vec<usize> = order.iter().map(|&axis| from[axis]).collect();
        let steps: Vec<usize> =
            order.iter().map(|&axis| from[axis + 1..].iter().product()).collect();
        self.select(x, strided(&shape, &steps), &shape)
    }

    /// Repeats `x` to fill a shape, as broadcasting does.
    pub fn expand(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        ensure!(
            common_shape(self.shape(x), shape)? == shape,
            "cannot broadcast {:?} to {shape:?}",
            self.shape(x)
        );
        self.select(x, broadcast_indices(self.shape(x), shape), shape)
    }

    /// Picks slices along the first axis of `table` by computed indices. A negative index counts
    /// from the end; one out of range takes the nearest slice.
    pub fn gather(&mut self, table: Value, indices: Value) -> Result<Value> {
        let slice = self.shape(table).get(1..).context("cannot gather from a scalar")?;
        let shape = [self.shape(indices), slice].concat();
        self.push(Operation::Gather, &[table, indices], &shape)
    }

    /// Products of matrices, `[.., m, k] · [.., k, n]`, with equal leading dimensions.
    pub fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        let (left, right) = (self.shape(a), self.shape(b));
        let fits = matches!((left, right), ([batch @ .., _, k], [other @ .., l, _]) if batch == other && k == l);
        ensure!(fits, "cannot multiply {left:?} by {right:?}");
        let cols = self.node(b).cols();
        ensure!(
            self.elements(a).saturating_mul(cols) <= MAX_PRODUCT,
            "the product of {left:?} and {right:?} is too large"
        );
        let shape = self.with_cols(a, cols);
        self.push(Operation::MatMul, &[a, b], &shape)
    }

    fn with_cols(&self, x: Value, cols: usize) -> Vec<usize> {
        [self.shape(x).split_last().map_or(&[][..], |(_, leading)| leading), &[cols]].concat()
    }

    /// `x` in a form that the runtime broadcasts: it has all of the result's rows or one.
    fn operand(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        let (rows, all_rows) = (self.node(x).rows(), shape.iter().rev().skip(1).product::<usize>());
        if rows == 1 || rows == all_rows { Ok(x) } else { self.expand(x, shape) }
    }

    fn spend(&mut self, elements: usize) -> Result<()> {
        self.elements = self.elements.saturating_add(elements);
        ensure!(
            self.elements <= MAX_TOTAL_ELEMENTS,
            "the network has more than {MAX_TOTAL_ELEMENTS} values and weights"
        );
        Ok(())
    }

    fn spend_work(&mut self, work: usize) -> Result<()> {
        self.work = self.work.saturating_add(work);
        ensure!(self.work <= MAX_WORK, "a run would take more than {MAX_WORK} multiplications");
        Ok(())
    }

    fn push(&mut self, operation: Operation, args: &[Value], shape: &[usize]) -> Result<Value> {
        ensure!(self.nodes.len() < MAX_RECORDS, "the network has more than {MAX_RECORDS} nodes");
        self.spend(element_count(shape)?)?;
        let mut node = Node { operation, args: args.to_vec(), shape: shape.to_vec() };
        let constants: Option<Vec<&[f32]>> =
            args.iter().map(|&arg| self.as_constant(arg)).collect();
        if let Some(constants) = constants.filter(|constants| !constants.is_empty()) {
            if let Operation::Dense(dense) = &node.operation {
                ensure!(
                    node.rows().saturating_mul(dense.weights.len()) <= MAX_PRODUCT,
                    "a product of constants is too large"
                );
            }
            let is_layer = matches!(
                node.operation,
                Operation::Conv(_) | Operation::Pool { .. } | Operation::Recurrent(_)
            );
            ensure!(!is_layer || self.work <= MAX_PRODUCT, "a layer on constants is too large");
            node.operation = Operation::Constant(evaluate::node(self, &node, &constants));
            node.args.clear();
        }
        self.nodes.push(node);
        Ok(Value(self.nodes.len() - 1))
    }
}

/// Whether each index is one more than the one before it.
pub(crate) fn is_run(indices: &[u32]) -> bool {
    indices.windows(2).all(|pair| pair[0] + 1 == pair[1])
}

fn check_port(others: &[Port], name: &str, shape: &[usize]) -> Result<()> {
    ensure!(!name.is_empty() && !name.contains('\0'), "the name {name:?} is empty or holds a NUL");
    ensure!(name.len() <= MAX_NAME_SIZE, "a name is longer than {MAX_NAME_SIZE} bytes");
    ensure!(others.iter().all(|port| port.name != name), "the name {name:?} is used twice");
    ensure!(shape.len() <= MAX_RANK, "{name:?} has more than {MAX_RANK} dimensions");
    Ok(())
}

/// The number of elements in a shape, which must be within the limits.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= 2 * MAX_RANK, "a value has more than {} dimensions", 2 * MAX_RANK);
    let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    ensure!(count > 0, "the shape {shape:?} is empty");
    ensure!(count <= MAX_ELEMENTS, "the shape {shape:?} has more than {MAX_ELEMENTS} elements");
    Ok(count)
}

/// The shape that both broadcast to.
pub fn common_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*size == other || *size == 1 || other == 1, "cannot broadcast {a:?} with {b:?}");
        *size = other.max(*size);
    }
    element_count(&shape)?;
    Ok(shape)
}

/// For each element of `to`, the element of `from` that broadcasting puts there.
pub(crate) fn broadcast_indices(from: &[usize], to: &[usize]) -> Vec<u32> {
    let mut steps = vec![0; to.len()];
    let mut stride = 1;
    for (step, &size) in steps.iter_mut().rev().zip(from.iter().rev()) {
        *step = if size == 1 { 0 } else { stride };
        stride *= size;
    }
    strided(to, &steps)
}

/// The offsets of a walk over `shape` that moves by `steps[axis]` along each axis.
pub(crate) fn strided(shape: &[usize], steps: &[usize]) -> Vec<u32> {
    shape.iter().zip(steps).fold(vec![0], |starts, (&size, &step)| {
        starts.iter().flat_map(|start| (0..size).map(move |i| start + (i * step) as u32)).collect()
    })
}
