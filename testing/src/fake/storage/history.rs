//! The recent changes of one collection, from which watches resume and older lists are made.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::Object;

const MAX_CHANGES: usize = 1000;
const MAX_BYTES: usize = 16 << 20;
/// A watch cache keeps at least this many changes.
const CACHED_CHANGES: usize = 100;
/// It keeps more only while they are younger than this.
const CACHED_FOR: Duration = Duration::from_secs(75);

/// One step of the history.
pub(crate) struct Change {
    pub(crate) collection: Arc<str>,
    pub(crate) before: Option<Arc<Object>>,
    /// After a deletion, the last content under the deletion's revision.
    pub(crate) after: Arc<Object>,
    pub(crate) deleted: bool,
    pub(crate) at: Instant,
}

/// A queue of changes in the order of their revisions, bounded in number and in bytes.
///
/// It stands both for etcd's history, from which pages come, and for the watch cache's, which
/// forgets sooner.
#[derive(Clone, Default)]
pub(super) struct History {
    changes: VecDeque<Arc<Change>>,
    /// The size of the objects in `changes`.
    bytes: usize,
    /// Short of a compaction, it holds every change after this revision.
    pub(super) oldest: u64,
    /// A watch can resume from this revision on.
    pub(super) cached_from: u64,
    pub(super) latest: u64,
}

impl History {
    pub(super) fn starting_at(revision: u64) -> Self {
        Self {
            oldest: revision,
            latest: revision,
            ..Self::default()
        }
    }

    pub(super) fn push(&mut self, change: Arc<Change>) {
        let now = change.at;
        self.latest = change.after.revision;
        self.bytes += change.after.size;
        self.changes.push_back(change);
        while self.changes.len() > MAX_CHANGES || self.bytes > MAX_BYTES {
            let Some(dropped) = self.changes.pop_front() else {
                break;
            };
            self.bytes -= dropped.after.size;
            self.oldest = dropped.after.revision;
        }

        let stale = self
            .changes
            .partition_point(|old| now - old.at > CACHED_FOR);
        let surplus = self.changes.len().saturating_sub(CACHED_CHANGES);
        let uncached = stale.min(surplus);
        if uncached > 0 {
            self.cached_from = self.changes[uncached - 1].after.revision;
        }
    }

    pub(super) fn since(&self, revision: u64) -> impl DoubleEndedIterator<Item = &Arc<Change>> {
        let start = self
            .changes
            .partition_point(|change| change.after.revision <= revision);
        self.changes.range(start..)
    }

    pub(super) fn clear(&mut self) {
        self.changes.clear();
        self.bytes = 0;
    }
}
