//! Reads TFLite files.
//!
//! A quantized tensor is held as the numbers that it stands for. Each operator is built in its float
//! form, and its results are rounded as the file says. The graph then finds the layers that can stay
//! in integers.

mod call;
mod control;
mod flatbuffer;
mod layers;
mod movement;
mod operators;
mod reader;
mod schema;

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use crate::Precision;
use crate::import::pruning::{Names, Step, needed_steps};
use crate::import::{Dimensions, Imported, Options};
use reader::Reader;
use schema::{Network, Operator, Signature};

/// Whether a file starts as TFLite's do.
pub fn is_tflite(file: &[u8]) -> bool {
    file.get(4..8) == Some(b"TFL3")
}

/// The network in a TFLite file.
///
/// Of several signatures, it takes one that has the outputs in `options`, and the default if it can.
pub fn import(file: &[u8], options: &Options) -> Result<Imported> {
    let (first, none) = (network(file)?, Signature::default());
    let signatures = first.signatures()?;
    let rank = |signature: &&Signature| {
        let own: HashSet<&String> = signature.names[1].values().collect();
        (!options.outputs.iter().all(|name| own.contains(name)), signature.key != "serving_default")
    };
    let signature = signatures.iter().min_by_key(rank).unwrap_or(&none);
    let network = first.sibling(signature.subgraph)?;
    let named = |index: usize, side: usize| Port {
        name: signature.names[side].get(&index).cloned().unwrap_or_else(|| network.name(index)),
        tensor: index,
    };
    let inputs = network.inputs.iter().map(|&index| named(index, 0)).collect();
    let outputs = network.outputs.iter().map(|&index| named(index, 1)).collect();
    let mut imported =
        translate(&network, Ports { inputs, outputs, keeps_unused_inputs: true }, options)?;
    if signatures.len() > 1 {
        let keys: Vec<&String> = signatures.iter().map(|signature| &signature.key).collect();
        let key = &signature.key;
        imported.notes.push(format!(
            "note: this is the signature {key:?} of {keys:?}; --outputs takes those of any one"
        ));
    }
    Ok(imported)
}

/// The same for a policy of MLGO. `outputs` gives a name to the tensor of each name.
///
/// The inputs lose what TensorFlow adds to the names of the features. Those that the policy does
/// not use are dropped, since they are for training.
pub(crate) fn import_policy(
    file: &[u8],
    outputs: &[(String, String)],
    options: &Options,
) -> Result<Imported> {
    let network = network(file)?;
    let feature = |&tensor: &usize| {
        let name = network.name(tensor);
        let name = name.strip_suffix(":0").unwrap_or(&name);
        Port { name: name.strip_prefix("action_").unwrap_or(name).into(), tensor }
    };
    // TensorFlow leaves this word out of the outputs of a policy that has no variables.
    let plain = |name: &str| name.trim_start_matches("Stateful").to_owned();
    let own: HashMap<String, usize> =
        network.outputs.iter().map(|&index| (plain(&network.name(index)), index)).collect();
    let output = |(name, tensor): &(String, String)| match own.get(&plain(tensor)) {
        Some(&tensor) => Ok(Port { name: name.clone(), tensor }),
        None => bail!("it has no output {tensor:?}, which output_spec.json names"),
    };
    let inputs = network.inputs.iter().map(feature).collect();
    let outputs = outputs.iter().map(output).collect::<Result<_>>()?;
    translate(&network, Ports { inputs, outputs, keeps_unused_inputs: false }, options)
}

fn network(file: &[u8]) -> Result<Network<'_>> {
    ensure!(is_tflite(file), "not a valid TFLite file: it lacks the identifier TFL3");
    Network::read(file)
}

#[derive(Clone)]
struct Port {
    name: String,
    tensor: usize,
}

struct Ports {
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    keeps_unused_inputs: bool,
}

/// Names the parts of a file in messages.
struct Parts<'a>(&'a Network<'a>, &'a [Port]);

impl Names<usize> for Parts<'_> {
    fn node(&self, index: usize) -> String {
        let Operator { name, outputs, .. } = &self.0.operators[index];
        let output =
            outputs.first().map(|&output| format!(" with the output {:?}", self.0.name(output)));
        format!("operator {index} ({}){}", name.escape_debug(), output.unwrap_or_default())
    }

    fn tensor(&self, index: usize) -> String {
        self.1
            .iter()
            .find(|port| port.tensor == index)
            .map_or_else(|| self.0.name(index), |port| port.name.clone())
    }
}

/// The outputs that the user asked for, by their own names or by those of any operator's results.
fn chosen_outputs(network: &Network, own: &[Port], names: &[String]) -> Result<Vec<Port>> {
    let results: HashSet<usize> = network
        .operators
        .iter()
        .flat_map(|operator| operator.outputs.iter().copied())
        .chain(network.inputs.iter().copied())
        .collect();
    let mut tensors: HashMap<String, usize> =
        results.into_iter().map(|index| (network.name(index), index)).collect();
    tensors.extend(own.iter().map(|port| (port.name.clone(), port.tensor)));
    let find = |name: &String| match tensors.get(name) {
        Some(&tensor) => Ok(Port { name: name.clone(), tensor }),
        None => bail!(
            "--outputs: it has no tensor {name:?}; its outputs are {:?}",
            Vec::from_iter(own.iter().map(|port| &port.name))
        ),
    };
    names.iter().map(find).collect()
}

/// The indices of the operators that some tensors need.
fn needed_operators(parts: &Parts, outputs: &[usize]) -> Result<Vec<usize>> {
    let step = |operator: &Operator| Step {
        inputs: operator.inputs.iter().flatten().copied().collect(),
        outputs: operator.outputs.clone(),
        unsupported: operators::find(operator).is_none().then(|| operator.name.clone()),
    };
    needed_steps(
        &Vec::from_iter(parts.0.operators.iter().map(step)),
        [&parts.0.inputs, outputs],
        parts,
    )
}

fn translate(network: &Network, ports: Ports, options: &Options) -> Result<Imported> {
    let outputs = match &options.outputs[..] {
        [] => ports.outputs.clone(),
        names => chosen_outputs(network, &ports.outputs, names)?,
    };
    ensure!(!outputs.is_empty(), "the network has no outputs");
    let (wanted, parts) =
        (Vec::from_iter(outputs.iter().map(|port| port.tensor)), Parts(network, &ports.outputs));
    let needed = needed_operators(&parts, &wanted)?;
    let arguments =
        needed.iter().flat_map(|&index| network.operators[index].inputs.iter().flatten());
    let used: HashSet<usize> = arguments.chain(&wanted).copied().collect();

    let mut reader = Reader::new(network, 0);
    let mut dimensions = Dimensions::new(&options.dimensions);
    for port in
        ports.inputs.iter().filter(|port| ports.keeps_unused_inputs || used.contains(&port.tensor))
    {
        reader.input(port, &mut dimensions).with_context(|| format!("input {:?}", port.name))?;
    }
    dimensions.finish()?;
    for index in needed {
        reader.operator(&network.operators[index]).with_context(|| parts.node(index))?;
    }
    for port in &outputs {
        reader.output(port).with_context(|| format!("output {:?}", port.name))?;
    }
    for (name, state) in std::mem::take(&mut reader.states) {
        reader.builder.output(&name, &state)?;
    }
    let mut imported = reader.builder.finish(Precision::F32);
    if reader.variables > 0 {
        imported.notes.push("note: the LSTM's state is in the inputs state_N, which start as zeros, and the outputs next_state_N".into());
    }
    Ok(imported)
}
