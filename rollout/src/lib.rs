//! Compiles modules under a policy, and records what the policy did and what came of it.
//!
//! Two things vary, and each has one interface. A [`problem::Problem`] is a decision of the
//! compiler. An [`objective::Objective`] is what a build is judged by. The [`registry`] lists the
//! problems, and no other code asks which of them it has. A problem of the user's own is a file,
//! and its decisions are made in a [`host::Host`].
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

pub mod cluster;
pub mod episode;
pub mod executor;
pub mod host;
pub mod inference;
pub mod objective;
pub mod pool;
pub mod problem;
pub mod record;
pub mod registry;
pub mod selection;
pub mod tokens;
pub mod trials;
pub mod whole_program;
pub mod workers;
