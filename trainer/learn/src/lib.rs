//! Policy networks and the algorithms that train them. It knows episodes, not compilers.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

mod action;
pub mod adam;
pub mod bandit;
pub mod bc_max;
pub mod cloning;
mod curiosity;
pub mod dpi;
pub mod dqn;
mod encoder;
pub mod environment;
pub mod es;
mod network;
pub mod ppo;
pub mod pretraining;
mod quantiles;
pub mod quantization;
mod replay_buffer;
pub mod self_imitation;
mod tensors;

use std::collections::BTreeMap;

pub use action::Action;
use anyhow::{Context, Result};
use environment::Environment;
pub use network::{Network, Shape};
pub use quantiles::Quantiles;
// libtorch's own generator is never used, so that a seed means the same in every build.
pub use rlopt_support::Random;
pub use rlopt_support::archive::Arrays;
use rlopt_support::archive::array;
pub use tensors::{Layers, Trainable, uses_cuda};

/// What an iteration reports, by name.
pub type Metrics = BTreeMap<String, f64>;

/// A way to improve a network. It saves all of its state, so that a resumed run continues exactly.
pub trait Algorithm {
    /// Runs one iteration: tries the network in the environment, and changes its parameters.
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

fn scalar(arrays: &Arrays, name: &str) -> Result<f32> {
    array(arrays, name)?.first().copied().with_context(|| format!("the array {name} is empty"))
}

fn metrics<const N: usize>(values: [(&str, f64); N]) -> Metrics {
    values.map(|(name, value)| (name.into(), value)).into()
}
