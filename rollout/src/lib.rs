//! Everything in rlopt that touches a compiler: toolchains, corpora, rollouts and sizes.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

pub mod cluster;
pub mod compilation;
pub mod corpus;
pub mod credit;
pub mod episode;
pub mod link;
pub mod log;
pub mod problem;
pub mod rules;
pub mod sets;
pub mod size;
pub mod study;
pub mod workers;
