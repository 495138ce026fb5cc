//! A node's inputs and attributes.
//!
//! An operator asks for those that it understands. Any other might change the node's meaning, so
//! [`Call::finish`] refuses it.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::import::tensor::Tensor;
use crate::onnx::proto::{self, attribute_type};

pub(super) struct Call<'a> {
    pub node: &'a proto::Node,
    /// The version of the standard operators.
    pub opset: i64,
    /// Where external weights are.
    pub folder: Option<&'a Path>,
    inputs: Vec<Option<Tensor>>,
    seen_inputs: Vec<Cell<bool>>,
    seen_attributes: Vec<Cell<bool>>,
}

impl<'a> Call<'a> {
    pub fn new(
        node: &'a proto::Node,
        opset: i64,
        folder: Option<&'a Path>,
        inputs: Vec<Option<Tensor>>,
    ) -> Self {
        let seen_inputs = inputs.iter().map(|input| Cell::new(input.is_none())).collect();
        let seen_attributes = vec![Cell::new(false); node.attribute.len()];
        Self { node, opset, folder, inputs, seen_inputs, seen_attributes }
    }

    pub fn finish(&self) -> Result<()> {
        if let Some(index) = self.seen_inputs.iter().position(|seen| !seen.get()) {
            bail!("its input {index} is not supported");
        }
        match self.node.attribute.iter().zip(&self.seen_attributes).find(|(_, seen)| !seen.get()) {
            Some((attribute, _)) => bail!("the attribute {:?} is not supported", attribute.name),
            None => Ok(()),
        }
    }

    pub fn operator(&self) -> &'a str {
        &self.node.op_type
    }

    pub fn optional(&self, index: usize) -> Option<&Tensor> {
        self.seen_inputs.get(index)?.set(true);
        self.inputs.get(index)?.as_ref()
    }

    pub fn input(&self, index: usize) -> Result<&Tensor> {
        self.optional(index).with_context(|| format!("its input {index} is missing"))
    }

    pub fn all_inputs(&self) -> Result<Vec<&Tensor>> {
        (0..self.inputs.len()).map(|index| self.input(index)).collect()
    }

    /// Constant integers, which are an attribute in old operator sets and an input in new ones.
    pub fn integers(&self, index: usize, name: &str) -> Result<Option<&[i64]>> {
        let Some(input) = self.optional(index) else { return self.ints(name) };
        input.exact().map(Some).with_context(|| format!("its {name} must be constant integers"))
    }

    pub fn required_integers(&self, index: usize, name: &str) -> Result<&[i64]> {
        self.integers(index, name)?.with_context(|| format!("it has no {name}"))
    }

    /// Accepts an attribute that has no effect on inference.
    pub fn ignore(&self, name: &str) {
        self.find(name);
    }

    pub fn int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, attribute_type::INT)?.map(|found| found.i.unwrap_or(0)))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }

    pub fn float(&self, name: &str) -> Result<Option<f32>> {
        Ok(self.attribute(name, attribute_type::FLOAT)?.map(|found| found.f.unwrap_or(0.0)))
    }

    pub fn ints(&self, name: &str) -> Result<Option<&'a [i64]>> {
        Ok(self.attribute(name, attribute_type::INTS)?.map(|found| &found.ints[..]))
    }

    pub fn floats(&self, name: &str) -> Result<Option<&'a [f32]>> {
        Ok(self.attribute(name, attribute_type::FLOATS)?.map(|found| &found.floats[..]))
    }

    pub fn strings(&self, name: &str) -> Result<Option<&'a [Vec<u8>]>> {
        Ok(self.attribute(name, attribute_type::STRINGS)?.map(|found| &found.strings[..]))
    }

    pub fn string(&self, name: &str) -> Result<Option<&'a Vec<u8>>> {
        Ok(self.attribute(name, attribute_type::STRING)?.map(|found| &found.s))
    }

    pub fn graph(&self, name: &str) -> Result<&'a proto::Graph> {
        let found =
            self.attribute(name, attribute_type::GRAPH)?.and_then(|found| found.g.as_deref());
        found.with_context(|| format!("it has no {name}"))
    }

    pub fn tensor(&self, name: &str) -> Result<Option<&'a proto::Tensor>> {
        Ok(self.attribute(name, attribute_type::TENSOR)?.and_then(|found| found.t.as_deref()))
    }

    /// The meaning of a text attribute. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.string(name)?.map(Vec::as_slice);
        let found = choices.iter().find(|(text, _)| given.is_none_or(|s| s == text.as_bytes()));
        found.map(|(_, meaning)| *meaning).with_context(|| {
            let given = String::from_utf8_lossy(given.unwrap_or_default());
            format!("{name} = {given:?} is not supported")
        })
    }

    fn attribute(&self, name: &str, kind: i32) -> Result<Option<&'a proto::Attribute>> {
        let found = self.find(name);
        ensure!(
            found.is_none_or(|a| a.r#type == kind),
            "the attribute {name:?} has the wrong type"
        );
        Ok(found)
    }

    fn find(&self, name: &str) -> Option<&'a proto::Attribute> {
        let mut attributes = self.node.attribute.iter().zip(&self.seen_attributes);
        let (attribute, seen) = attributes.find(|(attribute, _)| attribute.name == name)?;
        seen.set(true);
        Some(attribute)
    }
}
