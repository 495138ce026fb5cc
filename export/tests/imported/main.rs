//! Files from real converters, against the answers of their own runtimes. `scripts/fixtures` writes
//! both.

mod agreement;
mod damage;
mod fixtures;
mod fusion;
mod precisions;
