//! The cache that an informer fills.
//!
//! A read sees each source at one version, which in Kubernetes is a `resourceVersion`. An index
//! always agrees with a full scan.

mod codec;
#[cfg(feature = "packed")]
mod compressor;
mod index;
#[cfg(feature = "packed")]
mod pack;
mod postings;
mod query;
mod state;
#[cfg(not(feature = "packed"))]
mod uncompressed;
mod value;
mod view;
mod working_set;

use std::{fmt, sync::Arc};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

#[cfg(feature = "packed")]
use self::compressor::Compressor;
#[cfg(not(feature = "packed"))]
use self::uncompressed::Compressor;
pub(crate) use self::{
    codec::{Codec, Content, Encoding},
    index::{AnyIndex, Term},
    query::Breadth,
    state::{
        ABSENT, Change, Changes, Decodability, Effect, Entry, Progress, State, UndecodableObject,
    },
    value::Value,
    view::View,
};
pub use self::{index::Index, query::Query};
use crate::object::{Object, Revision};

/// How many objects are worked on before others get the lock or the thread. Decoding them takes a
/// few milliseconds.
pub(crate) const BATCH: usize = 128;

/// A shared, read-only view of an informer's objects. Clones are handles to the same cache.
///
/// Reads do not wait, so they can trail the source. An object whose latest state does not decode
/// keeps the last one that did.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// use trimtab::{Index, Object, Query, informer::Informer, source::Memory};
///
/// #[derive(Clone)]
/// struct Disk(u64, &'static str);
///
/// impl Object for Disk {
///     type Key = u64;
///     fn key(&self) -> u64 { self.0 }
/// }
///
/// static BY_ZONE: Index<Disk, &str> = Index::new("zone", |disk| vec![disk.1]);
///
/// let disks = Memory::new();
/// disks.insert(Disk(1, "north"));
/// disks.insert(Disk(2, "south"));
/// let informer = Informer::builder("disks", disks).build();
/// tokio::spawn(informer.run());
/// informer.synced().await;
///
/// let store = informer.store();
/// assert_eq!(store.get(&1).unwrap().1, "north");
/// assert_eq!(store.list(&Query::all().index(&BY_ZONE, "south"))[0].0, 2);
/// # }
/// ```
pub struct Store<K: Object>(Arc<Shared<K>>);

/// What the handles of one store share.
///
/// Locks: `state` comes first, and is never held across an `await`. The `codec` and the values have
/// locks of their own, which may be taken under `state` and never the other way round. A read clones its
/// [`Value`]s under the lock, and decodes and filters them after it. Index functions run outside
/// the lock too.
struct Shared<K: Object> {
    state: RwLock<State<K>>,
    codec: Codec<K>,
}

impl<K: Object> Store<K> {
    pub(crate) fn new(partitions: usize, codec: Codec<K>) -> Self {
        Self(Arc::new(Shared {
            state: RwLock::new(State::new(partitions)),
            codec,
        }))
    }

    /// The object with this key.
    pub fn get(&self, key: &K::Key) -> Option<Arc<K>> {
        let value = self.read().entries.get(key)?.value.for_read();
        Some(self.codec().read(value))
    }

    /// The objects that `query` selects, in key order.
    ///
    /// The first query that uses an index builds it, which takes one pass over the store. Other
    /// reads and the informer go on meanwhile.
    pub fn list(&self, query: &Query<K>) -> Vec<Arc<K>> {
        let candidates = loop {
            let candidates = self.read().candidates(query);
            match candidates {
                Some(candidates) => break candidates,
                None => self.extend_indexes(query, BATCH),
            }
        };
        let select = |candidate| self.select(candidate, query);
        candidates.into_iter().filter_map(select).collect()
    }

    /// Every key, in order. This decodes nothing.
    pub fn keys(&self) -> Vec<K::Key> {
        let state = self.read();
        let entries = state.ordered(|_, _| true);
        entries.into_iter().map(|(key, _)| key.clone()).collect()
    }

