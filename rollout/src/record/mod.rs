//! Readers of the files in which the plugin, or the user's own host, records an episode.

pub mod allocation;
pub mod decision_log;
pub mod llvm_log;
