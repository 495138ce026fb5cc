//! Judges a policy on a program, searches for one program's best decisions, and tells where a
//! program's bytes went. Nothing here learns, so nothing needs libtorch.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

pub mod check;
pub mod evaluate;
pub mod explain;
pub mod figures;
pub mod history;
pub mod html;
mod module_key;
pub mod pack;
mod rules;
pub mod search;
pub mod trial;
pub mod tuned_modules;
