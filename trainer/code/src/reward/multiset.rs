//! Two programs are compared as multisets of the hashes of their parts.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Hashes, each with its number of occurrences.
#[derive(Default)]
pub struct Multiset(HashMap<u64, usize>);

impl Multiset {
    pub fn add(&mut self, item: u64) {
        *self.0.entry(item).or_default() += 1;
    }

    /// The Dice coefficient, which falls both when something is left out and when it is added.
    pub fn overlap(&self, other: &Self) -> f64 {
        let total: usize = self.0.values().chain(other.0.values()).sum();
        let mut common = 0;
        for (item, &count) in &self.0 {
            common += count.min(other.0.get(item).copied().unwrap_or(0));
        }
        if total == 0 { 1.0 } else { 2.0 * common as f64 / total as f64 }
    }
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