    /// How many objects there are.
    pub fn len(&self) -> usize {
        self.read().entries.len()
    }

    /// Whether there are no objects.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The objects whose latest state does not decode, each with the reason.
    pub fn undecodable(&self) -> Vec<(K::Key, String)> {
        self.read()
            .undecodable
            .iter()
            .map(|(key, object)| (key.clone(), object.reason.clone()))
            .collect()
    }

    pub(crate) fn contains(&self, key: &K::Key) -> bool {
        self.read().entries.contains_key(key)
    }

    /// `None` if there is no such object. This decodes nothing, and does not count as a read.
    pub(crate) fn is_terminating(&self, key: &K::Key) -> Option<bool> {
        let value = self.read().entries.get(key)?.value.clone();
        Some(View::new(&value, self.codec()).is_terminating())
    }

    /// Whether the indexes that `query` needs are complete.
    pub(crate) fn can_serve(&self, query: &Query<K>) -> bool {
        self.read().can_serve(query)
    }

    /// Adds the indexes that `query` needs, and brings up to `most` entries up to date with them.
    pub(crate) fn extend_indexes(&self, query: &Query<K>, most: usize) {
        let (indexes, batch) = {
            let mut state = self.write();
            state.add_indexes(query);
            (state.indexes.clone(), state.unindexed(most))
        };
        let mut found = Vec::new();
        for entry in &batch {
            let view = View::new(&entry.value, self.codec());
            let missing = indexes[entry.indexed..].iter();
            let terms = missing.flat_map(|index| index.terms(&entry.key, &view));
            found.push(terms.collect::<Vec<_>>());
        }
        let mut state = self.write();
        for (entry, terms) in batch.iter().zip(found) {
            state.add_terms(entry, &terms, indexes.len());
        }
        state.note_indexed();
        // The caller comes straight back for the next batch, so let those who wait go first.
        RwLockWriteGuard::unlock_fair(state);
    }

    /// Decodes and filters, which is done outside the lock.
    pub(crate) fn select(&self, candidate: Value<K>, query: &Query<K>) -> Option<Arc<K>> {
        let codec = self.codec();
        let object = match codec.count_read(candidate) {
            Value::Decoded(object) => object,
            encoded if query.is_served_by_lookups() => codec.peek(&encoded),
            encoded => {
                // Most conditions need only the metadata.
                let view = View::new(&encoded, codec);
                let decode = || codec.peek(&encoded);
                let matches = query.matches(&view);
                return matches.then(|| view.into_decoded().unwrap_or_else(decode));
            }
        };
        query.matches(&View::of(&object)).then_some(object)
    }

    /// Brings an object into the form that the store keeps, without storing it.
    pub(crate) fn prepare(
        &self,
        key: &K::Key,
        revision: Revision,
        partition: u32,
        content: Content<K>,
    ) -> Box<Entry<K>> {
        // An index that is added before the entry is stored is caught up with by the next query.
        let indexes = self.read().indexes.clone();
        let terms_of = |view: View<'_, K>| {
            let terms = indexes.iter().flat_map(|index| index.terms(key, &view));
            terms.collect()
        };
        let terms = content.object().map(|object| terms_of(View::of(object)));
        let value = self.codec().encode(content);
        let terms = terms.unwrap_or_else(|| terms_of(View::new(&value, self.codec())));
        Box::new(Entry {
            value,
            revision,
            claims: Box::default(),
            terms,
            indexed: indexes.len() as u32,
            partition,
        })
    }

    pub(crate) fn codec(&self) -> &Codec<K> {
        &self.0.codec
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, State<K>> {
        self.0.state.read()
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, State<K>> {
        self.0.state.write()
    }
}

impl<K: Object> Clone for Store<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Object> fmt::Debug for Store<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("len", &self.len()).finish()
    }
}
