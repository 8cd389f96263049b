//! What tells a child that was never created from one that the garbage collector may have deleted.

use std::{collections::BTreeSet, mem::take};

/// Bounds each set. Beyond it, every child may have been lost.
const MOST_REMEMBERED: usize = 4096;

/// What has become of the children of one object, in this process. It is blank in the usual case:
/// every child that was created is in its cache, and none has gone.
#[derive(Default)]
pub(crate) struct ChildHistory {
    /// The children that were created, or may have been, and that no cache has shown since.
    unseen: BTreeSet<u64>,
    /// How many children have left their caches.
    lost: u64,
    /// How many of those went while the owner was alive, as the server has confirmed.
    outlived: u64,
    /// The children that have left since the two counts were last equal.
    recently_lost: BTreeSet<u64>,
    /// The children whose absence is not the garbage collector's work: the controller has deleted
    /// them, or has set about creating them after the collector had finished.
    spared: BTreeSet<u64>,
}

impl ChildHistory {
    /// Call this before the request, whose watch event may come before its reply.
    pub(crate) fn creating(&mut self, child: u64) {
        if self.unseen.len() >= MOST_REMEMBERED {
            for forgotten in take(&mut self.unseen) {
                self.lose(forgotten);
            }
        }
        self.unseen.insert(child);
    }

    /// The child is in its cache, or was not created after all.
    pub(crate) fn forget(&mut self, child: u64) {
        self.unseen.remove(&child);
        if self.unseen.is_empty() {
            // An emptied set keeps a node.
            self.unseen = BTreeSet::new();
        }
    }

    pub(crate) fn is_unseen(&self, child: u64) -> bool {
        self.unseen.contains(&child)
    }

    pub(super) fn has_unseen(&self) -> bool {
        !self.unseen.is_empty()
    }

    pub(crate) fn lose(&mut self, child: u64) {
        self.lost += 1;
        if self.recently_lost.len() < MOST_REMEMBERED {
            self.recently_lost.insert(child);
        }
    }

    pub(crate) fn may_have_lost(&self, child: u64) -> bool {
        self.recently_lost.contains(&child) || self.recently_lost.len() == MOST_REMEMBERED
    }

    pub(crate) fn spare(&mut self, child: u64) {
        if self.spared.len() >= MOST_REMEMBERED {
            self.spared.pop_first();
        }
        self.spared.insert(child);
    }

    pub(crate) fn spare_no_longer(&mut self, child: u64) {
        self.spared.remove(&child);
    }

    pub(crate) fn is_spared(&self, child: u64) -> bool {
        self.spared.contains(&child)
    }

    pub(crate) fn lost(&self) -> u64 {
        self.lost
    }

    /// The server has said that the owner is alive. `lost` is from before it was asked.
    pub(crate) fn owner_outlived(&mut self, lost: u64) {
        self.outlived = self.outlived.max(lost);
        if !self.has_unexplained_loss() {
            self.recently_lost.clear();
        }
    }

    pub(crate) fn has_unexplained_loss(&self) -> bool {
        self.lost > self.outlived
    }

    pub(super) fn is_blank(&self) -> bool {
        self.unseen.is_empty() && self.spared.is_empty() && !self.has_unexplained_loss()
    }
}
