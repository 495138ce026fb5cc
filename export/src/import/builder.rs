//! The graph being built, and the passage between tensors and its values.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use half::{bf16, f16};

use super::patterns::Meaning;
use super::tensor::{Data, Tensor, Type, count};
use crate::Graph;
use crate::graph::{Binary, Unary, Value};

/// A bound on the importer's own time and memory, in passes over an element. The graph's limits
/// see neither exact integers nor work that adds no node.
const MAX_IMPORT_WORK: usize = 1 << 28;
/// What an exact integer costs, since it stays in memory.
const EXACT_COST: usize = 16;

#[derive(Default)]
pub(crate) struct Builder {
    pub graph: Graph,
    /// The values that are steps of a function which the runtime has whole.
    pub(super) meanings: HashMap<Value, Meaning>,
    /// The index of each string.
    pub(super) strings: HashMap<String, usize>,
    /// The inputs that are computed with, although `f32` may round them.
    pub(super) rounded_inputs: BTreeSet<usize>,
    /// Pairs of inputs whose elements were put together. The first then stands for both.
    pub(super) joined_inputs: Vec<(usize, usize)>,
    work: usize,
}

impl Builder {
    pub fn spend(&mut self, work: usize) -> Result<()> {
        self.work = self.work.saturating_add(work);
        ensure!(self.work <= MAX_IMPORT_WORK, "the network is too large to import");
        Ok(())
    }

    /// An integer constant, or an empty tensor. `values` is only run if the shape is affordable.
    pub fn exact(
        &mut self,
        ty: Type,
        shape: &[usize],
        values: impl IntoIterator<Item = i64>,
    ) -> Result<Tensor> {
        let elements = count(shape)?;
        self.spend(elements * EXACT_COST)?;
        let values = values.into_iter().map(|x| ty.wrap(x)).collect::<Result<Vec<_>>>()?;
        ensure!(values.len() == elements, "{} values do not fill {shape:?}", values.len());
        Ok(Tensor::new(ty, shape, Data::Exact(values.into())))
    }

    /// A constant from each element's bits, of which only the type's own width counts.
    pub fn stored(
        &mut self,
        ty: Type,
        shape: &[usize],
        bits: impl Iterator<Item = u64>,
    ) -> Result<Tensor> {
        let float: fn(u64) -> f32 = match ty {
            Type::F16 => |bits| f16::from_bits(bits as u16).to_f32(),
            Type::Bf16 => |bits| bf16::from_bits(bits as u16).to_f32(),
            Type::F32 => |bits| f32::from_bits(bits as u32),
            Type::F64 => |bits| f64::from_bits(bits) as f32,
            _ => return self.exact(ty, shape, bits.map(|bits| bits as i64)),
        };
        self.floats(ty, shape, bits.map(float).collect())
    }

    /// A constant of strings.
    pub fn strings(&mut self, shape: &[usize], texts: &[Vec<u8>]) -> Result<Tensor> {
        let mut indices = Vec::new();
        for text in texts {
            self.spend(text.len())?;
            let (text, next) =
                (str::from_utf8(text).context("a string is not UTF-8")?, self.strings.len());
            indices.push(*self.strings.entry(text.into()).or_insert(next) as i64);
        }
        self.exact(Type::String, shape, indices)
    }

    /// A float constant.
    pub fn floats(&mut self, ty: Type, shape: &[usize], values: Vec<f32>) -> Result<Tensor> {
        if values.is_empty() {
            return self.exact(ty, shape, []);
        }
        let value = self.graph.constant(values, shape)?;
        self.tensor(ty, value)
    }

    /// A value of the graph, seen as this type.
    pub fn tensor(&mut self, ty: Type, value: Value) -> Result<Tensor> {
        let shape = self.graph.shape(value).to_vec();
        if let Some(folded) = self.graph.as_constant(value).filter(|_| !ty.is_float()) {
            let rounded = folded.iter().find(|x| x.is_nan() || x.abs() >= (1 << 24) as f32);
            ensure!(rounded.is_none(), "an integer constant is too large for arithmetic in f32");
            let folded = folded.to_vec();
            return self.exact(ty, &shape, folded.into_iter().map(|x| x as i64));
        }
        Ok(Tensor::new(ty, &shape, Data::Node(value)))
    }

