//! Policy networks and the algorithms that train them. It knows episodes, not compilers.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

mod action;
pub mod adam;
pub mod bc_max;
pub mod cloning;
mod curiosity;
pub mod dqn;
mod encoder;
pub mod environment;
pub mod es;
mod memory;
mod network;
pub mod ppo;
pub mod pretraining;
mod quantiles;
pub mod replay;
mod tensors;

use std::collections::BTreeMap;

pub use action::Action;
use anyhow::{Context, Result};
use environment::Environment;
pub use network::{Layers, Network, Shape};
pub use quantiles::Quantiles;
pub use tensors::uses_cuda;

/// The source of all randomness. libtorch's own generator is never used, so a seed means the same
/// in every build.
pub type Random = rand::rngs::ChaCha8Rng;

/// Named arrays, as a checkpoint stores them.
pub type Arrays = BTreeMap<String, Vec<f32>>;

/// What an iteration reports, by name.
pub type Metrics = BTreeMap<String, f64>;

/// A way to improve a network. Its state is all in what it saves.
pub trait Algorithm {
    /// Tries the network in the environment, and changes it.
    fn iterate(
        &mut self,
        network: &Network,
        environment: &mut dyn Environment,
        iteration: u64,
        random: &mut Random,
    ) -> Result<Metrics>;

    /// Adds its state to a checkpoint.
    fn save(&self, arrays: &mut Arrays);

    /// Takes its state from a checkpoint.
    fn load(&mut self, arrays: &Arrays) -> Result<()>;
}

fn array<'a>(arrays: &'a Arrays, name: &str) -> Result<&'a [f32]> {
    Ok(arrays.get(name).with_context(|| format!("the array {name} is missing"))?)
}

fn scalar(arrays: &Arrays, name: &str) -> Result<f32> {
    array(arrays, name)?.first().copied().with_context(|| format!("the array {name} is empty"))
}

fn metrics<const N: usize>(values: [(&str, f64); N]) -> Metrics {
    values.map(|(name, value)| (name.into(), value)).into()
}
