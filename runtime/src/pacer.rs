//! Keeps a loop that never has to wait from holding its thread.

use std::time::Duration;

use tokio::{
    task::{coop::consume_budget, yield_now},
    time::Instant,
};

/// How long a task may run before timers and sockets get a turn.
pub(crate) const TIME_SLICE: Duration = Duration::from_millis(2);

/// tokio's own budget counts steps, which is too coarse when a step runs a user's code.
pub(crate) struct Pacer {
    slice_began: Instant,
}

impl Pacer {
    pub(crate) fn new() -> Self {
        Self {
            slice_began: Instant::now(),
        }
    }

    /// Call this after each step.
    pub(crate) async fn step(&mut self) {
        if self.slice_began.elapsed() < TIME_SLICE {
            return consume_budget().await;
        }
        yield_now().await;
        self.slice_began = Instant::now();
    }
}
