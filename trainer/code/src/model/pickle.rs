//! Reads the tensors of `torch.save`, in its zip format and in the older one.
//!
//! libtorch's own reader refuses a `state_dict`. This one knows just the opcodes that such a file
//! has, and calls nothing that a file names.

use std::collections::HashMap;
use std::io::{BufRead, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use tch::{Kind, Tensor};

/// The most values in a pickle.
const MAX_VALUES: usize = 1 << 22;

/// Values refer to each other by their index.
#[derive(Clone)]
enum Value {
    Integer(i64),
    Text(String),
    /// A tuple, a list, or a dictionary's keys and values in turn.
    Items(Vec<usize>),
    Other,
}

struct Pickle {
    values: Vec<Value>,
    root: usize,
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).context("it is cut short")
}

fn number(bytes: &mut &[u8], size: usize) -> Result<usize> {
    Ok(take(bytes, size)?.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
}

impl Pickle {
    fn parse(bytes: &mut &[u8]) -> Result<Self> {
        let (mut values, mut stack, mut marks) = (Vec::new(), Vec::<usize>::new(), Vec::new());
        let mut memo = HashMap::new();
        loop {
            ensure!(values.len() < MAX_VALUES, "it has over {MAX_VALUES} values");
            let opcode = take(bytes, 1)?[0];
            let operands = match opcode {
                b't' | b'e' | b'u' => marks.pop().and_then(|mark| stack.len().checked_sub(mark)),
                0x85..=0x87 => Some(usize::from(opcode - 0x84)),
                b'R' | b's' => Some(2),
                b'a' | b'b' => Some(1),
                _ => Some(0),
            };
            let from = operands.and_then(|count| stack.len().checked_sub(count));
            let operands = stack.split_off(from.context("its stack runs out")?);
            let top = stack.last().copied().context("its stack is empty");
            let mut size = |size| number(bytes, size);
            let value = match opcode {
                b'.' => return Ok(Self { values, root: top? }),
                b'K' => Value::Integer(size(1)? as i64),
                b'M' => Value::Integer(size(2)? as i64),
                b'J' => Value::Integer(i64::from(size(4)? as i32)),
                0x8a => size(1)
                    .and_then(|length| number(bytes, length))
                    .map(|it| Value::Integer(it as i64))?,
                b'X' | b'U' => {
                    let length = size(if opcode == b'X' { 4 } else { 1 })?;
                    Value::Text(String::from_utf8_lossy(take(bytes, length)?).into())
                }
                b'c' => {
                    bytes.skip_until(b'\n')?;
                    let mut name = String::new();
                    bytes.read_line(&mut name)?;
                    Value::Text(name.trim_end().into())
                }
                b'N' | 0x88 | 0x89 => Value::Other,
                b't' | b')' | b']' | b'}' | 0x85..=0x87 => Value::Items(operands),
                // A call stands for its arguments: none for a dictionary, a tensor's for a tensor.
                b'R' => match &values[operands[1]] {
                    Value::Items(items) if items.len() <= 8 => Value::Items(items.clone()),
                    _ => Value::Other,
                },
                _ => {
                    match opcode {
                        0x80 => drop(size(1)?),
                        b'(' => marks.push(stack.len()),
                        b'q' | b'r' => {
                            memo.extend([(size(if opcode == b'q' { 1 } else { 4 })?, top?)])
                        }
                        b'h' | b'j' => {
                            let key = size(if opcode == b'h' { 1 } else { 4 })?;
                            stack.push(*memo.get(&key).context("it refers to nothing")?);
                        }
                        b'a' | b'e' | b's' | b'u' => match &mut values[top?] {
                            Value::Items(items) => items.extend(operands),
                            _ => bail!("it adds to what is no collection"),
                        },
                        // A storage stands for its description, and no object's state matters.
                        b'Q' | b'b' => {}
                        _ => bail!("it is not a plain dictionary of tensors (opcode {opcode:#x})"),
                    }
                    continue;
                }
            };
            stack.push(values.len());
            values.push(value);
        }
    }

    fn items(&self, index: usize) -> &[usize] {
        if let Value::Items(items) = &self.values[index] { items } else { &[] }
    }

    fn text(&self, index: usize) -> Result<&str> {
        let Value::Text(text) = &self.values[index] else { bail!("a name is not text") };
        Ok(text)
    }

    fn integer(&self, index: usize) -> Result<i64> {
        let Value::Integer(value) = self.values[index] else { bail!("a size is not a number") };
        Ok(value)
    }

    fn views(&self) -> Result<Vec<View<'_>>> {
        let view = |&[name, tensor]: &[usize; 2]| {
            let name = self.text(name)?;
            let wrong = || format!("{name} is not a tensor");
            let &[storage, offset, shape, strides] =
                self.items(tensor).first_chunk().with_context(wrong)?;
            let &[_, kind, key] = self.items(storage).first_chunk().with_context(wrong)?;
            let kind = match self.text(kind)? {
                "FloatStorage" => Kind::Float,
                "HalfStorage" => Kind::Half,
                "BFloat16Storage" => Kind::BFloat16,
                "LongStorage" => Kind::Int64,
                other => bail!("{name} is in a {other}"),
            };
            let list =
                |index| self.items(index).iter().map(|&it| self.integer(it)).collect::<Result<_>>();
            let (key, offset) = (self.text(key)?, self.integer(offset)?);
            Ok(View { name, key, kind, offset, shape: list(shape)?, strides: list(strides)? })
        };
        self.items(self.root).as_chunks().0.iter().map(view).collect()
    }
}

