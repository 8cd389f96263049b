//! The writes that one cache has not shown yet.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::SelectorExt;
use parking_lot::Mutex;

use super::{
    expectation::{Expectation, ExpectedState, KeyCast},
    live_check::{LiveState, live_check},
};
use crate::{
    cluster::{
        api::Key,
        client::WriteResult,
        wire::{Collection, ReadError, is_lasting},
    },
    error::{Error, ErrorKind, Result},
    informer::Informer,
    object::{Object, digest},
};

/// When more than this, and more than the cache's size, are pending and nobody reads, a list
/// clears them all.
const MOST_PENDING: usize = 4096;

/// What a read is about.
#[derive(Clone, Copy)]
pub(crate) enum ReadTarget<'a> {
    Object(&'a Key),
    Namespace(&'a str),
    Everything,
}

/// Sorts by key, and for one key in the order of the writes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WriteId {
    pub(super) key: Key,
    serial: u64,
}

/// The expectations of one cache. client-go's expectations count creations and deletions; these
/// name each write, so they need no timeout.
///
/// An expectation is added before the writer hears the reply, and is removed only when it is over
/// or a live check replaces it. So a read that begins after a write finds either.
///
/// The store's lock may be taken while `table` is held, and never the other way round.
pub(crate) struct PendingWrites<T: Object> {
    pub(super) informer: Informer<T>,
    pub(crate) keys: KeyCast<T>,
    /// The metadata of all that the cache holds, for live checks.
    collection: Collection,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    expectations: BTreeMap<WriteId, Expectation>,
    last_serial: u64,
    /// Beyond this size, those that are over are removed. It doubles, so that costs little.
    prune_at: usize,
}

impl Table {
    fn insert(&mut self, expectation: Expectation) {
        self.last_serial += 1;
        let id = WriteId {
            key: expectation.key.clone(),
            serial: self.last_serial,
        };
        self.expectations.insert(id, expectation);
    }

    fn starting_at(&self, key: Key) -> impl Iterator<Item = (&WriteId, &Expectation)> {
        self.expectations.range(WriteId { key, serial: 0 }..)
    }

    fn under(&self, key: Key) -> impl Iterator<Item = (&WriteId, &Expectation)> {
        self.starting_at(key.clone())
            .take_while(move |(id, _)| id.key == key)
    }

    fn concerning(&self, target: ReadTarget<'_>) -> Vec<(&WriteId, &Expectation)> {
        match target {
            ReadTarget::Object(key) => {
                let to_collection = self.under(Key::collection(key.namespace()));
                self.under(key.clone()).chain(to_collection).collect()
            }
            ReadTarget::Namespace(namespace) => self
                .starting_at(Key::collection(Some(namespace)))
                .take_while(|(id, _)| id.key.namespace() == Some(namespace))
                .collect(),
            ReadTarget::Everything => self.expectations.iter().collect(),
        }
    }
}

impl<T: Object> PendingWrites<T> {
    pub(crate) fn new(informer: Informer<T>, keys: KeyCast<T>, collection: Collection) -> Self {
        let collection = Collection {
            metadata_only: true,
            ..collection
        };
        Self {
            informer,
            keys,
            collection,
            table: Mutex::default(),
        }
    }

    /// The digest of the uid that the cache holds under `key`.
    pub(crate) fn cached_uid(&self, key: &Key) -> Option<u64> {
        let state = self.informer.store().read();
        self.keys.revision(&state, key).map(|revision| revision.uid)
    }

    /// `uid_before` is what [`cached_uid`](Self::cached_uid) gave when the request began.
    pub(crate) fn record(&self, result: &WriteResult, uid_before: Option<u64>) {
        let (WriteResult::Stored { key, .. } | WriteResult::Unknown { key, .. }) = result;
        let Some(partition) = self.collection.scope.partition_of(key.namespace()) else {
            return;
        };
        let mut table = self.table.lock();
        table.insert(Expectation {
            key: key.clone(),
            partition,
            lists_begun: self.informer.lists_begun(partition),
            expected: self.expected_state(result, uid_before),
        });
        if table.expectations.len() > table.prune_at {
            self.prune(&mut table);
        }
    }

