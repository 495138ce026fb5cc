//! A run's settings. `docs/training.md` and `docs/algorithms.md` describe them for users.

mod algorithm;
mod overrides;
mod settings;

pub use algorithm::Algorithm;
pub use overrides::Overrides;
pub(crate) use settings::{Config, Credit, Reward};
