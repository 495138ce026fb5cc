//! What passes through the pipes: MessagePack, each message after its length.
//!
//! `python/rlopt_dask/wire.py` is the other end. Both ends are of one release.

use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use rlopt_support::files::MAX_FILE_SIZE;

use crate::executor::Process;

/// The largest message, which holds one file or a task's outputs.
const MAX_MESSAGE: u64 = 2 * MAX_FILE_SIZE;

/// A file's BLAKE3 hash, in hexadecimal.
pub type Hash = String;

pub fn hash(bytes: &[u8]) -> Hash {
    blake3::hash(bytes).to_hex().to_string()
}

/// Raised whenever a message changes, so that a worker of another build is refused.
const PROTOCOL: u32 = 3;

/// What a worker must share with the trainer, in words. `clang` is empty if it needs none.
pub fn identity(clang: &str) -> String {
    let rlopt = format!("rlopt {} (protocol {PROTOCOL})", env!("CARGO_PKG_VERSION"));
    if clang.is_empty() { rlopt } else { format!("{rlopt} with clang {clang}") }
}

/// From the trainer towards a worker.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Request {
    /// An encoded [`Task`].
    Run { id: u64, task: ByteBuf },
    /// A compressed file; or none, if no task needs it any longer.
    File { worker: String, hash: Hash, data: Option<ByteBuf> },
}

/// From a worker, or the bridge, towards the trainer.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Reply {
    /// A worker's first message.
    Ready { identity: String },
    /// The threads of all admitted workers.
    Slots { count: usize },
    /// Something that the user should know.
    Note { text: String },
    /// A worker lacks a file. The bridge adds its address.
    Want { worker: String, hash: Hash },
    /// An encoded [`Outcome`].
    Done { id: u64, outcome: ByteBuf },
    /// With an id, a worker has failed at that task. Without one, the cluster is of no more use.
    Broken { id: Option<u64>, cause: String },
}

/// A process in an empty folder, which reads `in.0`, `in.1` and so on.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub process: Process,
    pub inputs: Vec<Input>,
}

#[derive(Serialize, Deserialize)]
pub enum Input {
    /// A file that is too small to be worth asking for.
    Inline(ByteBuf),
    /// A file that the worker has, or must ask for.
    Cached(Hash),
}

pub fn input_name(index: usize) -> String {
    format!("in.{index}")
}

/// The process's time and each output file, compressed; or else how it failed.
pub type Outcome = Result<(Duration, Vec<Option<ByteBuf>>), String>;

pub fn encode(value: &impl Serialize) -> Result<ByteBuf> {
    Ok(rmp_serde::to_vec_named(value)?.into())
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(rmp_serde::from_slice(bytes)?)
}

pub fn compress(bytes: &[u8]) -> ByteBuf {
    lz4_flex::compress_prepend_size(bytes).into()
}

pub fn decompress(bytes: &[u8]) -> Result<Vec<u8>> {
    let (size, rest) = lz4_flex::block::uncompressed_size(bytes)?;
    ensure!(size as u64 <= MAX_FILE_SIZE, "a file is larger than the limit of 1 GiB");
    Ok(lz4_flex::decompress(rest, size)?)
}

pub fn send(pipe: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let bytes = encode(message)?;
    ensure!(bytes.len() as u64 <= MAX_MESSAGE, "a message is larger than the limit of 2 GiB");
    pipe.write_all(&[&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat())?;
    Ok(pipe.flush()?)
}

/// The next message, or none once the pipe has closed.
pub fn receive<T: DeserializeOwned>(pipe: &mut impl Read) -> Result<Option<T>> {
    let mut length = [0; 4];
    match pipe.read_exact(&mut length) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        other => other?,
    }
    let (length, mut bytes) = (u64::from(u32::from_le_bytes(length)), Vec::new());
    ensure!(length <= MAX_MESSAGE, "a message is larger than the limit of 2 GiB");
    pipe.take(length).read_to_end(&mut bytes)?;
    decode(&bytes).map(Some)
}
