//! Reservoir sampling: a uniform sample of a stream, in bounded memory.

use rand::RngExt;

use crate::Random;

/// A uniform sample of all the items that have been offered to it.
pub struct Reservoir<T> {
    /// The sample.
    pub items: Vec<T>,
    capacity: usize,
    offered: usize,
}

impl<T> Reservoir<T> {
    /// An empty sample that will keep at most `capacity` items.
    pub fn new(capacity: usize) -> Self {
        Self { items: Vec::new(), capacity, offered: 0 }
    }

    /// Offers one more item. `make_item` is called only if the item is kept.
    pub fn offer(&mut self, random: &mut Random, make_item: impl FnOnce() -> T) {
        self.offered += 1;
        if self.items.len() < self.capacity {
            self.items.push(make_item());
        } else if let Some(slot) = self.items.get_mut(random.random_range(0..self.offered)) {
            *slot = make_item();
        }
    }
}
