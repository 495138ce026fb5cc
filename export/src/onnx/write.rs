//! Writes a graph with the standard operators of ONNX's operator set 17.

use anyhow::{Result, bail, ensure};
use prost::Message;
use rlopt::ElementType;

use super::PRODUCER;
use super::proto::{self, attribute_type, data_type};
use crate::Graph;
use crate::graph::{Binary, Dense, Node, Operation, Port, RowFunction, Unary, Value};

const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;

/// The ONNX file of a graph.
pub fn write(graph: &Graph) -> Result<Vec<u8>> {
    let mut writer = Writer {
        graph,
        onnx: proto::Graph { name: PRODUCER.into(), ..Default::default() },
        names: Vec::new(),
    };
    for (node, uses) in graph.nodes.iter().zip(graph.uses()) {
        let name = if uses > 0 { writer.node(node)? } else { String::new() };
        writer.names.push(name);
    }
    for port in graph.inputs() {
        writer.onnx.input.push(value_info(graph, port)?);
    }
    for port in graph.outputs() {
        ensure!(
            graph.inputs().iter().all(|input| input.name != port.name),
            "{:?} names an input and an output",
            port.name
        );
        writer.convert_output(port)?;
        if let Some(last) = writer.onnx.node.last_mut() {
            last.output = vec![port.name.clone()];
        }
        writer.onnx.output.push(value_info(graph, port)?);
    }

    let entry =
        |(key, value): (&String, &String)| proto::Entry { key: key.clone(), value: value.clone() };
    let model = proto::Model {
        ir_version: IR_VERSION,
        producer_name: PRODUCER.into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph: Some(writer.onnx),
        opset_import: vec![proto::OperatorSet { domain: String::new(), version: OPSET }],
        metadata_props: graph.metadata.iter().map(entry).collect(),
    };
    Ok(model.encode_to_vec())
}

fn code(element_type: ElementType) -> Result<i32> {
    Ok(match element_type {
        ElementType::F32 => data_type::FLOAT,
        ElementType::F64 => data_type::DOUBLE,
        ElementType::I32 => data_type::INT32,
        ElementType::I64 => data_type::INT64,
        ElementType::U8 => data_type::UINT8,
        ElementType::I8 => data_type::INT8,
        other => bail!("unknown element type {}", other.name()),
    })
}

fn value_info(graph: &Graph, port: &Port) -> Result<proto::ValueInfo> {
    let dim = graph
        .shape(port.value)
        .iter()
        .map(|&size| proto::Dimension { dim_value: Some(size as i64), ..Default::default() });
    let tensor = proto::TensorType {
        elem_type: code(port.element_type)?,
        shape: Some(proto::Shape { dim: dim.collect() }),
    };
    Ok(proto::ValueInfo {
        name: port.name.clone(),
        r#type: Some(proto::Type { tensor_type: Some(tensor) }),
    })
}

fn int(name: &str, value: i64) -> proto::Attribute {
    proto::Attribute {
        name: name.into(),
        i: Some(value),
        r#type: attribute_type::INT,
        ..Default::default()
    }
}

fn float(name: &str, value: f32) -> proto::Attribute {
    proto::Attribute {
        name: name.into(),
        f: Some(value),
        r#type: attribute_type::FLOAT,
        ..Default::default()
    }
}

struct Writer<'a> {
    graph: &'a Graph,
    onnx: proto::Graph,
    /// The ONNX value of each node so far.
    names: Vec<String>,
}

