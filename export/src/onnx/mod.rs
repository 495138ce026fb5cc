//! ONNX files.

mod proto;
mod read;
mod wire;
mod write;

pub use read::{import, read};
pub use write::write;

/// The `producer_name` of the files that [`write`] makes.
const PRODUCER: &str = "rlopt";

/// Whether [`write`] made this file.
pub fn is_ours(file: &[u8]) -> bool {
    wire::decode(file).is_ok_and(|model| model.producer_name == PRODUCER)
}