/// Where a tensor lies in a storage.
struct View<'a> {
    name: &'a str,
    key: &'a str,
    kind: Kind,
    offset: i64,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

impl View<'_> {
    fn tensor(&self, storage: &[u8]) -> Result<(String, Tensor)> {
        let count = (storage.len() / self.kind.elt_size_in_bytes()) as i64;
        let all = Tensor::f_from_data_size(storage, &[count], self.kind)?;
        let own = all.f_as_strided(&self.shape, &self.strides, self.offset).ok();
        Ok((self.name.into(), own.with_context(|| format!("{} lies outside its data", self.name))?))
    }
}

pub fn tensors(mut bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    if bytes.starts_with(b"PK") {
        return zipped(bytes);
    }
    // A magic number, a version and a description of the machine come first.
    (0..3).try_for_each(|_| Pickle::parse(&mut bytes).map(drop))?;
    let (pickle, keys) = (Pickle::parse(&mut bytes)?, Pickle::parse(&mut bytes)?);
    let (views, mut tensors) = (pickle.views()?, Vec::new());
    for &key in keys.items(keys.root) {
        let key = keys.text(key)?;
        let own: Vec<_> = views.iter().filter(|view| view.key == key).collect();
        let size = own.first().context("a storage has no tensor")?.kind.elt_size_in_bytes();
        let length = number(&mut bytes, 8)?.saturating_mul(size);
        let storage = take(&mut bytes, length)?;
        own.iter().try_for_each(|view| view.tensor(storage).map(|it| tensors.push(it)))?;
    }
    Ok(tensors)
}

fn zipped(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let first = archive.by_index(0)?.name()?.into_owned();
    let folder = first.split('/').next().unwrap_or_default();
    let mut read = |name: &str| {
        let mut data = Vec::new();
        let entry = archive.by_name(&format!("{folder}/{name}"));
        entry
            .with_context(|| format!("it has no {name}"))?
            .take(bytes.len() as u64)
            .read_to_end(&mut data)?;
        anyhow::Ok(data)
    };
    let pickle = Pickle::parse(&mut &read("data.pkl")?[..])?;
    pickle.views()?.iter().map(|view| view.tensor(&read(&format!("data/{}", view.key))?)).collect()
}
