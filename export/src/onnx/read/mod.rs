//! Reads the ONNX files that other tools write.
//!
//! Each node is translated as it is met, into the few operations of a [`Graph`]. Shapes are static,
//! so whatever a converter computes from them is folded away.

mod activation;
mod arithmetic;
mod builder;
mod call;
mod classical;
mod constant;
mod files;
mod index;
mod layer;
mod operators;
mod quantiles;
mod reduce;
mod shape;
mod tensor;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{proto, wire};
use crate::Graph;
use builder::Builder;
use call::Call;
use tensor::{Tensor, Type};

/// The most inputs, and the most outputs.
const MAX_PORTS: usize = 4096;

/// The graph of the ONNX file at `path`. External weights are looked for in the same folder.
///
/// Refuses anything but a regular file of at most [`MAX_FILE_SIZE`](super::MAX_FILE_SIZE) bytes.
pub fn read_file(path: &Path) -> Result<Graph> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    files::model(path)
        .and_then(|file| read(&file, Some(folder.unwrap_or(Path::new(".")))))
        .with_context(|| format!("cannot import {}", path.display()))
}

/// The graph of an ONNX file. External weights must be inside `folder`; `None` refuses them.
pub fn read(file: &[u8], folder: Option<&Path>) -> Result<Graph> {
    let model = wire::decode(file)?;
    let onnx = model.graph.as_ref().context("not a valid ONNX file: it has no graph")?;
    ensure!(!onnx.output.is_empty(), "the network has no outputs");
    ensure!(
        onnx.input.len().saturating_sub(onnx.initializer.len()).max(onnx.output.len()) <= MAX_PORTS,
        "the network has more than {MAX_PORTS} inputs or outputs"
    );
    let arguments = onnx.node.iter().flat_map(|node| &node.input);
    let results = onnx.output.iter().map(|port| &port.name);
    let mut reader = Reader {
        builder: Builder::new(folder),
        opset: model.opset_import.iter().rfind(|set| is_standard(&set.domain)).map(|s| s.version),
        initializers: onnx.initializer.iter().map(|tensor| (&*tensor.name, tensor)).collect(),
        tensors: HashMap::new(),
        used: arguments.chain(results).map(String::as_str).collect(),
    };
    ensure!(reader.initializers.len() == onnx.initializer.len(), "two initializers share a name");

    for port in &onnx.input {
        if !reader.initializers.contains_key(&*port.name) {
            reader.input(port).with_context(|| format!("input {:?}", port.name))?;
        }
    }
    for (index, node) in onnx.node.iter().enumerate() {
        reader.node(node).with_context(|| describe(index, node))?;
    }
    for port in &onnx.output {
        reader.output(port).with_context(|| format!("output {:?}", port.name))?;
    }
    let mut graph = reader.builder.graph;
    graph.metadata.extend(model.metadata_props.into_iter().map(|entry| (entry.key, entry.value)));
    Ok(graph)
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn describe(index: usize, node: &proto::Node) -> String {
    let operator = node.op_type.escape_debug();
    match (&*node.name, node.output.first()) {
        ("", Some(output)) => format!("node {index} ({operator}) with the output {output:?}"),
        ("", None) => format!("node {index} ({operator})"),
        (name, _) => format!("node {name:?} ({operator})"),
    }
}

fn tensor_type(port: &proto::ValueInfo) -> Option<&proto::TensorType> {
    port.r#type.as_ref()?.tensor_type.as_ref()
}

fn input_size((axis, dimension): (usize, &proto::Dimension)) -> Result<usize> {
    // Some converters write an unknown size as -1.
    match (dimension.dim_value.and_then(|size| usize::try_from(size).ok()), &*dimension.dim_param) {
        (Some(size), _) => Ok(size),
        _ if axis == 0 => Ok(1),
        (None, "") => bail!("axis {axis} has no size; only the batch, axis 0, may lack one"),
        (None, name) => {
            bail!("axis {axis} has the symbolic size {name:?}; only the batch, axis 0, may")
        }
    }
}

struct Reader<'a> {
    builder: Builder<'a>,
    /// The version of the standard operators.
    opset: Option<i64>,
    /// Decoded at their first use, so that an error names the node and unused ones cost nothing.
    initializers: HashMap<&'a str, &'a proto::Tensor>,
    tensors: HashMap<&'a str, Tensor>,
    /// The names that a node or an output refers to.
    used: HashSet<&'a str>,
}

