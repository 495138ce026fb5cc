//! Reads other tools' models. This module has what the readers of ONNX and TFLite share.
//!
//! Each node of a file is translated as it is met, into the few operations of a [`Graph`]. Shapes
//! are static, so whatever a converter computes from them is folded away.

mod activation;
pub(crate) mod arithmetic;
pub(crate) mod builder;
pub(crate) mod files;
pub(crate) mod image;
mod index;
mod layer;
mod patterns;
mod ports;
pub(crate) mod pruning;
mod quantiles;
pub(crate) mod quantized;
mod reduce;
pub(crate) mod shape;
pub(crate) mod tensor;

use std::path::Path;

use anyhow::{Context, Result};

use crate::{Graph, Precision, mlgo, onnx, tflite};
pub(crate) use builder::Builder;
pub(crate) use ports::{Dimensions, MAX_PORTS, OpenSize};
pub(crate) use reduce::Reduction;
pub(crate) use tensor::{Tensor, Type, common_type};

/// The most bytes in a model's file.
pub const MAX_FILE_SIZE: usize = 1 << 28;
/// The most iterations of a loop, and the most loops or branches inside one another.
pub(crate) const MAX_ITERATIONS: usize = 4096;
pub(crate) const MAX_NESTING: usize = 4;
/// The key of the metadata that lists a network's strings, as JSON.
pub const STRINGS: &str = "strings";

/// What to take from a file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The outputs, which may be any of the file's tensors. If there are none, the file's own.
    pub outputs: Vec<String>,
    /// Sizes that the file leaves open, by their names.
    pub dimensions: Vec<(String, usize)>,
}

/// A network from a file.
#[derive(Clone, Debug)]
pub struct Imported {
    /// The network.
    pub graph: Graph,
    /// The precision to use if none is asked for.
    pub precision: Precision,
    /// Where the network differs from the file, for the user.
    pub notes: Vec<String>,
}

/// Reads an ONNX file, a TFLite file, or the folder of an MLGO policy.
///
/// The file must be a regular one of at most [`MAX_FILE_SIZE`] bytes. External weights are looked
/// for in its folder.
pub fn read_path(path: &Path, options: &Options) -> Result<Imported> {
    let read = || {
        if let Some(folder) = mlgo::folder(path) {
            return mlgo::import(folder, options);
        }
        let file = files::model(path)?;
        if tflite::is_tflite(&file)
            || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("tflite"))
        {
            tflite::import(&file, options)
        } else {
            onnx::import(&file, Some(rlopt_support::files::folder_of(path)), options)
        }
    };
    read().with_context(|| format!("cannot import {}", path.display()))
}
