//! LLVM's framing of tensors, which its training logs and its interactive channel share.
//!
//! A JSON line lists the tensors. Each later JSON line names a context, or announces an
//! observation or an outcome, whose raw bytes and a newline follow.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

/// The longest JSON line, and the largest observation.
const MAX_BYTES: usize = 16 << 20;

/// A tensor's name, type and shape.
#[derive(Clone, Debug, Deserialize)]
pub struct Spec {
    /// Its name.
    pub name: String,
    r#type: Type,
    shape: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Type {
    #[serde(rename = "float")]
    F32,
    #[serde(rename = "double")]
    F64,
    #[serde(rename = "int8_t", alias = "uint8_t")]
    I8,
    #[serde(rename = "int16_t", alias = "uint16_t")]
    I16,
    #[serde(rename = "int32_t", alias = "uint32_t")]
    I32,
    #[serde(rename = "int64_t", alias = "uint64_t")]
    I64,
}

impl Spec {
    /// Whether it is a single 64-bit integer, as every feature of the inliner is.
    pub fn is_int64(&self) -> bool {
        self.r#type == Type::I64 && self.bytes() == 8
    }

    fn bytes(&self) -> usize {
        let element = match self.r#type {
            Type::I8 => 1,
            Type::I16 => 2,
            Type::F32 | Type::I32 => 4,
            Type::F64 | Type::I64 => 8,
        };
        self.shape.iter().fold(element, |bytes: usize, &size| bytes.saturating_mul(size))
    }
}

/// The first line of a log.
#[derive(Clone, Debug, Deserialize)]
pub struct Header {
    /// The tensors of each observation.
    pub features: Vec<Spec>,
    score: Option<Spec>,
}

impl Header {
    /// The name and column of each feature that is a single 64-bit integer.
    pub fn integers(&self) -> impl Iterator<Item = (&str, Column)> {
        let placed = self.features.iter().scan(0, |end, spec| {
            *end += spec.bytes();
            Some((spec, Column(*end - spec.bytes())))
        });
        placed.filter(|(spec, _)| spec.is_int64()).map(|(spec, place)| (&spec.name[..], place))
    }

    /// The column of the integer with this name.
    pub fn column(&self, name: &str) -> Option<Column> {
        self.integers().find(|found| found.0 == name).map(|found| found.1)
    }
}

/// Where an integer lies in an observation.
#[derive(Clone, Copy, Debug)]
pub struct Column(usize);

impl Column {
    /// Its value in one of the observations that follow its header.
    pub fn get(self, observation: &[u8]) -> i64 {
        observation[self.0..].first_chunk().map_or(0, |&bytes| i64::from_le_bytes(bytes))
    }
}

/// What comes next in a log. Outcomes are passed over.
pub enum Record<'a> {
    /// A header. The channel has one for each module.
    Header(Header),
    /// The name of what the next observations are about.
    Context(String),
    /// The tensors of one decision.
    Observation(&'a [u8]),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Observation {
        #[serde(rename = "observation")]
        _index: u64,
    },
    Outcome {
        #[serde(rename = "outcome")]
        _index: u64,
    },
    Context {
        context: String,
    },
    Header(Header),
}

/// Reads a log record by record. It never waits for bytes past the record, which on the channel
/// would not come before the answer.
pub struct Reader<R> {
    input: R,
    /// The bytes of an observation and of an outcome, once a header has told them.
    sizes: Option<(usize, usize)>,
    buffer: Vec<u8>,
}

impl<R: BufRead> Reader<R> {
    /// A reader at the start of a log.
    pub fn new(input: R) -> Self {
        Self { input, sizes: None, buffer: Vec::new() }
    }

    /// The next record, or none at the end.
    pub fn record(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            self.buffer.clear();
            if (&mut self.input).take(MAX_BYTES as u64).read_until(b'\n', &mut self.buffer)? == 0 {
                return Ok(None);
            }
            let line = serde_json::from_slice(&self.buffer).ok();
            match (line.context("a line is not a record of LLVM's log")?, self.sizes) {
                (Line::Header(header), _) => {
                    let sizes = header.features.iter().map(Spec::bytes);
                    let observation = sizes.fold(0, usize::saturating_add);
                    let outcome = header.score.as_ref().map_or(0, Spec::bytes);
                    ensure!(observation.max(outcome) <= MAX_BYTES, "its tensors pass 16 MiB");
                    self.sizes = Some((observation, outcome));
                    return Ok(Some(Record::Header(header)));
                }
                (_, None) => bail!("it does not start with a header"),
                (Line::Context { context }, _) => return Ok(Some(Record::Context(context))),
                (Line::Outcome { .. }, Some((_, size))) => self.read_tensors(size)?,
                (Line::Observation { .. }, Some((size, _))) => {
                    self.read_tensors(size)?;
                    return Ok(Some(Record::Observation(&self.buffer)));
                }
            }
        }
    }

    /// Reads this many raw bytes, and the newline after them, into the buffer.
    fn read_tensors(&mut self, size: usize) -> Result<()> {
        self.buffer.resize(size + 1, 0);
        self.input.read_exact(&mut self.buffer).ok().context("it is cut short")?;
        ensure!(self.buffer.pop() == Some(b'\n'), "a record does not have the header's size");
        Ok(())
    }
}