impl<'a> Reader<'a> {
    fn input(&mut self, port: &'a proto::ValueInfo) -> Result<()> {
        ensure!(self.tensors.len() < MAX_PORTS, "the network has more than {MAX_PORTS} inputs");
        let declared = tensor_type(port).context("it is not a tensor")?;
        let ty = Type::from_code(declared.elem_type.into())?;
        let dimensions = &declared.shape.as_ref().context("it has no shape")?.dim;
        let shape = dimensions.iter().enumerate().map(input_size).collect::<Result<Vec<_>>>()?;
        let mut value = self.builder.graph.input(&port.name, ty.of_port()?, &shape)?;
        if ty == Type::Bool {
            // The caller may write any byte, and the logical operators rely on 0 and 1.
            value = self.builder.clip(value, 0.0, 1.0)?;
        }
        self.tensors.insert(&port.name, self.builder.tensor(ty, value)?);
        Ok(())
    }

    fn output(&mut self, port: &'a proto::ValueInfo) -> Result<()> {
        let tensor = self.find(&port.name)?;
        // The declared shape is not checked: converters write wrong ones, and runtimes ignore them.
        if let Some(declared) = tensor_type(port).filter(|declared| declared.elem_type != 0) {
            let declared = Type::from_code(declared.elem_type.into())?;
            ensure!(declared == tensor.ty, "it is declared {declared} but is {}", tensor.ty);
        }
        self.builder.spend(tensor.elements())?;
        let value = self.builder.value(&tensor)?;
        self.builder.graph.output(&port.name, tensor.ty.of_port()?, value)
    }

    fn find(&mut self, name: &'a str) -> Result<Tensor> {
        if let Some(tensor) = self.tensors.get(name) {
            return Ok(tensor.clone());
        }
        let stored = self.initializers.get(name);
        let stored = stored.with_context(|| format!("{name:?} is used before it is defined"))?;
        let tensor = constant::decode(&mut self.builder, stored)
            .with_context(|| format!("initializer {name:?}"))?;
        self.tensors.insert(name, tensor.clone());
        Ok(tensor)
    }

    fn node(&mut self, node: &'a proto::Node) -> Result<()> {
        let mut inputs = Vec::new();
        for name in &node.input {
            let input = (!name.is_empty()).then(|| self.find(name)).transpose()?;
            // This pays for any pass that an operator makes over its inputs.
            self.builder.spend(input.as_ref().map_or(0, Tensor::elements))?;
            inputs.push(input);
        }
        let call = Call::new(node, self.opset.unwrap_or(0), inputs);
        let results = if is_standard(&node.domain) {
            ensure!(call.opset > 0, "the file does not say which operator set it uses");
            operators::standard(&mut self.builder, &call)?
        } else if node.domain == "ai.onnx.ml" {
            classical::translate(&mut self.builder, &call)?
        } else {
            bail!("the domain {:?} is not supported", node.domain)
        };
        call.finish()?;

        for (index, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Some(result) = results.get(index) else {
                ensure!(!self.used.contains(&**name), "its output {name:?} is not supported");
                continue;
            };
            let is_new = self.tensors.insert(name, result.clone()).is_none();
            ensure!(
                is_new && !self.initializers.contains_key(&**name),
                "{name:?} is defined twice"
            );
        }
        Ok(())
    }
}
