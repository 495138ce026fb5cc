//! Models that translate code, and their fine-tuning with a compiler's feedback.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

pub mod data;
pub mod model;
pub mod ppo;
pub mod reward;
pub mod run;
pub mod scores;
pub mod supervised;
pub mod xlcost;
