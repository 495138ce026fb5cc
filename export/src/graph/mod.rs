//! A network as a list of nodes, in which every value is `f32` and every shape is known.
//!
//! The methods that add nodes check shapes and limits, and compute at once whatever depends on
//! constants alone. A graph that could be built can be evaluated and compiled.

mod arrangement;
mod channels;
mod forest;
mod levels;
mod recurrent;
mod shapes;
mod windows;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rlopt::ElementType;
pub use rlopt::format::{Binary, RowFunction, Unary};
use rlopt::format::{MAX_KEYS, MAX_NAME_SIZE, MAX_RANK, MAX_RECORDS};

use crate::evaluate;
pub(crate) use channels::{batch_pixels_channels, channels_first_indices};
pub use forest::{Forest, Split, Test, Tree, TreeNode};
pub use levels::{MAX_LEVEL, Scaling};
pub use recurrent::{Cell, Recurrent};
pub(crate) use shapes::{broadcast_indices, is_run, strided};
pub use shapes::{common_shape, element_count};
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

    /// [`Self::bucketize`] for a single column of `x`. Functions of several such counts, and
    /// their concatenation, become one look-up.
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

fn check_port(others: &[Port], name: &str, shape: &[usize]) -> Result<()> {
    ensure!(!name.is_empty() && !name.contains('\0'), "the name {name:?} is empty or holds a NUL");
    ensure!(name.len() <= MAX_NAME_SIZE, "a name is longer than {MAX_NAME_SIZE} bytes");
    ensure!(others.iter().all(|port| port.name != name), "the name {name:?} is used twice");
    ensure!(shape.len() <= MAX_RANK, "{name:?} has more than {MAX_RANK} dimensions");
    Ok(())
}
