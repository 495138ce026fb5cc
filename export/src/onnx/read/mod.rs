//! Reads the ONNX files that other tools write.

mod activation;
mod arithmetic;
mod call;
mod classical;
mod constant;
mod control;
mod encoders;
mod files;
mod index;
mod layer;
mod operators;
mod quantized;
mod recurrent;
mod reduce;
mod shape;
mod tree_nodes;
mod trees;
mod windows;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{proto, wire};
use crate::import::pruning::{Names, Step, needed_steps};
use crate::import::{Builder, Dimensions, Imported, MAX_PORTS, OpenSize, Options, Tensor, Type};
use crate::{Graph, Precision};
use call::Call;
use constant::element_type;
use operators::is_standard;

/// The graph of a whole ONNX file, as [`import`] gives it.
pub fn read(file: &[u8], folder: Option<&Path>) -> Result<Graph> {
    Ok(import(file, folder, &Options::default())?.graph)
}

/// The network in an ONNX file. External weights must be inside `folder`; `None` refuses them.
pub fn import(file: &[u8], folder: Option<&Path>, options: &Options) -> Result<Imported> {
    let model = wire::decode(file)?;
    let onnx = model.graph.as_ref().context("not a valid ONNX file: it has no graph")?;
    let outputs = outputs(onnx, options)?;
    let needed = needed_nodes(onnx, &outputs)?;
    let arguments = needed.iter().flat_map(|&index| control::arguments(&onnx.node[index]));
    let mut reader = Reader {
        builder: Builder::default(),
        folder,
        opset: model.opset_import.iter().rfind(|set| is_standard(&set.domain)).map(|s| s.version),
        initializers: onnx.initializer.iter().map(|tensor| (&*tensor.name, tensor)).collect(),
        tensors: HashMap::new(),
        used: arguments.chain(outputs.iter().copied()).collect(),
    };
    ensure!(reader.initializers.len() == onnx.initializer.len(), "two initializers share a name");

    let mut dimensions = Dimensions::new(&options.dimensions);
    for port in &onnx.input {
        if !reader.initializers.contains_key(&*port.name) {
            reader
                .input(port, &mut dimensions)
                .with_context(|| format!("input {:?}", port.name))?;
        }
    }
    dimensions.finish()?;
    for index in needed {
        reader.node(&onnx.node[index]).with_context(|| onnx.node(index))?;
    }
    let declared: HashMap<&str, &proto::ValueInfo> =
        onnx.output.iter().map(|port| (&*port.name, port)).collect();
    for name in outputs {
        reader
            .output(name, declared.get(name).copied())
            .with_context(|| format!("output {name:?}"))?;
    }
    let properties =
        model.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone()));
    reader.builder.graph.metadata.extend(properties);
    Ok(reader.builder.finish(Precision::Int8))
}

/// The names of the tensors that become outputs.
fn outputs<'a>(onnx: &'a proto::Graph, options: &'a Options) -> Result<Vec<&'a str>> {
    ensure!(
        onnx.input.len().saturating_sub(onnx.initializer.len()).max(onnx.output.len()) <= MAX_PORTS,
        "the network has more than {MAX_PORTS} inputs or outputs"
    );
    let own: Vec<&str> = onnx.output.iter().map(|port| &*port.name).collect();
    if options.outputs.is_empty() {
        ensure!(!own.is_empty(), "the network has no outputs");
        return Ok(own);
    }
    let results: HashSet<&str> = onnx
        .node
        .iter()
        .flat_map(|node| names(&node.output))
        .chain(onnx.input.iter().map(|port| &*port.name))
        .chain(own.iter().copied())
        .collect();
    for name in &options.outputs {
        ensure!(
            results.contains(&**name),
            "--outputs: it has no tensor {name:?}; its outputs are {own:?}"
        );
    }
    Ok(options.outputs.iter().map(String::as_str).collect())
}

/// An empty name stands for an input or an output that is left out.
fn names(list: &[String]) -> impl Iterator<Item = &str> {
    list.iter().map(String::as_str).filter(|name| !name.is_empty())
}

/// The indices of the nodes that some tensors need.
fn needed_nodes<'a>(graph: &'a proto::Graph, outputs: &[&'a str]) -> Result<Vec<usize>> {
    let step = |node: &'a proto::Node| {
        let proto::Node { domain, op_type, output, .. } = node;
        let is_control = is_standard(domain) && control::is_control(op_type);
        let is_supported = is_control || operators::find(domain, op_type).is_some();
        Step {
            inputs: control::arguments(node),
            outputs: names(output).collect(),
            unsupported: (!is_supported).then(|| format!("{domain} {op_type}")),
        }
    };
    let constants: HashSet<&str> = graph.initializer.iter().map(|tensor| &*tensor.name).collect();
    let inputs =
        graph.input.iter().map(|port| &*port.name).filter(|name| !constants.contains(name));
    needed_steps(
        &Vec::from_iter(graph.node.iter().map(step)),
        [&Vec::from_iter(inputs), outputs],
        graph,
    )
}

