//! Reads the folder of a policy that MLGO (ml-compiler-opt) trained.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rlopt::ElementType;
use serde::Deserialize;

use crate::graph::{Binary, Graph, Operation, RowFunction, Value, element_count};
use crate::import::{Imported, Options, files};
use crate::tflite;

const MODEL: &str = "model.tflite";
const OUTPUTS: &str = "output_spec.json";
const INLINING_DECISION: &str = "inlining_decision";

#[derive(Deserialize)]
struct OutputSpec {
    logging_name: String,
    tensor_spec: TensorSpec,
}

#[derive(Deserialize)]
struct TensorSpec {
    name: String,
    #[serde(default)]
    port: u32,
    shape: Option<Vec<usize>>,
    r#type: Option<String>,
}

impl OutputSpec {
    /// LLVM refuses a policy whose output is not as it is described, and so does this.
    fn check(&self, graph: &Graph) -> Result<()> {
        let (Self { logging_name: name, tensor_spec: spec }, outputs) = (self, graph.outputs());
        let Some(port) = outputs.iter().find(|port| port.name == *name) else { return Ok(()) };
        let own = match port.element_type {
            ElementType::F32 => "float",
            ElementType::F64 => "double",
            ElementType::I8 => "int8_t",
            ElementType::U8 => "uint8_t",
            ElementType::I32 => "int32_t",
            _ => "int64_t",
        };
        ensure!(spec.r#type.as_ref().is_none_or(|it| it == own), "the type of {name:?} is {own}");
        let fits = |shape: &Vec<usize>| {
            element_count(shape).is_ok_and(|it| it == graph.elements(port.value))
        };
        ensure!(
            spec.shape.as_ref().is_none_or(fits),
            "the shape of {name:?} is {:?}",
            graph.shape(port.value)
        );
        Ok(())
    }
}

/// The policy's folder, if `path` is a folder or the model in such a one.
pub(crate) fn folder(path: &Path) -> Option<&Path> {
    if path.is_dir() {
        return Some(path);
    }
    let folder = rlopt_support::files::folder_of(path);
    (path.ends_with(MODEL) && folder.join(OUTPUTS).exists()).then_some(folder)
}

pub(crate) fn import(folder: &Path, options: &Options) -> Result<Imported> {
    for name in [MODEL, OUTPUTS] {
        ensure!(
            folder.join(name).exists(),
            "a folder must be an MLGO policy, but this one has no {name}"
        );
    }
    let specs: Vec<OutputSpec> = rlopt_support::files::read_json(&folder.join(OUTPUTS))?;
    let named = |spec: &OutputSpec| {
        (spec.logging_name.clone(), format!("{}:{}", spec.tensor_spec.name, spec.tensor_spec.port))
    };
    let outputs: Vec<_> = specs.iter().map(named).collect();
    let names: HashSet<&String> = specs.iter().map(|spec| &spec.logging_name).collect();
    ensure!(
        !specs.is_empty() && names.len() == specs.len(),
        "{OUTPUTS} names no outputs, or one twice"
    );
    let read = || tflite::import_policy(&files::model(&folder.join(MODEL))?, &outputs, options);
    let mut imported = read().context(MODEL)?;
    specs.iter().try_for_each(|spec| spec.check(&imported.graph)).context(OUTPUTS)?;

    let graph = &mut imported.graph;
    if let Some(decision) =
        graph.outputs().iter().find(|port| port.name == INLINING_DECISION).map(|port| port.value)
    {
        ensure!(graph.elements(decision) == 1, "its {INLINING_DECISION} is not a single number");
        let logits = logits(graph, decision)?;
        graph.output("logits", ElementType::F32, logits)?;
        // Without its guard, the plugin obeys the policy as LLVM would.
        graph.metadata.insert("guard".into(), "none".into());
    }
    Ok(imported)
}

/// Two scores of which the larger is the decision. The plugin reads those.
fn logits(graph: &mut Graph, decision: Value) -> Result<Value> {
    // TF-Agents clips the argmax to the range that it has anyway.
    let mut value = decision;
    loop {
        let node = graph.node(value);
        let bound = node.args.get(1).and_then(|&bound| graph.as_constant(bound));
        match (&node.operation, bound) {
            (Operation::Reshape, _)
            | (Operation::Binary(Binary::Min), Some([1.0]))
            | (Operation::Binary(Binary::Max), Some([0.0])) => value = node.args[0],
            (Operation::Row(RowFunction::ArgMax, _), _) if graph.elements(node.args[0]) == 2 => {
                return graph.reshape(node.args[0], &[1, 2]);
            }
            _ => break,
        }
    }
    let (decision, scores) = (graph.reshape(decision, &[1, 1])?, [[0.0, 1.0], [1.0, 0.0]]);
    let [yes, no] = scores.map(|scores| graph.constant(scores.into(), &[1, 2]));
    graph.choose(decision, yes?, no?)
}
