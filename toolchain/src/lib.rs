//! Compilers and their command lines, and the plugin.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

pub mod command;
pub mod compiler;
pub mod plugin;
