//! Lays out a `.rlopt` file and its scratch memory.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use rlopt::format::{self, Header, IN_FILE, Kind, Op, TensorRecord};
use rlopt::{AlignedBytes, ElementType};

const CACHE_LINE: usize = 64;
/// Room after every buffer, for kernels that move whole vectors.
const SPARE: usize = format::TILE * size_of::<f64>();
/// Scratch memory up to this size stays in the fastest cache as it is.
const SMALL_SCRATCH: usize = 16 << 10;

/// A file being written. Constants follow the room that is kept for the tables.
pub(super) struct File {
    bytes: Vec<u8>,
    weights: HashMap<Vec<u8>, u32>,
    scratch_size: usize,
    buffers: Vec<Range<u32>>,
    inputs: Vec<TensorRecord>,
    outputs: Vec<TensorRecord>,
    pub ops: Vec<Op>,
}

impl File {
    /// A file with room for this many tensors and operations.
    pub fn new(tensors: usize, ops: usize) -> Self {
        let tables =
            size_of::<Header>() + tensors * size_of::<TensorRecord>() + ops * size_of::<Op>();
        Self {
            bytes: vec![0; tables],
            weights: HashMap::new(),
            scratch_size: 0,
            buffers: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            ops: Vec::new(),
        }
    }

    /// The address of new scratch memory.
    pub fn buffer(&mut self, size: usize) -> Result<u32> {
        let address = self.scratch_size;
        self.scratch_size = (address + size + SPARE).next_multiple_of(CACHE_LINE);
        ensure!(self.scratch_size < IN_FILE as usize, rlopt::Error::TooLarge);
        self.buffers.push(address as u32..self.scratch_size as u32);
        Ok(address as u32)
    }

    pub fn push(&mut self, op: Op) -> Result<()> {
        ensure!(self.ops.len() < format::MAX_RECORDS, rlopt::Error::TooLarge);
        self.ops.push(op);
        Ok(())
    }

    /// Appends values, and returns their offset in the file.
    pub fn append<T: Pod>(&mut self, values: &[T], alignment: usize) -> Result<u32> {
        let offset = self.bytes.len().next_multiple_of(alignment);
        ensure!(offset + size_of_val(values) <= format::MAX_FILE_SIZE, rlopt::Error::TooLarge);
        self.bytes.resize(offset, 0);
        self.bytes.extend_from_slice(bytemuck::cast_slice(values));
        Ok(offset as u32)
    }

    /// Appends values on a cache line, and returns their address.
    pub fn constant<T: Pod>(&mut self, values: &[T]) -> Result<u32> {
        Ok(self.append(values, CACHE_LINE)? | IN_FILE)
    }

    /// The same for weights, which are stored once however many steps of a loop use them.
    pub fn weights<T: Pod>(&mut self, values: &[T]) -> Result<u32> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        if let Some(&address) = self.weights.get(bytes) {
            return Ok(address);
        }
        let address = self.constant(values)?;
        self.weights.insert(bytes.to_vec(), address);
        Ok(address)
    }

    /// Appends a few records, and returns their address.
    pub fn table<T: Pod>(&mut self, records: &[T]) -> Result<u32> {
        Ok(self.append(records, align_of::<u32>())? | IN_FILE)
    }

    pub fn input(
        &mut self,
        name: &str,
        element_type: ElementType,
        shape: &[usize],
        offset: u32,
    ) -> Result<()> {
        self.record(name, element_type, shape, offset).map(|record| self.inputs.push(record))
    }

    pub fn output(
        &mut self,
        name: &str,
        element_type: ElementType,
        shape: &[usize],
        offset: u32,
    ) -> Result<()> {
        self.record(name, element_type, shape, offset).map(|record| self.outputs.push(record))
    }

    fn record(
        &mut self,
        name: &str,
        element_type: ElementType,
        shape: &[usize],
        offset: u32,
    ) -> Result<TensorRecord> {
        Ok(TensorRecord {
            name: self.append(&[name.as_bytes(), &[0]].concat(), 1)?,
            name_size: name.len() as u32,
            element_type: element_type as u32,
            offset,
            elements: shape.iter().product::<usize>() as u32,
            rank: shape.len() as u32,
            shape: std::array::from_fn(|axis| shape.get(axis).map_or(0, |&size| size as u32)),
        })
    }

    /// A perceptron reads integers itself, and may be all that uses them. No output is the result
    /// of an `Import`, so only other operations can need one.
    pub fn drop_unused_imports(&mut self) {
        let args: Vec<u32> = self.ops.iter().flat_map(|op| op.args).collect();
        self.ops.retain(|op| {
            let is_read = |arg: &u32| (op.out..op.out + 4 * op.cols).contains(arg);
            // An import of a new type stays, because the operations give the file its version.
            op.kind != Kind::Import as u32 || op.version() > 1 || args.iter().any(is_read)
        });
    }

    /// Shrinks a large scratch memory. No operation may be added afterwards.
    pub fn share_memory(&mut self) {
        if self.scratch_size > SMALL_SCRATCH {
            let Self { buffers, inputs, outputs, ops, .. } = self;
            self.scratch_size = super::reuse::share_memory(buffers, inputs, outputs, ops) as usize;
        }
    }

    pub fn finish(mut self, metadata: &BTreeMap<String, String>) -> Result<AlignedBytes> {
        ensure!(self.scratch_size <= format::MAX_SCRATCH_SIZE, rlopt::Error::TooLarge);
        let strings = metadata.iter().flat_map(|(key, value)| [key, value]);
        let text: String = strings.map(|string| string.replace('\0', "\u{fffd}") + "\0").collect();
        let metadata = self.append(text.as_bytes(), 1)?;
        let mut header = Header {
            magic: format::MAGIC,
            version: format::version(&self.ops),
            file_size: self.bytes.len() as u32,
            scratch_size: self.scratch_size as u32,
            inputs: self.inputs.len() as u32,
            outputs: self.outputs.len() as u32,
            ops: self.ops.len() as u32,
            metadata,
            metadata_size: text.len() as u32,
            ..Header::zeroed()
        };
        let tables: [&[u8]; 4] = [
            bytemuck::bytes_of(&header),
            bytemuck::cast_slice(&self.inputs),
            bytemuck::cast_slice(&self.outputs),
            bytemuck::cast_slice(&self.ops),
        ];
        let tables = tables.concat();
        self.bytes[..tables.len()].copy_from_slice(&tables);
        header.checksum = format::checksum(&self.bytes);
        self.bytes[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
        Ok(AlignedBytes::from(&self.bytes[..]))
    }
}
