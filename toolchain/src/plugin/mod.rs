//! The plugin that runs policies inside clang and lld.

mod build;
mod options;
pub mod protocol;

pub use build::{build, prebuild, runtime_object};
pub use options::{Access, Options};
