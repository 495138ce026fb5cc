//! The encoder of live ranges: a small transformer over a range's instructions, whose output an
//! allocation policy can take as further features.

mod dataset;
mod file;
mod pretrain;

pub(crate) use file::Encoder;
pub use pretrain::{Report, Request, Table, pretrain};
