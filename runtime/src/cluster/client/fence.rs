//! Refuses the writes of a replica that may no longer be the leader.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::{Error, ErrorKind, Result};

/// Until when this replica may write. Without an election it is never given an end.
///
/// It checks the time itself, so it also holds in a process that was paused and whose election task
/// has not run yet. Nothing else is locked while its lock is.
///
/// Clones are handles to the same one. A write carries one as an extension, so that whatever holds
/// it back can check again.
#[derive(Clone, Default)]
pub(crate) struct Fence {
    end: Arc<Mutex<Option<Instant>>>,
}

impl Fence {
    pub(crate) fn open_until(&self, end: Instant) {
        *self.end.lock() = Some(end);
    }

    pub(crate) fn close(&self) {
        self.open_until(Instant::now());
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.end.lock().is_some_and(|end| end <= Instant::now()) {
            let message = "this replica no longer holds the lease, so it may not write";
            return Err(Error::new(ErrorKind::LeaseLost, message));
        }
        Ok(())
    }
}
