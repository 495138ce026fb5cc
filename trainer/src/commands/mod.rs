//! The commands that only `trainer` has. Each takes its arguments, makes a library call and prints
//! the result.

pub mod code;
pub mod encoder;
pub mod export;
pub mod train;

/// Where a run is kept unless `--run` says otherwise.
const DEFAULT_RUN: &str = "rlopt-run";
