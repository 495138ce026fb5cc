//! Judges a policy on a program, and searches for one program's best decisions. Nothing here learns,
//! so nothing needs libtorch.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

pub mod evaluate;
pub mod history;
mod module_key;
pub mod pack;
mod rules;
pub mod search;
pub mod tuned_modules;
