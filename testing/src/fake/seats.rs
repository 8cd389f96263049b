//! A limit on the requests that are served at a time.

use std::{sync::Arc, time::Duration};

/// A priority level of API Priority and Fairness that rejects what exceeds its seats.
pub(crate) struct Seats {
    count: usize,
    service_time: Duration,
    /// Shared with each [`Seat`], so that its count tells how many are taken.
    taken: Arc<()>,
}

/// Taken until it is dropped.
pub(super) struct Seat {
    pub(super) service_time: Duration,
    _taken: Arc<()>,
}

impl Seats {
    pub(super) fn new(count: usize, service_time: Duration) -> Self {
        Self {
            count,
            service_time,
            taken: Arc::default(),
        }
    }

    /// It needs `&mut`, so that nobody takes one between the count and the clone.
    pub(super) fn take(&mut self) -> Option<Seat> {
        (Arc::strong_count(&self.taken) <= self.count).then(|| Seat {
            service_time: self.service_time,
            _taken: self.taken.clone(),
        })
    }
}
