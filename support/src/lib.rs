//! What every one of rlopt's commands needs: files, text, child processes, signals and progress.
//!
//! This crate serves rlopt's own commands. Its interface is not stable.

pub mod archive;
pub mod exit;
pub mod files;
pub mod interrupt;
pub mod machine;
pub mod process;
pub mod progress;
pub mod reservoir;
pub mod statistics;
pub mod text;

use std::hash::Hasher;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The source of all randomness. A seed gives the same numbers in every build.
pub type Random = rand::rngs::ChaCha8Rng;

/// A 64-bit hash that is the same in every release, so that it may be stored. It is FNV-1a.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(bytes);
    hasher.finish()
}

/// Locks a mutex, also if a thread that held it was unwound by a signal.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