    fn expected_state(&self, result: &WriteResult, uid_before: Option<u64>) -> ExpectedState {
        let scope = &self.collection.scope;
        match result {
            WriteResult::Stored {
                resource_version,
                labels,
                ..
            } => match resource_version.parse() {
                Ok(number) if !scope.labels.matches(labels) => ExpectedState::Absent(number),
                Ok(number) if scope.fields.is_empty() => ExpectedState::Present(number),
                // Only the server knows what a field selector means for this kind.
                number => ExpectedState::Unknown {
                    resource_version: number.ok(),
                    deleted_uid: None,
                },
            },
            WriteResult::Unknown { uid, .. } => {
                let was_cached = uid.is_some() && uid_before == Some(digest(uid.as_deref()));
                // Under a selector an object can leave the cache and come back, so losing it
                // proves nothing.
                let deleted_uid = uid_before.filter(|_| was_cached && !scope.has_selector());
                ExpectedState::Unknown {
                    resource_version: None,
                    deleted_uid,
                }
            }
        }
    }

    fn prune(&self, table: &mut Table) {
        let state = self.informer.store().read();
        table
            .expectations
            .retain(|_, expectation| !expectation.is_over(&state, &self.keys));
        let left = table.expectations.len();
        table.prune_at = 2 * left + 16;
        if left > state.entries.len().max(MOST_PENDING) {
            self.informer.request_list();
        }
    }

    /// What a read that begins now must wait for.
    pub(super) fn concerning(&self, target: ReadTarget<'_>) -> BTreeMap<WriteId, Expectation> {
        let mut pending = BTreeMap::new();
        let mut table = self.table.lock();
        if table.expectations.is_empty() {
            return pending;
        }
        let state = self.informer.store().read();
        let mut over = Vec::new();
        for (id, expectation) in table.concerning(target) {
            if expectation.is_over(&state, &self.keys) {
                over.push(id.clone());
            } else {
                pending.insert(id.clone(), expectation.clone());
            }
        }
        for id in over {
            table.expectations.remove(&id);
        }
        pending
    }

    /// Replaces the writes `ids`, whose results are unknown, by what the server says now. They are
    /// all to one key, and `latest` is the last of them.
    pub(super) async fn resolve(
        &self,
        ids: Vec<WriteId>,
        latest: Expectation,
    ) -> Result<Vec<Expectation>> {
        let collection = self.collection.narrowed_to(&latest.key);
        let resolved = match live_check(collection.clone(), self.candidates(&latest.key)).await {
            Ok(Some(live)) => expectations_from(live, &latest),
            Ok(None) => self.relist_instead(latest),
            // It would be refused again, and so fail every read that comes near this key.
            Err(ReadError::Refused(status)) if is_lasting(&status) => self.relist_instead(latest),
            Err(error) => {
                let error = collection.error("list", error);
                let message = format!("the result of an earlier write is unknown: {error}");
                return Err(Error::new(ErrorKind::NotSynced, message));
            }
        };
        let mut table = self.table.lock();
        for id in ids {
            table.expectations.remove(&id);
        }
        for expectation in &resolved {
            table.insert(expectation.clone());
        }
        Ok(resolved)
    }

    /// The objects that a write to `key` may have deleted.
    fn candidates(&self, key: &Key) -> BTreeSet<Key> {
        if !key.is_collection() {
            return BTreeSet::from([key.clone()]);
        }
        let is_inside =
            |other: &Key| other.namespace() == key.namespace() && !other.is_collection();
        let mut candidates = BTreeSet::new();
        for id in self.table.lock().expectations.keys() {
            if is_inside(&id.key) {
                candidates.insert(id.key.clone());
            }
        }
        let to_kubernetes = self.keys.to_kubernetes;
        let state = self.informer.store().read();
        for (cached, _) in state.ordered(|cached, _| is_inside(to_kubernetes(cached))) {
            candidates.insert(to_kubernetes(cached).clone());
        }
        candidates
    }

    fn relist_instead(&self, write: Expectation) -> Vec<Expectation> {
        self.informer.request_list();
        vec![Expectation {
            expected: ExpectedState::Relisted,
            ..write
        }]
    }
}

fn expectations_from(live: LiveState, write: &Expectation) -> Vec<Expectation> {
    let mut expectations = Vec::new();
    for key in live.absent {
        expectations.push(Expectation {
            key,
            expected: ExpectedState::Absent(live.listed_at),
            ..*write
        });
    }
    if let Some(newest) = live.newest {
        expectations.push(Expectation {
            expected: ExpectedState::Present(newest),
            ..write.clone()
        });
    }
    expectations
}
