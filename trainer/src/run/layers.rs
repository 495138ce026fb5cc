//! A network's exported layers as the arrays of an archive.

use anyhow::Result;
use rlopt_export::graph::Dense;
use rlopt_learn::Layers;
use rlopt_support::archive::{Arrays, array};

/// Adds the layers as `PREFIXweights.N` and `PREFIXbias.N`.
pub fn save(prefix: &str, layers: &Layers, arrays: &mut Arrays) {
    for (index, layer) in layers.iter().enumerate() {
        arrays.insert(format!("{prefix}weights.{index}"), layer.weights.clone());
        arrays.insert(format!("{prefix}bias.{index}"), layer.bias.clone());
    }
}

/// The layers that were saved under a prefix, if any. All but the last have a ReLU.
pub fn load(prefix: &str, arrays: &Arrays) -> Result<Layers> {
    let count = arrays.keys().filter(|name| name.starts_with(&format!("{prefix}weights."))).count();
    let mut layers = Layers::new();
    for index in 0..count {
        layers.push(Dense {
            weights: array(arrays, &format!("{prefix}weights.{index}"))?.into(),
            bias: array(arrays, &format!("{prefix}bias.{index}"))?.into(),
            relu: index + 1 < count,
        });
    }
    Ok(layers)
}