impl Writer<'_> {
    fn emit(&mut self, op_type: &str, inputs: &[&str], attribute: Vec<proto::Attribute>) -> String {
        let name = format!("/{op_type}_{}", self.onnx.node.len());
        let output = format!("{name}_output");
        self.onnx.node.push(proto::Node {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![output.clone()],
            name,
            op_type: op_type.into(),
            attribute,
            domain: String::new(),
        });
        output
    }

    fn initializer(&mut self, data_type: i32, raw: &[u8], shape: &[usize]) -> String {
        let name = format!("/constant_{}", self.onnx.initializer.len());
        let dims = shape.iter().map(|&size| size as i64).collect();
        self.onnx.initializer.push(proto::Tensor {
            dims,
            data_type,
            name: name.clone(),
            raw_data: raw.to_vec(),
            ..Default::default()
        });
        name
    }

    fn floats(&mut self, values: &[f32], shape: &[usize]) -> String {
        self.initializer(data_type::FLOAT, bytemuck::cast_slice(values), shape)
    }

    fn ints(&mut self, values: impl IntoIterator<Item = i64>) -> String {
        let values: Vec<i64> = values.into_iter().collect();
        self.initializer(data_type::INT64, bytemuck::cast_slice(&values), &[values.len()])
    }

    fn cast(&mut self, x: &str, to: i32) -> String {
        self.emit("Cast", &[x], vec![int("to", to.into())])
    }

    /// Replaces NaN with zero, and clips. ONNX does not define a cast to an integer type of a value
    /// that the type cannot hold, so every such cast needs this first.
    fn saturate(&mut self, x: &str, low: f32, high: f32) -> String {
        let is_nan = self.emit("IsNaN", &[x], vec![]);
        let zero = self.floats(&[0.0], &[]);
        let number = self.emit("Where", &[&is_nan, &zero, x], vec![]);
        self.clip(&number, low, high)
    }

    fn clip(&mut self, x: &str, low: f32, high: f32) -> String {
        let (low, high) = (self.floats(&[low], &[]), self.floats(&[high], &[]));
        self.emit("Clip", &[x, &low, &high], vec![])
    }

    /// Emits the nodes that give an output its element type.
    fn convert_output(&mut self, port: &Port) -> Result<()> {
        let mut value = self.names[port.value.0].clone();
        // An index always fits, and so a policy's decision needs no more than the cast.
        let is_index = self.is_index(port.value);
        let range = match port.element_type {
            ElementType::U8 => Some((0.0, 255.0)),
            ElementType::I8 => Some((-128.0, 127.0)),
            // The largest integers of these types round up in `f32`, to a value out of range.
            ElementType::I32 if !is_index => Some((i32::MIN as f32, (i32::MAX as f32).next_down())),
            ElementType::I64 if !is_index => Some((i64::MIN as f32, (i64::MAX as f32).next_down())),
            _ => None,
        };
        if let Some((low, high)) = range {
            value = self.saturate(&value, low, high);
        }
        match port.element_type {
            ElementType::F32 => self.emit("Identity", &[&value], vec![]),
            other => self.cast(&value, code(other)?),
        };
        Ok(())
    }

    /// Whether a value is the result of `ArgMax`, in any shape.
    fn is_index(&self, value: Value) -> bool {
        let node = self.graph.node(value);
        match node.operation {
            Operation::Row(RowFunction::ArgMax, _) => true,
            Operation::Reshape => self.is_index(node.args[0]),
            _ => false,
        }
    }

    /// The ONNX value of `x`, with a last axis to work along. The graph takes a scalar for a row of
    /// one element, but ONNX does not.
    fn with_last_axis(&mut self, x: Value) -> String {
        let name = self.names[x.0].clone();
        if self.graph.shape(x).is_empty() { self.reshape(&name, &[1]) } else { name }
    }

    fn reshape(&mut self, x: &str, shape: &[usize]) -> String {
        let shape = self.ints(shape.iter().map(|&size| size as i64));
        self.emit("Reshape", &[x, &shape], vec![])
    }

    fn with_scalar(&mut self, op_type: &str, x: &str, scalar: f32) -> String {
        let scalar = self.floats(&[scalar], &[]);
        self.emit(op_type, &[x, &scalar], vec![])
    }

    fn node(&mut self, node: &Node) -> Result<String> {
        let args: Vec<String> = node.args.iter().map(|arg| self.names[arg.0].clone()).collect();
        let args: Vec<&str> = args.iter().map(String::as_str).collect();
        Ok(match &node.operation {
            Operation::Input { name, element_type: ElementType::F32 } => name.clone(),
            Operation::Input { name, .. } => self.cast(name, data_type::FLOAT),
            Operation::Constant(values) => self.floats(values, &node.shape),
            Operation::Bucketize(boundaries) => {
                let x = self.with_last_axis(node.args[0]);
                let counts = self.bucketize(&x, boundaries);
                if node.shape.is_empty() { self.reshape(&counts, &[]) } else { counts }
            }
            Operation::Lookup(_) => bail!("an optimized graph has no ONNX form"),
            Operation::Dense(dense) => {
                let x = self.with_last_axis(node.args[0]);
                self.dense(&x, node.shape.len(), dense)
            }
            Operation::Unary(function, params) => self.unary(*function, *params, args[0]),
            Operation::Binary(function) => {
                // The variants are named after ONNX's operators.
                let result = self.emit(&format!("{function:?}"), &args, vec![]);
                let compares =
                    matches!(function, Binary::Less | Binary::LessOrEqual | Binary::Equal);
                if compares { self.cast(&result, data_type::FLOAT) } else { result }
            }
            Operation::Where => {
                let condition = self.cast(args[0], data_type::BOOL);
                self.emit("Where", &[&condition, args[1], args[2]], vec![])
            }
            Operation::Row(function, epsilon) => {
                let x = self.with_last_axis(node.args[0]);
                self.row(*function, *epsilon, node, &x)
            }
            Operation::Reshape => self.reshape(args[0], &node.shape),
            Operation::Concat(axis) => self.emit("Concat", &args, vec![int("axis", *axis as i64)]),
            Operation::Select(indices) => {
                let flat = self.reshape(args[0], &[self.graph.elements(node.args[0])]);
                let indices = self.ints(indices.iter().map(|&index| index.into()));
                let picked = self.emit("Gather", &[&flat, &indices], vec![]);
                self.reshape(&picked, &node.shape)
            }
            Operation::Gather => self.gather(args[0], self.graph.shape(node.args[0])[0], args[1]),
            Operation::MatMul => self.emit("MatMul", &args, vec![]),
            _ => bail!(
                "windows, recurrent layers, trees and quantized values are not written to ONNX"
            ),
        })
    }

    /// ONNX has no search, so each value is compared with all of its boundaries. NaN pads the
    /// shorter lists, because it compares false.
    fn bucketize(&mut self, x: &str, boundaries: &[Vec<f32>]) -> String {
        let longest = boundaries.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let padded = |list: &Vec<f32>| {
            (0..longest).map(|i| list.get(i).copied().unwrap_or(f32::NAN)).collect::<Vec<_>>()
        };
        let table: Vec<f32> = boundaries.iter().flat_map(padded).collect();
        let table = self.floats(&table, &[boundaries.len(), longest]);
        let last = self.ints([-1]);
        let column = self.emit("Unsqueeze", &[x, &last], vec![]);
        let reached = self.emit("GreaterOrEqual", &[&column, &table], vec![]);
        let reached = self.cast(&reached, data_type::FLOAT);
        self.emit("ReduceSum", &[&reached, &last], vec![int("keepdims", 0)])
    }

    /// An index out of range is an error in ONNX, whereas the graph takes the nearest slice.
    fn gather(&mut self, table: &str, slices: usize, indices: &str) -> String {
        let is_negative = self.with_scalar("Less", indices, 0.0);
        let from_end = self.with_scalar("Add", indices, slices as f32);
        let indices = self.emit("Where", &[&is_negative, &from_end, indices], vec![]);
        let indices = self.saturate(&indices, 0.0, (slices - 1) as f32);
        let indices = self.cast(&indices, data_type::INT64);
        self.emit("Gather", &[table, &indices], vec![])
    }

    fn dense(&mut self, x: &str, rank: usize, dense: &Dense) -> String {
        let weights = self.floats(&dense.weights, &[dense.depth(), dense.bias.len()]);
        let bias = self.floats(&dense.bias, &[dense.bias.len()]);
        let sums = if rank == 2 {
            self.emit("Gemm", &[x, &weights, &bias], vec![])
        } else {
            let product = self.emit("MatMul", &[x, &weights], vec![]);
            self.emit("Add", &[&product, &bias], vec![])
        };
        if dense.relu { self.emit("Relu", &[&sums], vec![]) } else { sums }
    }

    fn unary(&mut self, function: Unary, [first, second]: [f32; 2], x: &str) -> String {
        use std::f32::consts::{FRAC_2_PI, SQRT_2};
        match function {
            Unary::Clip => self.clip(x, first, second),
            Unary::LeakyRelu => self.emit("LeakyRelu", &[x], vec![float("alpha", first)]),
            // A cast to an integer and back would lose NaN, the infinities and large values.
            Unary::Truncate => {
                let is_negative = self.with_scalar("Less", x, 0.0);
                let (up, down) =
                    (self.emit("Ceil", &[x], vec![]), self.emit("Floor", &[x], vec![]));
                self.emit("Where", &[&is_negative, &up, &down], vec![])
            }
            // `Gelu` itself arrived in operator set 20.
            Unary::Gelu | Unary::GeluTanh => {
                let curve = if function == Unary::Gelu {
                    let scaled = self.with_scalar("Div", x, SQRT_2);
                    self.emit("Erf", &[&scaled], vec![])
                } else {
                    let square = self.emit("Mul", &[x, x], vec![]);
                    let square = self.with_scalar("Mul", &square, 0.044715 * FRAC_2_PI.sqrt());
                    let slope = self.with_scalar("Add", &square, FRAC_2_PI.sqrt());
                    let inner = self.emit("Mul", &[x, &slope], vec![]);
                    self.emit("Tanh", &[&inner], vec![])
                };
                let gate = self.with_scalar("Add", &curve, 1.0);
                let gated = self.emit("Mul", &[x, &gate], vec![]);
                self.with_scalar("Mul", &gated, 0.5)
            }
            Unary::Log1p => {
                let sum = self.with_scalar("Add", x, 1.0);
                self.emit("Log", &[&sum], vec![])
            }
            Unary::Silu => {
                let gate = self.emit("Sigmoid", &[x], vec![]);
                self.emit("Mul", &[x, &gate], vec![])
            }
            // The other variants are named after ONNX's operators.
            _ => self.emit(&format!("{function:?}"), &[x], vec![]),
        }
    }

    fn row(&mut self, function: RowFunction, epsilon: f32, node: &Node, x: &str) -> String {
        let last = node.shape.len() as i64 - 1;
        match function {
            RowFunction::Softmax => self.emit("Softmax", &[x], vec![int("axis", last)]),
            RowFunction::LogSoftmax | RowFunction::CoarseLogSoftmax => {
                self.emit("LogSoftmax", &[x], vec![int("axis", last)])
            }
            RowFunction::Normalize => {
                let ones = self.floats(&vec![1.0; node.cols()], &[node.cols()]);
                self.emit(
                    "LayerNormalization",
                    &[x, &ones],
                    vec![int("axis", last), float("epsilon", epsilon)],
                )
            }
            RowFunction::ArgMax => {
                let index = self.emit("ArgMax", &[x], vec![int("axis", last)]);
                self.cast(&index, data_type::FLOAT)
            }
            RowFunction::Sum => {
                let axes = self.ints([last]);
                self.emit("ReduceSum", &[x, &axes], vec![])
            }
        }
    }
}
