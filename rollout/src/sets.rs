//! Disjoint sets.

use std::collections::BTreeMap;

/// Sets that can be joined. Ordered, so that sums over them come out the same every time.
#[derive(Default)]
pub struct DisjointSets<T> {
    parents: BTreeMap<T, T>,
}

impl<T: Copy + Ord> DisjointSets<T> {
    /// Whether it has been seen.
    pub fn contains(&self, item: T) -> bool {
        self.parents.contains_key(&item)
    }

    /// All that have been seen.
    pub fn members(&self) -> Vec<T> {
        self.parents.keys().copied().collect()
    }

    /// The member that stands for an item's set. A new item gets a set of its own.
    pub fn root(&mut self, mut item: T) -> T {
        while *self.parents.entry(item).or_insert(item) != item {
            let grandparent = self.parents[&self.parents[&item]];
            self.parents.insert(item, grandparent);
            item = grandparent;
        }
        item
    }

    /// Returns whether they were apart.
    pub fn join(&mut self, a: T, b: T) -> bool {
        let (a, b) = (self.root(a), self.root(b));
        self.parents.insert(a, b);
        a != b
    }
}
