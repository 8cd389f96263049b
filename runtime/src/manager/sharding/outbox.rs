//! The finished deletions that a replica's Lease tells the others of.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::controller::DeletionId;

/// About 80 KiB of the 256 KiB that annotations may have.
pub(super) const MOST_AT_ONCE: usize = 4096;

#[derive(Default)]
pub(super) struct Outbox {
    /// Each with the time from which it has been on show.
    shown: VecDeque<(DeletionId, Instant)>,
    waiting: VecDeque<DeletionId>,
}

impl Outbox {
    /// Adds `new`, and returns what the Lease should show. Each is shown for `period`.
    pub(super) fn update(
        &mut self,
        new: Vec<DeletionId>,
        now: Instant,
        period: Duration,
    ) -> Vec<DeletionId> {
        self.waiting.extend(new);
        self.shown.retain(|(_, since)| now - *since < period);
        let room = self.waiting.len().min(MOST_AT_ONCE - self.shown.len());
        self.shown
            .extend(self.waiting.drain(..room).map(|id| (id, now)));
        self.shown.iter().map(|(id, _)| *id).collect()
    }
}
