//! Everything in rlopt that touches a compiler or a linker.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

mod clang_job;
pub mod cmake_package;
pub mod command_line;
pub mod compilation;
pub mod compiler;
pub mod corpus;
pub mod extract;
pub mod launcher;
pub mod link;
pub mod model_file;
pub mod plugin;
pub mod runner;
pub mod sample;
pub mod savings;
pub mod size;
pub mod symbol;
pub mod training_log;
mod word;
