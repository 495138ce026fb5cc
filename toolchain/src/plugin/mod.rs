//! The plugin that runs policies inside clang and lld.

pub mod build;
mod options;
pub mod protocol;

pub use build::build;
pub use options::{Access, Options};
