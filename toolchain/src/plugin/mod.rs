//! The plugin that runs policies inside clang, lld and rustc: its options, and how to get one that fits.

pub mod build;
mod dependency_header;
mod find;
mod flags;
mod options;
pub mod protocol;
mod weaken;

pub(crate) use find::find_for_host;
pub use find::{check, find};
pub use flags::Flags;
pub(crate) use flags::{digest, past_driver, without_warnings};
pub use options::Options;

/// The name of every plugin's file starts with this, so that one can be told in a build's commands.
pub(crate) const FILE_PREFIX: &str = "rlopt-llvm";

/// The name of the plugin's file for a major version of LLVM.
pub fn file_name(major: u32) -> String {
    format!("{FILE_PREFIX}{major}.so")
}
