//! From a network to the runtime: a [`Graph`], its ONNX file, and its `.rlopt` file.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

mod arithmetic;
mod calibrate;
pub mod compare;
pub mod convert;
pub mod encoder;
mod evaluate;
mod feed;
pub mod fidelity;
pub mod graph;
pub mod import;
mod lower;
mod mix;
mod mlgo;
pub mod onnx;
mod optimize;
pub mod policy;
mod quantize;
pub mod rows;
mod session;
pub mod tflite;
#[cfg(feature = "tract")]
pub mod tract;

pub use arithmetic::{Arithmetic, Precision};
pub use feed::Feed;
pub use graph::Graph;
pub use lower::compile;
pub use session::Session;

/// One value for every element of every input, in the order of the inputs.
pub type Row = Vec<f32>;
