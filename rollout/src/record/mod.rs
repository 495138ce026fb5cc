//! Readers of the files in which the plugin records an episode.

pub mod allocation;
pub mod llvm_log;
