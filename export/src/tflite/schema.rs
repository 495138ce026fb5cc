//! The part of TFLite's schema that rlopt uses. The numbers of fields are those of `schema.fbs`.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use rlopt::format::{MAX_NAME_SIZE, MAX_RECORDS};

use super::flatbuffer::{Table, Tables};
use crate::import::tensor::check_rank;
use crate::import::{MAX_PORTS, Type};

/// The builtin operators, in the order of their codes.
const OPERATOR_NAMES: &str = include_str!("operator_names.txt");
/// Tables may share their vectors, so the size of the file does not bound these.
const MAX_TENSORS: usize = 4 * MAX_RECORDS;
const MAX_ARGUMENTS: usize = 1 << 22;
const MAX_SIGNATURES: usize = 64;

/// A subgraph of a file.
pub(super) struct Network<'a> {
    model: Table<'a>,
    tensors: Tables<'a>,
    buffers: Tables<'a>,
    pub operators: Vec<Operator<'a>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

/// One of the functions that a file offers.
#[derive(Default)]
pub(super) struct Signature {
    pub key: String,
    pub subgraph: usize,
    /// What it calls the tensors that are its inputs, and those that are its outputs.
    pub names: [HashMap<usize, String>; 2],
}

pub(super) struct Operator<'a> {
    /// As in the schema, or as a custom operator names itself.
    pub name: String,
    pub is_builtin: bool,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    /// Which fields these have depends on the operator.
    pub options: Table<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct StoredTensor<'a>(Table<'a>);

/// The scales, the zero points, and the axis that they lie along if there are several.
pub(super) type StoredQuantization = (Vec<f32>, Vec<i64>, i64);

fn text(bytes: &[u8]) -> String {
    // One byte too many is kept, so that a name that is too long is refused where it matters.
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME_SIZE + 1)]).into()
}

impl<'a> Network<'a> {
    /// The first subgraph.
    pub fn read(file: &'a [u8]) -> Result<Self> {
        let model = Table::root(file)?;
        let version: u32 = model.number(0)?;
        ensure!(version == 3, "version {version} of TFLite's schema is not supported");
        Self::subgraph(model, 0)
    }

    /// Another subgraph of the same file.
    pub fn sibling(&self, index: usize) -> Result<Self> {
        Self::subgraph(self.model, index)
    }

    fn subgraph(model: Table<'a>, index: usize) -> Result<Self> {
        let (codes, graph) = (model.tables(1)?, model.tables(2)?.get(index)?);
        let (tensors, stored) = (graph.tables(0)?, graph.tables(3)?);
        ensure!(tensors.count <= MAX_TENSORS, "it has more than {MAX_TENSORS} tensors");
        ensure!(stored.count <= MAX_RECORDS, "it has more than {MAX_RECORDS} operators");

        let mut room = MAX_ARGUMENTS;
        let mut optional = |table: &Table, field| -> Result<Vec<Option<usize>>> {
            let indices = table.numbers::<i32>(field)?;
            room = room.checked_sub(indices.len()).with_context(|| {
                format!("its operators have more than {MAX_ARGUMENTS} inputs and outputs")
            })?;
            let checked = |index: i32| match usize::try_from(index) {
                Ok(index) if index >= tensors.count => bail!("it has no tensor {index}"),
                index => Ok(index.ok()),
            };
            indices.map(checked).collect()
        };
        let required = |indices: Vec<Option<usize>>| {
            indices.into_iter().collect::<Option<Vec<_>>>().context("a tensor has a negative index")
        };
        let (inputs, outputs) = (required(optional(&graph, 1)?)?, required(optional(&graph, 2)?)?);
        ensure!(
            inputs.len().max(outputs.len()) <= MAX_PORTS,
            "the network has more than {MAX_PORTS} inputs or outputs"
        );

        let (names, mut operators) =
            (Vec::from_iter(OPERATOR_NAMES.split_whitespace()), Vec::new());
        for operator in stored.iter() {
            let operator = operator?;
            let code = codes.get(operator.number::<u32>(0)? as usize)?;
            // The first field had too few bits, so newer files have the code in another one.
            let number = code.number::<i32>(3)?.max(code.number::<i8>(0)?.into());
            let builtin = usize::try_from(number).ok().and_then(|number| names.get(number));
            operators.push(Operator {
                name: match builtin {
                    Some(&"CUSTOM") => text(code.bytes(1)?),
                    Some(&name) => name.into(),
                    None => format!("the code {number}"),
                },
                is_builtin: builtin.is_some_and(|&name| name != "CUSTOM"),
                inputs: optional(&operator, 1)?,
                outputs: required(optional(&operator, 2)?)?,
                options: operator.table(4)?,
            });
        }

        Ok(Self { model, tensors, buffers: model.tables(4)?, operators, inputs, outputs })
    }

