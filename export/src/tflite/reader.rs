//! Adds the tensors and the operators of a subgraph to the graph, one at a time.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::call::Call;
use super::schema::{Network, Operator, StoredTensor};
use super::{Port, operators};
use crate::graph::Value;
use crate::import::builder::element_bits;
use crate::import::quantized::Quantization;
use crate::import::tensor::{count, to_shape};
use crate::import::{Builder, Dimensions, OpenSize, Tensor, Type};

pub(super) struct Reader<'a> {
    pub network: &'a Network<'a>,
    /// How many loops the subgraph lies in.
    pub nesting: usize,
    pub builder: Builder,
    pub tensors: HashMap<usize, Tensor>,
    /// For a shape, the inputs that can have it side by side, and the column of each of them.
    pub features: HashMap<Vec<usize>, (Value, HashMap<Value, usize>)>,
    /// The file's variables so far, and the outputs that give their next values.
    pub variables: usize,
    pub states: Vec<(String, Tensor)>,
}

impl<'a> Reader<'a> {
    pub fn new(network: &'a Network<'a>, nesting: usize) -> Self {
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

    pub fn input(&mut self, port: &Port, dimensions: &mut Dimensions) -> Result<()> {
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

    pub fn output(&mut self, port: &Port) -> Result<()> {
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

    pub fn find(&mut self, index: usize) -> Result<Tensor> {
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

    pub fn operator(&mut self, operator: &Operator) -> Result<()> {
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
