//! All open watches of a cluster.

use std::collections::BTreeMap;

use super::{Ending, event_queue::EventQueue};
use crate::fake::storage::Change;

/// Names an open watch. No id is used twice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WatchId(u64);

/// The watches in the order in which they were opened, which is the order in which they are woken.
///
/// One stays here until its response body is dropped, also after it has ended. It takes no lock:
/// the cluster's covers it.
#[derive(Default)]
pub(crate) struct OpenWatches {
    open: BTreeMap<WatchId, EventQueue>,
    last_id: u64,
}

impl OpenWatches {
    pub(super) fn open(&mut self, queue: EventQueue) -> WatchId {
        self.last_id += 1;
        let id = WatchId(self.last_id);
        self.open.insert(id, queue);
        id
    }

    pub(crate) fn close(&mut self, id: WatchId) {
        self.open.remove(&id);
    }

    pub(crate) fn get_mut(&mut self, id: WatchId) -> Option<&mut EventQueue> {
        self.open.get_mut(&id)
    }

    pub(crate) fn publish(&mut self, change: &Change) {
        for queue in self.open.values_mut() {
            queue.offer(change);
        }
    }

    /// Ends the watches of one link at once.
    pub(crate) fn interrupt(&mut self, link: usize, ending: Ending) {
        for queue in self.open.values_mut() {
            if queue.link == link {
                queue.interrupt(ending);
            }
        }
    }

    /// Breaks the connection of every watch.
    pub(crate) fn break_all(&mut self) {
        for queue in self.open.values_mut() {
            queue.interrupt(Ending::Broken);
        }
    }

    /// Ends the watches of a collection once they have sent what they hold.
    pub(crate) fn retire(&mut self, collection: &str) {
        for queue in self.open.values_mut() {
            if &*queue.kind().collection == collection {
                queue.retire();
            }
        }
    }

    /// Makes the watches of a link look at its faults again.
    pub(crate) fn wake(&self, link: usize) {
        for queue in self.open.values() {
            if queue.link == link {
                queue.wake();
            }
        }
    }

    /// The watches that have events to send.
    pub(crate) fn with_backlog(&self) -> impl Iterator<Item = &EventQueue> {
        self.open.values().filter(|queue| queue.has_backlog())
    }
}
