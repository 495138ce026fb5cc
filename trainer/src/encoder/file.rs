//! A trained encoder, as a policy's run takes it.

use std::path::Path;

use anyhow::{Context, Result};
use rlopt_export::encoder::Shape;
use rlopt_learn::Layers;
use rlopt_support::archive::{self, Arrays};
use serde::{Deserialize, Serialize};

use crate::run::layers;

/// The ending of the file that holds it.
pub const EXTENSION: &str = "safetensors";
/// The index of the layer that has an embedding for each position of a token.
const POSITIONS_LAYER: usize = 2;

#[derive(Serialize, Deserialize)]
pub struct Encoder {
    #[serde(rename = "encoder")]
    pub shape: Shape,
    #[serde(skip)]
    pub layers: Layers,
}

impl Encoder {
    /// `path` may be any of the three files that pretraining writes.
    pub fn read(path: &Path) -> Result<Self> {
        let path = &path.with_extension(EXTENSION);
        let (Self { shape, .. }, arrays) = archive::read(path)?;
        let damaged = || format!("{} is damaged", path.display());
        let layers = layers::load("", &arrays).with_context(damaged)?;
        shape.graph(layers.clone()).with_context(damaged)?;
        Ok(Self { shape, layers })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let mut arrays = Arrays::new();
        layers::save("", &self.layers, &mut arrays);
        archive::write(path, self, &arrays)
    }

    /// The same encoder for no more than this many tokens.
    pub fn shortened(mut self, tokens: usize) -> Self {
        self.shape.tokens = self.shape.tokens.min(tokens);
        self.layers[POSITIONS_LAYER].weights.truncate(self.shape.tokens * self.shape.width);
        self
    }
}
