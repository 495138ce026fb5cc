//! A network's inputs and outputs.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use rlopt::ElementType;

use super::{Builder, Imported, STRINGS, Tensor, Type};
use crate::Precision;

/// The most inputs, and the most outputs.
pub(crate) const MAX_PORTS: usize = 4096;
/// The name of every input's first axis, if its size is open.
const BATCH: &str = "batch";

/// An axis of an input whose size the file leaves open.
pub(crate) struct OpenSize<'a> {
    pub input: &'a str,
    pub axis: usize,
    /// What the file calls it, or an empty string.
    pub name: &'a str,
    /// The size if none is asked for.
    pub default: Option<usize>,
}

/// The sizes that the user gave.
pub(crate) struct Dimensions<'a> {
    given: &'a [(String, usize)],
    /// The names of the open sizes so far.
    known: BTreeSet<String>,
}

impl<'a> Dimensions<'a> {
    pub fn new(given: &'a [(String, usize)]) -> Self {
        Self { given, known: BTreeSet::new() }
    }

    pub fn size(&mut self, OpenSize { input, axis, name, default }: OpenSize) -> Result<usize> {
        let own = format!("{input}:{axis}");
        let names = [&*own, name, if axis == 0 { BATCH } else { "" }];
        self.known
            .extend(names.iter().filter(|name| !name.is_empty()).map(|name| name.to_string()));
        let given = names.iter().find_map(|name| self.given.iter().find(|given| given.0 == *name));
        given.map(|given| given.1).or(default).with_context(|| match name {
            "" => format!(
                "axis {axis} has no size; give it one with --dim {}=SIZE",
                own.escape_debug()
            ),
            _ => format!(
                "axis {axis} has the symbolic size {name:?}; give it one with --dim {}=SIZE",
                name.escape_debug()
            ),
        })
    }

    /// Refuses a name that no input has.
    pub fn finish(self) -> Result<()> {
        for (index, (name, _)) in self.given.iter().enumerate() {
            ensure!(
                self.given[..index].iter().all(|given| given.0 != *name),
                "--dim {name:?} is given twice"
            );
            ensure!(!self.known.is_empty(), "--dim {name:?}: the file leaves no size open");
            ensure!(
                self.known.contains(name),
                "--dim {name:?}: the open sizes are {:?}",
                Vec::from_iter(self.known.iter().take(20))
            );
        }
        Ok(())
    }
}

impl Builder {
    pub fn input(&mut self, name: &str, ty: Type, shape: &[usize]) -> Result<Tensor> {
        let index = self.graph.inputs().len();
        ensure!(index < MAX_PORTS, "the network has more than {MAX_PORTS} inputs");
        let mut value = self.graph.input(name, ty.of_port()?, shape)?;
        if ty == Type::Bool {
            // The caller may write any byte, and the logical operators rely on 0 and 1.
            value = self.clip(value, 0.0, 1.0)?;
        }
        let is_wide = matches!(ty, Type::I32 | Type::I64 | Type::F64 | Type::String);
        Ok(Tensor { input: is_wide.then_some(index), ..self.tensor(ty, value)? })
    }

    pub fn output(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        ensure!(
            self.graph.outputs().len() < MAX_PORTS,
            "the network has more than {MAX_PORTS} outputs"
        );
        self.spend(tensor.elements())?;
        let value = if tensor.ty == Type::String {
            ensure!(tensor.input.is_none(), "a string cannot pass from an input to an output");
            self.value_to_move(tensor)?
        } else {
            self.value(tensor)?
        };
        self.graph.output(name, tensor.ty.of_port()?, value)
    }

    /// A network that came quantized keeps its other layers in `f32`, whatever `precision` is.
    pub fn finish(mut self, precision: Precision) -> Imported {
        for (first, other) in self.joined_inputs.iter().rev() {
            if self.rounded_inputs.contains(first) {
                self.rounded_inputs.insert(*other);
            }
        }
        let (mut graph, mut notes) = (self.graph, Vec::new());
        let roundings = [
            (false, "integers beyond ±16777216 are rounded"),
            (true, "doubles are rounded to 7 digits"),
        ];
        for (is_double, rounding) in roundings {
            let rounded = self.rounded_inputs.iter().map(|&index| &graph.inputs()[index]);
            let names: Vec<_> = rounded
                .filter(|it| (it.element_type == ElementType::F64) == is_double)
                .map(|it| &it.name)
                .collect();
            if let Some(first) = names.first() {
                let others = if names.len() > 1 {
                    format!(" and {} more", names.len() - 1)
                } else {
                    String::new()
                };
                notes.push(format!("warning: the model computes in f32, so {rounding} in the input {first:?}{others}"));
            }
        }
        if !self.strings.is_empty() {
            let mut strings = Vec::from_iter(self.strings);
            strings.sort_by_key(|(_, index)| *index);
            let list: serde_json::Value = strings.into_iter().map(|(text, _)| text).collect();
            graph.metadata.insert(STRINGS.into(), list.to_string());
            notes.push(format!("note: a string is an i64, its index in the metadata {STRINGS:?}; `rlopt inspect` lists them"));
        }
        Imported {
            precision: if graph.is_quantized() { Precision::F32 } else { precision },
            graph,
            notes,
        }
    }
}
