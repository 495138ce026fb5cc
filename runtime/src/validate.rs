//! Everything that is checked at load, so that the kernels need check nothing.
//!
//! The contract with the kernels: an operation touches only the [`Span`]s that [`spans`] lists for
//! it. Each is aligned and in bounds, and what an operation writes overlaps nothing else it uses.

use bytemuck::Pod;

use crate::format::{self, *};
use crate::{ElementType, Error, Tensor};

pub(crate) struct Tables<'a> {
    pub inputs: &'a [TensorRecord],
    pub outputs: &'a [TensorRecord],
    pub ops: &'a [Op],
    pub metadata: &'a [u8],
    pub scratch_size: usize,
}

pub(crate) fn file(file: &[u8]) -> Result<Tables<'_>, Error> {
    let header = header(file)?;
    let counts = [header.inputs, header.outputs, header.ops];
    if header.scratch_size as usize > MAX_SCRATCH_SIZE
        || counts.iter().any(|&count| count as usize > MAX_RECORDS)
    {
        return Err(Error::TooLarge);
    }
    tables(file, header).ok_or(Error::Malformed)
}

fn header(file: &[u8]) -> Result<&Header, Error> {
    if file.iter().zip(MAGIC).any(|(&found, expected)| found != expected) {
        return Err(Error::NotAModel);
    }
    let header = file.get(..size_of::<Header>()).ok_or(Error::Truncated)?;
    let header: &Header = bytemuck::try_from_bytes(header).map_err(|_| Error::Misaligned)?;
    if header.version != VERSION {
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
    // Operations could share one huge index table; this keeps loading linear in the file's size.
    let mut unread = file.len();
    for op in ops {
        operation(op, file, scratch_size, &mut unread)?;
    }
    Some(Tables { inputs, outputs, ops, metadata, scratch_size })
}

/// Memory that an operation uses. Sizes saturate, which puts them out of bounds.
#[derive(Clone, Copy, Default)]
struct Span {
    address: u32,
    size: u64,
    align: u32,
    written: bool,
}

impl Span {
    fn read(address: u32, elements: u64, element_size: usize) -> Self {
        let size = elements.saturating_mul(element_size as u64);
        Self { address, size, align: element_size as u32, written: false }
    }

    fn write(address: u32, elements: u64, element_size: usize) -> Self {
        Self { written: true, ..Self::read(address, elements, element_size) }
    }

    fn end(&self) -> u64 {
        u64::from(self.address).saturating_add(self.size)
    }

    fn is_valid(&self, file_size: usize, scratch_size: usize) -> bool {
        let in_bounds = if self.address & IN_FILE == 0 {
            self.end() <= scratch_size as u64
        } else {
            // The file is only aligned to 4.
            !self.written && self.align <= 4 && self.end() <= u64::from(IN_FILE) + file_size as u64
        };
        in_bounds && self.address.is_multiple_of(self.align)
    }

    fn overlaps(&self, other: &Self) -> bool {
        u64::from(self.address) < other.end() && u64::from(other.address) < self.end()
    }
}

fn operation(op: &Op, file: &[u8], scratch_size: usize, unread: &mut usize) -> Option<()> {
    let kind = Kind::from_code(op.kind)?;
    require(op.rows > 0 && op.cols > 0 && op.reserved == [0; 2])?;
    require(op.params.iter().all(|param| !param.is_nan()))?;
    let spans = spans(kind, op)?;
    for (i, span) in spans.iter().enumerate() {
        require(span.is_valid(file.len(), scratch_size))?;
        for other in spans.iter().take(i) {
            require(!((span.written || other.written) && span.overlaps(other)))?;
        }
    }

    // These steer memory accesses, so they must be constants, and are checked here.
    let table = || op.args[1].checked_sub(IN_FILE).map(|offset| offset as usize);
    match kind {
        Kind::Lookup => {
            let searches: &[Search] = array(file, table()?, op.cols as usize)?;
            *unread = unread.checked_sub(size_of_val(searches))?;
            searches.iter().try_for_each(|one| search(one, op, file))
        }
        Kind::Select => {
            let indices: &[u32] = array(file, table()?, op.cols as usize)?;
            *unread = unread.checked_sub(size_of_val(indices))?;
            require(indices.iter().all(|&index| index < op.depth))
        }
        _ => Some(()),
    }
}

/// A search counts the keys ≤ a value in one node a level. With NaN in every spare slot it cannot
/// count past the last key, whether or not the keys are sorted.
fn search(search: &Search, op: &Op, file: &[u8]) -> Option<()> {
    let keys = search.keys as usize;
    require(search.column < op.depth && keys <= MAX_KEYS)?;
    let mut offset = search.tree as usize;
    for stride in level_strides(keys) {
        let level: &[f32] = array(file, offset, level_size(keys, stride))?;
        require(level.get(keys / stride..)?.iter().all(|slot| slot.is_nan()))?;
        offset += size_of_val(level);
    }
    array::<u8>(file, search.table as usize, keys * op.variant as usize + MAX_ENTRY).map(|_| ())
}

/// What `op` reads and writes, or `None` if a field has no meaning.
fn spans(kind: Kind, op: &Op) -> Option<[Span; 6]> {
    let [rows, cols, depth] = [op.rows, op.cols, op.depth].map(u64::from);
    let [a, b, c, d, e] = op.args;
    let (all, tile) = (rows * cols, TILE as u64);
    let tiled = cols.next_multiple_of(tile);
    let floats = |address, elements| Span::read(address, elements, 4);
    let constant = |address, elements, size| {
        (address & IN_FILE != 0).then(|| Span::read(address, elements, size))
    };
    let out = |elements| Span::write(op.out, elements, 4);
    let none = floats(0, 0);
    let list = |used: &[Span]| Some(core::array::from_fn(|i| used.get(i).copied().unwrap_or(none)));

    let known_flags = match kind {
        Kind::DenseI8 => flags::ROW_SCALES | flags::REQUANTIZE,
        Kind::Quantize => flags::FIXED_SCALE,
        Kind::DenseF32 | Kind::DenseF16 => flags::SPARSE,
        Kind::Binary => 0b1111,
        _ => 0,
    };
    require(op.flags & !known_flags == 0 && depth > 0)?;

    match kind {
        Kind::Import => {
            let from =
                ElementType::from_code(op.variant).filter(|&from| from != ElementType::F32)?;
            require(rows == 1)?;
            list(&[out(tiled), Span::read(a, tiled, from.size())])
        }
        Kind::Export => {
            let size = ElementType::from_code(op.variant)?.size();
            list(&[Span::write(op.out, all, size), floats(a, all)])
        }
        Kind::Lookup => {
            require((1..=MAX_ENTRY as u32).contains(&op.variant))?;
            let size = all.checked_mul(op.variant.into())?.checked_add(MAX_ENTRY as u64)?;
            list(&[Span::write(op.out, size, 1), floats(a, rows * depth)])
        }
        Kind::Quantize => {
            require((1.0..=MAX_LEVEL).contains(&op.params[0]))?;
            let scales =
                if op.flags & flags::FIXED_SCALE == 0 { Span::write(c, rows, 4) } else { none };
            list(&[
                Span::write(op.out, all + tile, 2),
                floats(a, all + tile),
                constant(b, tiled, 4)?,
                scales,
            ])
        }
        Kind::DenseF32 | Kind::DenseF16 => {
            let size = if kind == Kind::DenseF32 { 4 } else { 2 };
            let weights = constant(b, depth.checked_mul(tiled)?, size)?;
            list(&[
                out(all + tile),
                floats(a, rows * depth + tile),
                weights,
                constant(c, tiled, 4)?,
            ])
        }
        Kind::DenseI8 => {
            let requantize = op.flags & flags::REQUANTIZE != 0;
            require(!requantize || op.params.iter().all(|param| param.abs() <= MAX_LEVEL))?;
            let quad = QUAD as u64;
            list(&[
                Span::write(op.out, all + tile, if requantize { 2 } else { 4 }),
                Span::read(a, rows * depth + quad, 2),
                constant(b, depth.next_multiple_of(quad).checked_mul(tiled)?, 1)?,
                constant(c, tiled, 4)?,
                constant(d, tiled, 4)?,
                if op.flags & flags::ROW_SCALES == 0 { none } else { floats(e, rows) },
            ])
        }
        Kind::Unary => {
            format::Unary::from_code(op.variant)?;
            list(&[out(all), floats(a, all)])
        }
        Kind::Binary => {
            format::Binary::from_code(op.variant)?;
            let elements = |operand| {
                let (rows, cols) = flags::operand_shape(op, operand);
                rows as u64 * cols as u64
            };
            list(&[out(all), floats(a, elements(0)), floats(b, elements(1))])
        }
        Kind::Where => list(&[out(all), floats(a, all), floats(b, all), floats(c, all)]),
        Kind::Row => {
            let reduces = RowFunction::from_code(op.variant)?.reduces();
            list(&[out(if reduces { rows } else { all }), floats(a, all)])
        }
        Kind::Copy => {
            require(depth >= cols)?;
            list(&[out((rows - 1) * depth + cols), floats(a, all)])
        }
        Kind::Select => list(&[out(cols), floats(a, depth)]),
        Kind::Gather => list(&[out(all), floats(a, depth * cols), floats(b, rows)]),
        Kind::MatMul => list(&[out(all), floats(a, rows * depth), floats(b, depth * cols)]),
    }
}
