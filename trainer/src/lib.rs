//! Training runs: from corpora to a policy, and from a policy to its files.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

mod budget;
pub mod config;
pub mod encoder;
pub mod export;
mod mlgo;
mod offline;
mod policy_inputs;
mod run;
pub mod train;
