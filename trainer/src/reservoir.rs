//! An even sample of a stream, in bounded memory.

use rand::RngExt;
use rlopt_learn::Random;

pub struct Reservoir<T> {
    pub items: Vec<T>,
    capacity: usize,
    seen: usize,
}

impl<T> Reservoir<T> {
    pub fn new(capacity: usize) -> Self {
        Self { items: Vec::new(), capacity, seen: 0 }
    }

    /// `item` is made only if it is kept.
    pub fn offer(&mut self, random: &mut Random, item: impl FnOnce() -> T) {
        self.seen += 1;
        if self.items.len() < self.capacity {
            self.items.push(item());
        } else if let Some(slot) = self.items.get_mut(random.random_range(0..self.seen)) {
            *slot = item();
        }
    }
}
