//! A key's hold on something that it read.

use std::sync::Arc;

use crate::store::Term;

/// Where a read is in its table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReadId {
    pub(crate) term: Term,
    pub(crate) serial: u64,
}

/// The reads of one kind, whose type is erased.
pub(crate) trait ReadTable: Send + Sync {
    fn forget(&self, id: ReadId);

    fn describe(&self, id: ReadId) -> String;
}

/// While this lives, a change of what was read wakes the reader. Dropping it takes the table's
/// lock.
pub(crate) struct TrackedRead {
    pub(crate) table: Arc<dyn ReadTable>,
    pub(crate) id: ReadId,
}

impl TrackedRead {
    /// Equal for two reads of the same key, or of queries that are filed under the same term.
    pub(super) fn place(&self) -> (usize, Term) {
        (Arc::as_ptr(&self.table).addr(), self.id.term)
    }

    pub(super) fn describe(&self) -> String {
        self.table.describe(self.id)
    }
}

impl Drop for TrackedRead {
    fn drop(&mut self) {
        self.table.forget(self.id);
    }
}
