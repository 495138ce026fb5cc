//! The plugin that runs policies inside clang and lld: its options, and how to get one that fits.

pub mod build;
mod find;
mod flags;
mod options;
pub mod protocol;

pub use find::{check, find, find_cached};
pub use flags::Flags;
pub(crate) use flags::digest;
pub use options::Options;