    /// A value whose elements are all taken from `source`.
    pub fn moved(&mut self, source: &Tensor, value: Value) -> Result<Tensor> {
        let scales = source.scales.clone().filter(|scales| scales.values.len() == 1);
        Ok(Tensor {
            whole: source.whole,
            input: source.input,
            scales,
            ..self.tensor(source.ty, value)?
        })
    }

    /// The tensor as a value of the graph, to compute with.
    pub fn value(&mut self, tensor: &Tensor) -> Result<Value> {
        ensure!(tensor.ty != Type::String, "it is not supported for strings");
        self.rounded_inputs.extend(tensor.input);
        self.value_to_move(tensor)
    }

    /// The same for a use that rounding to `f32` does not change, or that asks for it.
    pub fn value_to_move(&mut self, tensor: &Tensor) -> Result<Value> {
        match &tensor.data {
            Data::Node(value) => Ok(*value),
            Data::Exact(values) => {
                let convert = |&x: &i64| {
                    Some(x as f32)
                        .filter(|&float| float as i128 == x.into())
                        .with_context(|| format!("the integer {x} has no exact form in f32"))
                };
                let values = values.iter().map(convert).collect::<Result<_>>()?;
                self.graph.constant(values, &tensor.shape)
            }
        }
    }

    /// The [`Tensor::input`] of a tensor that has elements of all these.
    pub fn common_input(&mut self, parts: &[&Tensor]) -> Option<usize> {
        let mut inputs = parts.iter().filter_map(|part| part.input);
        let first = inputs.next()?;
        self.joined_inputs.extend(inputs.map(|other| (first, other)));
        Some(first)
    }

    /// As [`Self::value`], for an operator that takes only floats.
    pub fn float_value(&mut self, tensor: &Tensor) -> Result<Value> {
        ensure!(tensor.ty.is_float(), "it is supported for floats, not for {}", tensor.ty);
        self.value(tensor)
    }

    /// The number in every element of a constant, rounded to `f32`.
    pub fn uniform(&self, tensor: &Tensor) -> Option<f32> {
        fn only<T: Copy + PartialEq>(values: &[T]) -> Option<T> {
            values.first().copied().filter(|first| values.iter().all(|x| x == first))
        }
        match &tensor.data {
            Data::Node(value) => only(self.graph.as_constant(*value)?),
            Data::Exact(values) => only(values).map(|x| x as f32),
        }
    }

    pub fn scalar(&mut self, number: f32) -> Result<Value> {
        self.graph.constant(vec![number], &[])
    }

    /// `function(x)`, for one without parameters.
    pub fn apply(&mut self, function: Unary, x: Value) -> Result<Value> {
        if function == Unary::Log
            && let Some(logarithm) = self.log_of_softmax(x)?
        {
            return Ok(logarithm);
        }
        let result = self.graph.unary(function, [0.0; 2], x)?;
        self.follow_unary(function, x, result);
        Ok(result)
    }

    pub fn clip(&mut self, x: Value, low: f32, high: f32) -> Result<Value> {
        let result = self.graph.unary(Unary::Clip, [low, high], x)?;
        if [low, high] == [0.0, f32::INFINITY] {
            self.follow_unary(Unary::Clip, x, result);
        }
        Ok(result)
    }

    /// `function(x, number)`.
    pub fn with_number(&mut self, function: Binary, x: Value, number: f32) -> Result<Value> {
        if number == 1.0 && matches!(function, Binary::Mul | Binary::Div) {
            return Ok(x);
        }
        let number = self.scalar(number)?;
        self.combine(function, x, number)
    }

    /// `function(number, x)`.
    pub fn number_with(&mut self, function: Binary, number: f32, x: Value) -> Result<Value> {
        let number = self.scalar(number)?;
        self.combine(function, number, x)
    }
}

/// The bits of each element of `size` bytes, in little-endian order.
pub(crate) fn element_bits(bytes: &[u8], size: usize) -> impl ExactSizeIterator<Item = u64> {
    bytes
        .chunks(size)
        .map(|bytes| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}
