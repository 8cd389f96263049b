//! What one write obliges one cache to show before it is read.

use tokio::time::Instant;

use crate::{
    cluster::api::{Key, Kind},
    object::{Object, Revision},
    store::State,
};

/// Proof that the keys of `T` are Kubernetes keys, for code that serves any [`Object`].
pub(crate) struct KeyCast<T: Object> {
    pub(crate) to_kubernetes: fn(&T::Key) -> &Key,
    pub(crate) to_store: fn(&Key) -> &T::Key,
}

impl<T: Kind> KeyCast<T> {
    pub(crate) fn new() -> Self {
        Self {
            to_kubernetes: |key| key,
            to_store: |key| key,
        }
    }
}

impl<T: Object> KeyCast<T> {
    /// What `state` holds under `key`, whether that decodes or not.
    pub(super) fn revision(&self, state: &State<T>, key: &Key) -> Option<Revision> {
        state.revision((self.to_store)(key))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Expectation {
    pub(super) partition: usize,
    /// How many lists the partition had begun by the end of the write. Any later one shows it.
    pub(super) lists_begun: u64,
    pub(super) expected: ExpectedState,
    /// Until then the watch gets the chance to show the write, and the server is not asked.
    pub(super) check_at: Instant,
    /// A read is waiting, and the checker knows.
    pub(super) is_check_wanted: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum ExpectedState {
    /// The object is in scope at this `resourceVersion`, so an event will bring the cache there.
    Present(u64),
    /// The object is out of scope at this `resourceVersion`. No event may ever bring the cache
    /// there, so a read waits only while the cache holds the object, which a lagging watch can also
    /// add later.
    Absent(u64),
    /// Like `Absent`, at a `resourceVersion` that the reply did not give. So only the server can
    /// tell whether an object that the cache holds is the deleted one or a later one.
    Gone {
        /// That of the deleted object, if the cache held it.
        uid: Option<u64>,
        /// Under a selector an object can leave the cache and come back, so losing it proves nothing.
        can_return: bool,
        /// A `resourceVersion` from after the deletion, once one is known.
        gone_by: Option<u64>,
    },
    /// A write conflicted, so the cache should get to `reached` and hold something else than this.
    Outdated {
        stale: Option<Revision>,
        reached: u64,
    },
    /// The server must be asked, unless the cache first reaches this `resourceVersion`.
    Unknown(Option<u64>),
    /// The server cannot be asked, so only a new list will do.
    Relisted,
}

impl Expectation {
    /// Whether it can be forgotten.
    pub(super) fn is_over<T: Object>(
        &self,
        key: &Key,
        state: &State<T>,
        keys: &KeyCast<T>,
    ) -> bool {
        let progress = &state.progress[self.partition];
        if progress.list > self.lists_begun {
            return true;
        }
        let has_reached = |wanted| {
            progress
                .version
                .parse::<u64>()
                .is_ok_and(|applied| applied >= wanted)
        };
        match self.expected {
            ExpectedState::Present(wanted) | ExpectedState::Absent(wanted) => has_reached(wanted),
            ExpectedState::Gone {
                uid,
                can_return,
                gone_by,
            } => {
                let has_lost = |uid| match keys.revision(state, key) {
                    Some(held) => held.uid != uid,
                    None => !can_return,
                };
                gone_by.is_some_and(has_reached) || uid.is_some_and(has_lost)
            }
            ExpectedState::Outdated { stale, reached } => {
                (reached == 0 || has_reached(reached)) && keys.revision(state, key) != stale
            }
            ExpectedState::Unknown(wanted) => wanted.is_some_and(has_reached),
            ExpectedState::Relisted => false,
        }
    }

    /// Whether a read of `state` could contradict the write, given that this is not over.
    pub(super) fn blocks<T: Object>(&self, key: &Key, state: &State<T>, keys: &KeyCast<T>) -> bool {
        match self.expected {
            ExpectedState::Absent(_) | ExpectedState::Gone { .. } => {
                keys.revision(state, key).is_some()
            }
            _ => true,
        }
    }

    /// Whether it may block for ever, unless a live check replaces it.
    pub(super) fn is_uncertain(&self) -> bool {
        matches!(
            self.expected,
            ExpectedState::Gone { .. } | ExpectedState::Outdated { .. } | ExpectedState::Unknown(_)
        )
    }

    /// Whether it is a deletion that nothing will show to be over.
    pub(super) fn is_undated(&self) -> bool {
        matches!(self.expected, ExpectedState::Gone { gone_by: None, .. })
    }
}