impl Names<&str> for proto::Graph {
    fn node(&self, index: usize) -> String {
        let node = &self.node[index];
        let operator = node.op_type.escape_debug();
        let described = match (&*node.name, node.output.first()) {
            ("", Some(output)) => format!("node {index} ({operator}) with the output {output:?}"),
            ("", None) => format!("node {index} ({operator})"),
            (name, _) => format!("node {name:?} ({operator})"),
        };
        if is_standard(&node.domain) {
            described
        } else {
            format!("{described} of the domain {:?}", node.domain)
        }
    }

    fn tensor(&self, name: &str) -> String {
        name.into()
    }
}

fn tensor_type(port: &proto::ValueInfo) -> Option<&proto::TensorType> {
    port.r#type.as_ref()?.tensor_type.as_ref()
}

struct Reader<'a> {
    builder: Builder,
    /// Where external weights are.
    folder: Option<&'a Path>,
    /// The version of the standard operators.
    opset: Option<i64>,
    /// Decoded at their first use, so that an error names the node and unused ones cost nothing.
    initializers: HashMap<&'a str, &'a proto::Tensor>,
    tensors: HashMap<&'a str, Tensor>,
    /// The names that an output needs.
    used: HashSet<&'a str>,
}

impl<'a> Reader<'a> {
    fn input(&mut self, port: &'a proto::ValueInfo, dimensions: &mut Dimensions) -> Result<()> {
        let mut declared = || -> Result<(Type, Vec<usize>)> {
            let declared = tensor_type(port).context("it is not a tensor")?;
            let ty = element_type(declared.elem_type.into())?;
            ty.of_port()?;
            let sizes = &declared.shape.as_ref().context("it has no shape")?.dim;
            crate::import::tensor::check_rank(sizes.len())?;
            // Some converters write an unknown size as -1.
            let size = |(axis, size): (usize, &proto::Dimension)| match size
                .dim_value
                .map(usize::try_from)
            {
                Some(Ok(size)) => Ok(size),
                _ => dimensions.size(OpenSize {
                    input: &port.name,
                    axis,
                    name: &size.dim_param,
                    default: (axis == 0).then_some(1),
                }),
            };
            Ok((ty, sizes.iter().enumerate().map(size).collect::<Result<_>>()?))
        };
        match declared() {
            // An input that nothing needs is kept if it can be, so that callers may still set it.
            Err(_) if !self.used.contains(&*port.name) => {}
            declared => {
                let (ty, shape) = declared?;
                self.tensors.insert(&port.name, self.builder.input(&port.name, ty, &shape)?);
            }
        }
        Ok(())
    }

    fn output(&mut self, name: &'a str, port: Option<&proto::ValueInfo>) -> Result<()> {
        let mut tensor = self.find(name)?;
        // The declared shape is not checked: converters write wrong ones, and runtimes ignore them.
        if let Some(declared) =
            port.and_then(tensor_type).filter(|declared| declared.elem_type != 0)
        {
            let declared = element_type(declared.elem_type.into())?;
            // scikit-learn's converter declares doubles for trees that the standard gives floats.
            let is_widened = (tensor.ty, declared) == (Type::F32, Type::F64);
            ensure!(
                declared == tensor.ty || is_widened,
                "it is declared {declared} but is {}",
                tensor.ty
            );
            tensor.ty = declared;
        }
        self.builder.output(name, &tensor)
    }

    fn find(&mut self, name: &'a str) -> Result<Tensor> {
        if let Some(tensor) = self.tensors.get(name) {
            return Ok(tensor.clone());
        }
        let stored = self.initializers.get(name);
        let stored = stored.with_context(|| format!("{name:?} is used before it is defined"))?;
        let tensor = constant::decode(&mut self.builder, stored, self.folder)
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
        let call = Call::new(node, self.opset.unwrap_or(0), self.folder, inputs);
        ensure!(
            call.opset > 0 || !is_standard(&node.domain),
            "the file does not say which operator set it uses"
        );
        let results = match operators::find(&node.domain, &node.op_type) {
            Some(translate) => translate(&mut self.builder, &call)?,
            None => self.control(&call)?,
        };
        call.finish()?;

        for (index, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Some(result) = results.get(index) else {
                ensure!(!self.used.contains(&**name), "its output {name:?} is not supported");
                continue;
            };
            self.define(name, result.clone())?;
        }
        Ok(())
    }

    fn define(&mut self, name: &'a str, tensor: Tensor) -> Result<()> {
        let is_new = self.tensors.insert(name, tensor).is_none();
        ensure!(is_new && !self.initializers.contains_key(name), "{name:?} is defined twice");
        Ok(())
    }
}
