//! The time that a command may take, which includes its set-up.

use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Budget {
    pub started: Instant,
    pub total: Duration,
}

impl Budget {
    /// A budget that starts now.
    pub fn start(total: Duration) -> Self {
        Self { started: Instant::now(), total }
    }

    /// Whether more than this share of it, from 0 to 1, is spent.
    pub fn has_spent(self, share: f64) -> bool {
        self.started.elapsed().div_duration_f64(self.total) > share
    }

    pub fn left(self) -> Duration {
        self.total.saturating_sub(self.started.elapsed())
    }
}
