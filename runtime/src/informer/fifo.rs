//! The DeltaFIFO: what the reflectors have received and the store has not applied yet.
//!
//! Deltas keep their order. A drain applies all of them under one lock, and a list is one delta, so
//! no reader sees half of either.

use crate::{
    object::Object,
    store::{Change, Changes, Entry, Progress, State, UndecodableObject, Value},
};

/// A reflector waits while this many deltas do.
const CAPACITY: usize = 256;

/// One object as a source gave it.
pub(super) enum Staged<K> {
    Stored(Box<Entry<K>>),
    Undecodable(Box<UndecodableObject>),
}

/// A complete list of one source. Only what differs from the store is held.
pub(super) struct Listing<K: Object> {
    pub(super) number: u64,
    /// In key order, once the list is complete.
    pub(super) changed: Vec<(K::Key, Staged<K>)>,
    /// In key order too.
    pub(super) unchanged: Vec<K::Key>,
}

pub(super) enum Delta<K: Object> {
    /// Added or updated; the store knows which.
    Put(K::Key, Staged<K>),
    Deleted(K::Key, Option<Value<K>>),
    Replaced(Listing<K>),
    Bookmark,
}

struct Queued<K: Object> {
    partition: u32,
    /// The version that the delta brings its partition to.
    version: String,
    delta: Delta<K>,
}

/// Deltas in the order in which they came. Unlike client-go's, it does not group them by key.
pub(super) struct DeltaFifo<K: Object>(Vec<Queued<K>>);

impl<K: Object> DeltaFifo<K> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= CAPACITY
    }

    pub(super) fn push(&mut self, partition: u32, version: String, delta: Delta<K>) {
        self.0.push(Queued {
            partition,
            version,
            delta,
        });
    }

    pub(super) fn apply(self, state: &mut State<K>, changes: &mut Changes<'_, K>) {
        for Queued {
            partition,
            version,
            delta,
        } in self.0
        {
            let mut list = state.progress[partition as usize].list;
            match delta {
                Delta::Put(key, staged) => staged.put(key, state, changes),
                Delta::Deleted(key, last) => state.remove(&key, last, false, changes),
                Delta::Bookmark => {}
                Delta::Replaced(listing) => {
                    list = listing.number;
                    listing.replace(partition, state, &mut |change| {
                        changes(Change {
                            is_from_list: true,
                            ..change
                        });
                    });
                }
            }
            state.progress[partition as usize] = Progress { version, list };
        }
    }
}

impl<K: Object> Staged<K> {
    fn put(self, key: K::Key, state: &mut State<K>, changes: &mut Changes<'_, K>) {
        match self {
            Self::Stored(entry) => state.put(key, entry, changes),
            Self::Undecodable(object) => state.put_undecodable(key, *object, changes),
        }
    }
}

impl<K: Object> Listing<K> {
    /// Makes the partition hold the listed objects and no others.
    fn replace(self, partition: u32, state: &mut State<K>, changes: &mut Changes<'_, K>) {
        let Self {
            changed, unchanged, ..
        } = self;
        let is_listed = |key: &K::Key| {
            unchanged.binary_search(key).is_ok()
                || changed
                    .binary_search_by(|(listed, _)| listed.cmp(key))
                    .is_ok()
        };
        for key in state.unlisted(partition, is_listed) {
            state.remove(&key, None, true, changes);
        }
        // Growing step by step would keep two tables alive at the peak.
        let growth = changed.len().saturating_sub(state.entries.len());
        state.entries.reserve(growth);
        for (key, staged) in changed {
            staged.put(key, state, changes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        object::Revision,
        store::{Codec, Effect, Store},
    };

    struct Number(u8);

    impl Object for Number {
        type Key = u8;

        fn key(&self) -> u8 {
            self.0
        }
    }

    #[test]
    fn an_addition_still_in_the_fifo_is_deleted_by_a_list_that_omits_it() {
        let store = Store::new(2, Codec::decoded());
        let put = |partition, n| {
            Delta::Put(
                n,
                Staged::Stored(store.prepare(
                    &n,
                    Revision::new(None, "1"),
                    partition,
                    Number(n).into(),
                )),
            )
        };
        let mut fifo = DeltaFifo::new();
        fifo.push(0, "1".into(), put(0, 1));
        fifo.push(1, "1".into(), put(1, 2));
        fifo.push(
            0,
            "2".into(),
            Delta::Replaced(Listing {
                number: 1,
                changed: vec![],
                unchanged: Vec::new(),
            }),
        );

        let mut changes = Vec::new();
        fifo.apply(&mut store.write(), &mut |change| changes.push(change));
        assert_eq!(store.keys(), [2], "the other source keeps its object");
        assert!(matches!(
            changes[2].effect,
            Effect::Deleted { missed: true, .. }
        ));
    }
}
