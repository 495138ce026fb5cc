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

/// The name of every plugin's file starts with this, so that one can be told in a build's commands.
pub(crate) const FILE_PREFIX: &str = "rlopt-llvm";

/// The name of the plugin's file for a major version of LLVM.
pub fn file_name(major: u32) -> String {
    format!("{FILE_PREFIX}{major}.so")
}
