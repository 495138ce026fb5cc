//! Everything that is checked at load, so that the kernels need check nothing.
//!
//! The contract with the kernels: an operation touches only the spans that its [`Check`] lists. Each
//! span is aligned and in bounds, and what an operation writes overlaps nothing else it uses.

pub(crate) mod basic;
pub(crate) mod layers;
mod spans;
mod tables;
pub(crate) mod trees;

use bytemuck::Pod;

use crate::format::*;
use crate::kernels::catalog::{self, Kernels};
use crate::{Error, Tensor};
use spans::Spans;
use tables::Reader;

/// Checks the fields of an operation and the tables that it refers to, and lists all that it reads
/// and writes. A program links only the checks of its kernels.
pub(crate) type Check = fn(&Op, &mut Spans, &mut Reader) -> Option<()>;

pub(crate) struct Tables<'a> {
    pub inputs: &'a [TensorRecord],
    pub outputs: &'a [TensorRecord],
    pub ops: &'a [Op],
    pub metadata: &'a [u8],
    pub scratch_size: usize,
}

pub(crate) fn file<'a>(file: &'a [u8], linked: &[&Kernels]) -> Result<Tables<'a>, Error> {
    let header = header(file)?;
    let counts = [header.inputs, header.outputs, header.ops];
    if header.scratch_size as usize > MAX_SCRATCH_SIZE
        || counts.iter().any(|&count| count as usize > MAX_RECORDS)
    {
        return Err(Error::TooLarge);
    }
    let tables = tables(file, header).ok_or(Error::Malformed)?;
    let (mut reader, mut version) = (Reader::new(file), 1);
    for op in tables.ops {
        Kind::from_code(op.kind).ok_or(Error::Malformed)?;
        let check = catalog::find(linked, op).ok_or(Error::MissingKernels)?.check;
        operation(op, header, check, &mut reader).ok_or(Error::Malformed)?;
        version = op.version().max(version);
    }
    if header.version == version { Ok(tables) } else { Err(Error::Malformed) }
}

fn operation(op: &Op, header: &Header, check: Check, reader: &mut Reader) -> Option<()> {
    require(op.rows > 0 && op.cols > 0 && op.depth > 0)?;
    require(op.reserved == 0 && (op.pitch == 0 || op.kind == Kind::Perceptron as u32))?;
    require(op.params.iter().all(|param| !param.is_nan()))?;
    let mut spans = Spans::new(header);
    check(op, &mut spans, reader)?;
    require(spans.are_valid())
}

fn header(file: &[u8]) -> Result<&Header, Error> {
    if file.iter().zip(MAGIC).any(|(&found, expected)| found != expected) {
        return Err(Error::NotAModel);
    }
    let header = file.get(..size_of::<Header>()).ok_or(Error::Truncated)?;
    let header: &Header = bytemuck::try_from_bytes(header).map_err(|_| Error::Misaligned)?;
    if !(1..=VERSION).contains(&header.version) {
        Err(Error::UnsupportedVersion)
    } else if file.len() < header.file_size as usize {
        Err(Error::Truncated)
    } else if file.len() > header.file_size as usize {
        Err(Error::TrailingBytes)
    } else if file.len() > MAX_FILE_SIZE {
        Err(Error::TooLarge)
    } else if checksum(file) != header.checksum {
        Err(Error::Checksum)
    } else {
        Ok(header)
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn array<T: Pod>(file: &[u8], offset: usize, count: usize) -> Option<&[T]> {
    let bytes = file.get(offset..)?.get(..count.checked_mul(size_of::<T>())?)?;
    bytemuck::try_cast_slice(bytes).ok()
}

fn tables<'a>(file: &'a [u8], header: &Header) -> Option<Tables<'a>> {
    require(header.reserved == [0; 5])?;
    let scratch_size = header.scratch_size as usize;
    let count = (header.inputs + header.outputs) as usize;
    let tensors: &[TensorRecord] = array(file, size_of::<Header>(), count)?;
    for record in tensors {
        require(record.name_size as usize <= MAX_NAME_SIZE)?;
        Tensor::decode(record, file, scratch_size)?;
    }
    let (inputs, outputs) = tensors.split_at_checked(header.inputs as usize)?;

    let metadata: &[u8] = array(file, header.metadata as usize, header.metadata_size as usize)?;
    core::str::from_utf8(metadata).ok()?;
    let strings = metadata.iter().filter(|&&byte| byte == 0).count();
    require(strings.is_multiple_of(2) && metadata.last().is_none_or(|&byte| byte == 0))?;

    let ops = array(file, size_of::<Header>() + size_of_val(tensors), header.ops as usize)?;
    Some(Tables { inputs, outputs, ops, metadata, scratch_size })
}
