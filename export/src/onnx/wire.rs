//! Decodes a file within a bound on memory.
//!
//! Two bytes of protobuf can decode to a structure of hundreds, so the fields are weighed first.

use anyhow::{Context, Result, bail, ensure};
use prost::Message;

use super::proto;
use crate::import::{MAX_FILE_SIZE, MAX_NESTING};

/// The most memory for the decoded structures, apart from the bytes that are only copied.
const MAX_DECODED_SIZE: usize = 1 << 28;
/// No structure in [`proto`] is larger.
const STRUCTURE_SIZE: usize = size_of::<proto::Tensor>();
/// A string takes its own fields, and the smallest allocation.
const STRING_SIZE: usize = 2 * size_of::<Vec<u8>>();

pub(super) fn decode(file: &[u8]) -> Result<proto::Model> {
    ensure!(file.len() <= MAX_FILE_SIZE, "the file is larger than {MAX_FILE_SIZE} bytes");
    let size = decoded_size(file, Field::Model, 0).context("not a valid ONNX file")?;
    ensure!(size <= MAX_DECODED_SIZE as u64, "the file has too many fields");
    proto::Model::decode(file).context("not a valid ONNX file")
}

/// What a length-delimited field holds.
#[derive(Clone, Copy)]
enum Field {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    ValueInfo,
    Type,
    TensorType,
    Shape,
    /// Packed integers, which take one byte at least and decode to eight at most.
    Integers,
    /// One of a list of strings. A tree has one for each node.
    String,
    /// Text, bytes, floats, a message without repeated fields, or something that is skipped.
    Other,
}

impl Field {
    fn child(self, tag: u64) -> Self {
        match (self, tag) {
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Graph, 1) => Self::Node,
            (Self::Graph | Self::Attribute, 5) => Self::Tensor,
            (Self::Graph, 11 | 12) => Self::ValueInfo,
            (Self::Node, 5) => Self::Attribute,
            (Self::ValueInfo, 2) => Self::Type,
            (Self::Type, 1) => Self::TensorType,
            (Self::TensorType, 2) => Self::Shape,
            (Self::Attribute, 8) | (Self::Tensor, 1 | 5 | 7 | 11) => Self::Integers,
            (Self::Attribute, 9) | (Self::Tensor, 6) => Self::String,
            _ => Self::Other,
        }
    }
}

/// `graphs` is how many graphs the field lies in.
fn decoded_size(mut bytes: &[u8], field: Field, graphs: usize) -> Result<u64> {
    let graphs = graphs + usize::from(matches!(field, Field::Graph));
    ensure!(graphs <= 1 + MAX_NESTING, "more than {MAX_NESTING} loops or branches are nested");
    match field {
        Field::Other | Field::String => return Ok(0),
        Field::Integers => return Ok(8 * bytes.iter().filter(|&&byte| byte < 0x80).count() as u64),
        _ => {}
    }
    let mut size = 0;
    while !bytes.is_empty() {
        let key = varint(&mut bytes)?;
        size += match key & 7 {
            0 => varint(&mut bytes).map(|_| 8)?,
            1 => take(&mut bytes, 8).map(|_| 0)?,
            5 => take(&mut bytes, 4).map(|_| 0)?,
            2 => {
                let length = varint(&mut bytes)?;
                let contents = take(&mut bytes, length)?;
                let child = field.child(key >> 3);
                let own = if matches!(child, Field::String) { STRING_SIZE } else { STRUCTURE_SIZE };
                own as u64 + decoded_size(contents, child, graphs)?
            }
            other => bail!("a field has the wire type {other}"),
        };
    }
    Ok(size)
}

fn take<'a>(bytes: &mut &'a [u8], length: u64) -> Result<&'a [u8]> {
    let taken = usize::try_from(length).ok().and_then(|length| bytes.split_off(..length));
    taken.context("it is cut short")
}

fn varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first().context("it is cut short")?;
        value |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            return Ok(value);
        }
    }
    bail!("an integer is longer than 64 bits")
}
