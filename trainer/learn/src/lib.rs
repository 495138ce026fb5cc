//! Policy networks and the algorithms that train them. It knows decisions, not compilers.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

mod adam;
mod batch;
pub mod cloning;
mod network;
pub mod ppo;
mod quantiles;
pub mod replay;

use std::collections::BTreeMap;

pub use adam::Adam;
pub use batch::Batch;
pub use network::Network;
pub use quantiles::Quantiles;

/// The source of all randomness. libtorch's own generator is never used, so a seed means the same
/// in every build.
pub type Random = rand::rngs::ChaCha8Rng;

/// Named arrays, as a checkpoint stores them.
pub type Arrays = BTreeMap<String, Vec<f32>>;
