//! Refuses the writes of a replica that may no longer be the leader.

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::{Error, ErrorKind, Result};

/// Open until it is first given an end. It checks the time itself, so it also holds in a process that was paused
/// and whose election task has not run yet.
#[derive(Default)]
pub(crate) struct Fence(Mutex<Option<Instant>>);

impl Fence {
    pub(crate) fn open_until(&self, end: Instant) {
        *self.0.lock() = Some(end);
    }

    pub(crate) fn close(&self) {
        self.open_until(Instant::now());
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.0.lock().is_some_and(|end| end <= Instant::now()) {
            return Err(Error::new(
                ErrorKind::LeaseLost,
                "this replica no longer holds the lease, so it may not write",
            ));
        }
        Ok(())
    }
}
