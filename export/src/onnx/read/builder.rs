//! The graph being built, and the passage between tensors and its values.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::tensor::{Data, Tensor, Type, count};
use crate::Graph;
use crate::graph::{Binary, Unary, Value};

/// A bound on the importer's own time and memory, in passes over an element. The graph's limits
/// see neither exact integers nor work that adds no node.
const MAX_WORK: usize = 1 << 28;
/// What an exact integer costs, since it stays in memory.
const EXACT_COST: usize = 16;

pub(super) struct Builder<'a> {
    pub graph: Graph,
    /// Where external weights are.
    pub folder: Option<&'a Path>,
    work: usize,
}

impl<'a> Builder<'a> {
    pub fn new(folder: Option<&'a Path>) -> Self {
        Self { graph: Graph::default(), folder, work: 0 }
    }

    pub fn spend(&mut self, work: usize) -> Result<()> {
        self.work = self.work.saturating_add(work);
        ensure!(self.work <= MAX_WORK, "the network is too large to import");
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
        let data = Data::Exact(values.into());
        Ok(Tensor { ty, shape: shape.to_vec(), data, whole: true, comparison: None })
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
        Ok(Tensor { ty, shape, data: Data::Node(value), whole: !ty.is_float(), comparison: None })
    }

    /// A value whose elements are all taken from `source`.
    pub fn moved(&mut self, source: &Tensor, value: Value) -> Result<Tensor> {
        Ok(Tensor { whole: source.whole, ..self.tensor(source.ty, value)? })
    }

    /// The tensor as a value of the graph.
    pub fn value(&mut self, tensor: &Tensor) -> Result<Value> {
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

    /// The same, for an operator that takes only floats.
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
        self.graph.unary(function, [0.0; 2], x)
    }

    pub fn clip(&mut self, x: Value, low: f32, high: f32) -> Result<Value> {
        self.graph.unary(Unary::Clip, [low, high], x)
    }

    /// `function(x, number)`.
    pub fn with_number(&mut self, function: Binary, x: Value, number: f32) -> Result<Value> {
        if number == 1.0 && matches!(function, Binary::Mul | Binary::Div) {
            return Ok(x);
        }
        let number = self.scalar(number)?;
        self.graph.binary(function, x, number)
    }

    /// `function(number, x)`.
    pub fn number_with(&mut self, function: Binary, number: f32, x: Value) -> Result<Value> {
        let number = self.scalar(number)?;
        self.graph.binary(function, number, x)
    }
}
