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
mod schema;

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use crate::Precision;
use crate::graph::Value;
use crate::import::builder::element_bits;
use crate::import::pruning::{Names, Step, needed_steps};
use crate::import::quantized::Quantization;
use crate::import::tensor::{count, to_shape};
use crate::import::{Builder, Dimensions, Imported, OpenSize, Options, Tensor, Type};
use call::Call;
use schema::{Network, Operator, Signature, StoredTensor};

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

struct Reader<'a> {
    network: &'a Network<'a>,
    /// How many loops the subgraph lies in.
    nesting: usize,
    builder: Builder,
    tensors: HashMap<usize, Tensor>,
    /// For a shape, the inputs that can have it side by side, and the column of each of them.
    features: HashMap<Vec<usize>, (Value, HashMap<Value, usize>)>,
    /// The file's variables so far, and the outputs that give their next values.
    variables: usize,
    states: Vec<(String, Tensor)>,
}

impl<'a> Reader<'a> {
    fn new(network: &'a Network<'a>, nesting: usize) -> Self {
        let (tensors, features) = (HashMap::new(), HashMap::new());
        Self {
            network,
            nesting,
            builder: Builder::default(),
            tensors,
            features,
            variables: 0,
            states: Vec::new(),
        }
    }

    fn input(&mut self, port: &Port, dimensions: &mut Dimensions) -> Result<()> {
        let stored = self.network.tensor(port.tensor)?;
        let mut shape = to_shape(&stored.shape()?)?;
        for (axis, (size, open)) in shape.iter_mut().zip(stored.open_shape()?).enumerate() {
            if open < 0 {
                *size = dimensions.size(OpenSize {
                    input: &port.name,
                    axis,
                    name: "",
                    default: Some(*size),
                })?;
            }
        }
        let given = self.builder.input(&port.name, stored.ty()?, &shape)?;
        let numbers = self.numbers(stored, &given)?;
        self.tensors.insert(port.tensor, numbers);
        Ok(())
    }

    fn output(&mut self, port: &Port) -> Result<()> {
        let (stored, mut tensor) = (self.network.tensor(port.tensor)?, self.find(port.tensor)?);
        if let Some(quantization) = self.quantization(stored)? {
            tensor = self.builder.quantize(&tensor, &quantization)?;
        }
        self.builder.output(&port.name, &tensor)
    }

    fn quantization(&mut self, stored: StoredTensor) -> Result<Option<Quantization>> {
        let Some((scales, zero_points, axis)) = stored.quantization()? else { return Ok(None) };
        let scale = self.builder.floats(Type::F32, &[scales.len()], scales)?;
        let zero_point = match zero_points.len() {
            0 => self.builder.number(stored.ty()?, 0.0)?,
            count => self.builder.exact(stored.ty()?, &[count], zero_points)?,
        };
        Ok(Some(Quantization { scale, zero_point, axis }))
    }

    /// The numbers that a tensor's own elements stand for.
    fn numbers(&mut self, stored: StoredTensor, elements: &Tensor) -> Result<Tensor> {
        match self.quantization(stored)? {
            // The converter leaves the axis of its weights in a bias.
            Some(it) if elements.rank() == 1 => {
                self.builder.dequantize(elements, &Quantization { axis: 0, ..it })
            }
            Some(quantization) => self.builder.dequantize(elements, &quantization),
            None => Ok(elements.clone()),
        }
    }

    fn find(&mut self, index: usize) -> Result<Tensor> {
        if let Some(tensor) = self.tensors.get(&index) {
            return Ok(tensor.clone());
        }
        let tensor = self
            .constant_or_variable(index)
            .with_context(|| format!("tensor {:?}", self.network.name(index)))?;
        self.tensors.insert(index, tensor.clone());
        Ok(tensor)
    }

    fn constant_or_variable(&mut self, index: usize) -> Result<Tensor> {
        let stored = self.network.tensor(index)?;
        let (ty, shape, data) =
            (stored.ty()?, to_shape(&stored.shape()?)?, self.network.data(stored)?);
        if stored.is_variable()? {
            // A run keeps no state, so the caller passes it on.
            ensure!(ty == Type::F32, "a state of {ty} is not supported");
            self.variables += 1;
            return self.builder.input(&format!("state_{}", self.variables - 1), ty, &shape);
        }
        let elements = count(&shape)?;
        ensure!(elements == 0 || !data.is_empty(), "it is used before it is defined");
        ensure!(data.len() == elements * ty.size(), "{} bytes do not fill {shape:?}", data.len());
        self.builder.spend(elements)?;
        let constant = self.builder.stored(ty, &shape, element_bits(data, ty.size()))?;
        self.numbers(stored, &constant)
    }

    fn operator(&mut self, operator: &Operator) -> Result<()> {
        let mut inputs = Vec::new();
        for index in &operator.inputs {
            let input = index.map(|index| self.find(index)).transpose()?;
            // This pays for any pass that an operator makes over its inputs.
            self.builder.spend(input.as_ref().map_or(0, Tensor::elements))?;
            inputs.push(input);
        }
        let result = self.network.tensor(*operator.outputs.first().context("it has no output")?)?;
        let call = Call { operator, inputs, result };
        let results =
            operators::find(operator).context("the operator is not supported")?(self, &call)?;
        ensure!(
            results.len() == operator.outputs.len(),
            "it has {} outputs, not {}",
            operator.outputs.len(),
            results.len()
        );

        for (&index, result) in operator.outputs.iter().zip(results) {
            let stored = self.network.tensor(index)?;
            let result = match self.quantization(stored)? {
                Some(quantization) => {
                    let integers = self.builder.quantize(&result, &quantization)?;
                    self.builder.dequantize(&integers, &quantization)?
                }
                None => self.builder.cast(&result, stored.ty()?)?,
            };
            ensure!(
                self.tensors.insert(index, result).is_none(),
                "{:?} is defined twice",
                self.network.name(index)
            );
        }
        Ok(())
    }
}
