//! What one write obliges one cache to show before it is read.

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

#[derive(Clone, Debug)]
pub(super) struct Expectation {
    /// That of a collection, if any object in it may have been written.
    pub(super) key: Key,
    pub(super) partition: usize,
    /// How many lists the partition had begun by the end of the write. Any later one shows it.
    pub(super) lists_begun: u64,
    pub(super) expected: ExpectedState,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum ExpectedState {
    /// The object is in scope at this `resourceVersion`, so an event will bring the cache there.
    Present(u64),
    /// The object is out of scope at this `resourceVersion`. No event may ever bring the cache
    /// there, so a read waits only while the cache holds the object, which a lagging watch can also
    /// add later.
    Absent(u64),
    /// The server must be asked, unless the cache first reaches `resource_version` or loses the
    /// object with `deleted_uid`.
    Unknown {
        resource_version: Option<u64>,
        deleted_uid: Option<u64>,
    },
    /// The server's `resourceVersion`s have no order, so only a new list will do.
    Relisted,
}

impl Expectation {
    /// Whether it can be forgotten.
    pub(super) fn is_over<T: Object>(&self, state: &State<T>, keys: &KeyCast<T>) -> bool {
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
        let has_lost = |uid| {
            keys.revision(state, &self.key)
                .is_none_or(|held| held.uid != uid)
        };
        match self.expected {
            ExpectedState::Present(wanted) | ExpectedState::Absent(wanted) => has_reached(wanted),
            ExpectedState::Unknown {
                resource_version,
                deleted_uid,
            } => resource_version.is_some_and(has_reached) || deleted_uid.is_some_and(has_lost),
            ExpectedState::Relisted => false,
        }
    }

    /// Whether a read of `state` could contradict the write, given that this is not over.
    pub(super) fn blocks<T: Object>(&self, state: &State<T>, keys: &KeyCast<T>) -> bool {
        match self.expected {
            ExpectedState::Absent(_) => keys.revision(state, &self.key).is_some(),
            _ => true,
        }
    }
}
