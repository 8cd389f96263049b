//! The cluster's time.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// Wall time that follows tokio's clock, so that it stands still and jumps with it.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    start: Timestamp,
    origin: Instant,
}

impl Clock {
    pub(crate) fn starting_at(start: Timestamp) -> Self {
        Self {
            start,
            origin: Instant::now(),
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.origin.elapsed()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.start
            .checked_add(self.elapsed())
            .unwrap_or(Timestamp::MAX)
    }

    /// The time as objects carry it.
    pub(crate) fn stamp(&self) -> String {
        stamp(self.now().as_second())
    }
}

/// A Unix time as objects carry it.
pub(crate) fn stamp(second: i64) -> String {
    let latest = Timestamp::MAX.as_second();
    Timestamp::from_second(second.min(latest))
        .unwrap_or(Timestamp::UNIX_EPOCH)
        .to_string()
}