    /// Those of the whole file.
    pub fn signatures(&self) -> Result<Vec<Signature>> {
        let mut signatures = Vec::new();
        for table in self.model.tables(7)?.iter().take(MAX_SIGNATURES) {
            let (table, mut names) = (table?, [HashMap::new(), HashMap::new()]);
            for (field, names) in names.iter_mut().enumerate() {
                for port in table.tables(field)?.iter().take(MAX_PORTS) {
                    let port = port?;
                    names.insert(port.number::<u32>(1)? as usize, text(port.bytes(0)?));
                }
            }
            signatures.push(Signature {
                key: text(table.bytes(2)?),
                subgraph: table.number::<u32>(4)? as usize,
                names,
            });
        }
        Ok(signatures)
    }

    pub fn tensor(&self, index: usize) -> Result<StoredTensor<'a>> {
        self.tensors.get(index).map(StoredTensor)
    }

    /// The name of a tensor, or its index if it has none.
    pub fn name(&self, index: usize) -> String {
        let name = self.tensors.get(index).and_then(|tensor| tensor.bytes(3)).unwrap_or_default();
        if name.is_empty() { index.to_string() } else { text(name) }
    }

    /// The bytes of a constant. Any other tensor has none.
    pub fn data(&self, tensor: StoredTensor) -> Result<&'a [u8]> {
        ensure!(!tensor.0.has(6), "sparse tensors are not supported");
        let buffer = self.buffers.get(tensor.0.number::<u32>(2)? as usize)?;
        ensure!(
            buffer.number::<u64>(1)? <= 1,
            "weights that follow the file's tables are not supported"
        );
        buffer.bytes(0)
    }
}

impl StoredTensor<'_> {
    pub fn ty(self) -> Result<Type> {
        Ok(match self.0.number::<i8>(1)? {
            0 => Type::F32,
            1 => Type::F16,
            2 => Type::I32,
            3 => Type::U8,
            4 => Type::I64,
            5 => bail!("strings are not supported"),
            6 => Type::Bool,
            7 => Type::I16,
            9 => Type::I8,
            10 => Type::F64,
            12 => Type::U64,
            15 => Type::U32,
            16 => Type::U16,
            18 => Type::Bf16,
            other => bail!("the element type {other} is not supported"),
        })
    }

    pub fn shape(self) -> Result<Vec<i64>> {
        self.sizes(0)
    }

    /// The shape with −1 for each size that is open, or nothing if none is.
    pub fn open_shape(self) -> Result<Vec<i64>> {
        self.sizes(7)
    }

    fn sizes(self, field: usize) -> Result<Vec<i64>> {
        let sizes = self.0.numbers::<i32>(field)?;
        check_rank(sizes.len())?;
        Ok(sizes.map(i64::from).collect())
    }

    /// Whether it keeps its value from one run to the next.
    pub fn is_variable(self) -> Result<bool> {
        self.0.flag(5)
    }

    pub fn quantization(self) -> Result<Option<StoredQuantization>> {
        let table = self.0.table(4)?;
        ensure!(!table.has(5), "its kind of quantization is not supported");
        let (scales, zero_points) = (table.numbers(2)?, table.numbers(3)?);
        let axis = table.number::<i32>(6)?.into();
        Ok((scales.len() > 0 && !self.ty()?.is_float())
            .then(|| (scales.collect(), zero_points.collect(), axis)))
    }
}
