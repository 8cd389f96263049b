//! What a store holds under its lock, and how a delta changes it.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    index::{AnyIndex, Term},
    postings::Postings,
    query::Query,
    value::Value,
};
use crate::object::{Claims, Object, Revision};

/// A table with room for more entries than this shrinks once it is less than an eighth full.
const LARGEST_SPARSE_TABLE: usize = 4096;

/// One object, ready to be stored.
pub(crate) struct Entry<K> {
    pub(crate) value: Value<K>,
    pub(crate) revision: Revision,
    pub(crate) claims: Claims,
    /// Kept so that removing an entry needs neither the decoded object nor the user's function.
    pub(super) terms: Box<[Term]>,
    /// How many of the store's indexes `terms` covers.
    pub(super) indexed: u32,
    /// Which of the informer's sources it came from.
    pub(super) partition: u32,
}

/// An object that exists, but cannot be decoded and is skipped.
pub(crate) struct UndecodableObject {
    pub(crate) revision: Revision,
    pub(crate) reason: String,
    pub(crate) partition: u32,
}

/// What became of an object that cannot be decoded, or could not be until now.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Decodability {
    Broken,
    Fixed,
    Deleted,
}

/// The version of a source whose collection does not exist, such as a kind without its CRD.
pub(crate) const ABSENT: &str = "(absent)";

/// How far one source has been applied.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// The source's version, which in Kubernetes is a `resourceVersion`.
    pub(crate) version: String,
    /// The number of the last complete list, counted from 1 as lists begin.
    pub(crate) list: u64,
}

/// What a delta did to the store.
pub(crate) struct Change<K: Object> {
    pub(crate) key: K::Key,
    pub(crate) revision: Revision,
    pub(crate) effect: Effect<K>,
    /// A list showed it, so it may be several writes in one.
    pub(crate) is_from_list: bool,
}

pub(crate) enum Effect<K> {
    Added(Value<K>),
    /// The old state and the new one.
    Updated(Value<K>, Value<K>),
    Deleted {
        last: Value<K>,
        /// What the store held, if the source told a later state.
        cached: Option<Value<K>>,
        /// No event told of the deletion. It was inferred from a list, or from a new uid.
        missed: bool,
    },
}

/// Receives each change as it is made.
pub(crate) type Changes<'a, K> = dyn FnMut(Change<K>) + 'a;

/// An entry that is older than an index, copied so that its terms can be found outside the lock.
pub(super) struct Unindexed<K: Object> {
    pub(super) key: K::Key,
    pub(super) value: Value<K>,
    /// How many of the store's indexes it covers.
    pub(super) indexed: usize,
}

/// The objects of one store, their indexes, and how far each source has been applied.
///
/// Invariants:
/// - `postings` has exactly the terms of the entries, each with its entry's key.
/// - `indexes` only grows, and an entry's terms cover the first `indexed` of them.
/// - An entry that does not cover them all is in `unindexed`.
/// - If a key is in both `entries` and `undecodable`, they have the same uid, and the entry is the
///   last state that could be decoded.
///
/// It takes no lock, and lives under the store's. Each [`Changes`] callback runs under that too,
/// but it calls no index function and decodes nothing.
pub(crate) struct State<K: Object> {
    /// Hashed, because each reconcile looks its object up. Walk it only through `ordered`.
    ///
    /// Entries are boxed, because up to half of the table is empty, and because a list holds them
    /// all before the table does.
    pub(crate) entries: HashMap<K::Key, Box<Entry<K>>>,
    pub(crate) undecodable: BTreeMap<K::Key, UndecodableObject>,
    pub(crate) progress: Vec<Progress>,
    /// The keys that a read now answers differently, because they have become undecodable or no
    /// longer are. A drain takes them.
    pub(crate) decodability_changes: Vec<(K::Key, Decodability)>,
    /// The sum of the weights of the entries' values.
    pub(crate) weight: usize,
    pub(super) indexes: Vec<AnyIndex<K>>,
    /// How many of `indexes` cover every entry. The others are yet to cover `unindexed`.
    complete: usize,
    unindexed: Vec<K::Key>,
    postings: Postings<K::Key>,
}

impl<K: Object> State<K> {
    pub(super) fn new(partitions: usize) -> Self {
        Self {
            entries: HashMap::default(),
            undecodable: BTreeMap::new(),
            progress: vec![Progress::default(); partitions],
            decodability_changes: Vec::new(),
            weight: 0,
            indexes: Vec::new(),
            complete: 0,
            unindexed: Vec::new(),
            postings: Postings::new(),
        }
    }

    /// Whether every source has given a list of a collection that exists.
    pub(crate) fn is_present(&self) -> bool {
        let mut sources = self.progress.iter();
        sources.all(|progress| progress.list > 0 && progress.version != ABSENT)
    }

    /// Adds or replaces an object.
    pub(crate) fn put(&mut self, key: K::Key, entry: Box<Entry<K>>, changes: &mut Changes<'_, K>) {
        self.evict_other_uid(&key, entry.revision, changes);
        if let Some((key, _)) = self.undecodable.remove_entry(&key) {
            self.decodability_changes.push((key, Decodability::Fixed));
        }
        if (entry.indexed as usize) < self.indexes.len() {
            // An index was added while the entry was on its way. The next query completes it.
            self.complete = self.complete.min(entry.indexed as usize);
            self.unindexed.push(key.clone());
        }
        let new = entry.value.clone();
        let revision = entry.revision;
        // The store's own key is reused, so that postings and queues share its memory.
        let known = self.entries.get_key_value(&key);
        let key = known.map_or(key, |(key, _)| key.clone());
        let old_terms = known.map_or(&[][..], |(_, old)| &old.terms);
        // Most updates change no indexed value.
        if old_terms != &*entry.terms {
            self.postings.remove(old_terms, &key);
            self.postings.insert(&entry.terms, &key);
        }
        self.weight += new.weight();
        let effect = match self.entries.insert(key.clone(), entry) {
            Some(old) => {
                self.weight -= old.value.weight();
                if let (Value::Encoded(old), Value::Encoded(new)) = (&old.value, &new) {
                    new.succeed(old);
                }
                Effect::Updated(old.value, new)
            }
            None => Effect::Added(new),
        };
        changes(Change {
            key,
            revision,
            effect,
            is_from_list: false,
        });
    }

    /// Notes that an object cannot be decoded. Its last state that could stays, because the object
    /// is not deleted.
    pub(crate) fn put_undecodable(
        &mut self,
        key: K::Key,
        object: UndecodableObject,
        changes: &mut Changes<'_, K>,
    ) {
        self.evict_other_uid(&key, object.revision, changes);
        if self.undecodable.insert(key.clone(), object).is_none() {
            self.decodability_changes.push((key, Decodability::Broken));
        }
    }

    /// A new uid under a known key means that the old object was deleted unseen.
    fn evict_other_uid(&mut self, key: &K::Key, revision: Revision, changes: &mut Changes<'_, K>) {
        if let Some(old) = self.entries.get(key)
            && old.revision.uid != revision.uid
        {
            self.remove(key, None, true, changes);
        }
    }

    /// `last` is the final state, if the source told it.
    pub(crate) fn remove(
        &mut self,
        key: &K::Key,
        last: Option<Value<K>>,
        missed: bool,
        changes: &mut Changes<'_, K>,
    ) {
        if let Some((key, _)) = self.undecodable.remove_entry(key) {
            self.decodability_changes.push((key, Decodability::Deleted));
        }
        let Some((key, old)) = self.entries.remove_entry(key) else {
            return;
        };
        self.postings.remove(&old.terms, &key);
        self.weight -= old.value.weight();
        let capacity = self.entries.capacity();
        if capacity > LARGEST_SPARSE_TABLE && self.entries.len() < capacity / 8 {
            self.entries.shrink_to_fit();
        }
        let effect = match last {
            Some(last) => Effect::Deleted {
                last,
                cached: Some(old.value),
                missed,
            },
            None => Effect::Deleted {
                last: old.value,
                cached: None,
                missed,
            },
        };
        changes(Change {
            key,
            revision: old.revision.of_deletion(),
            effect,
            is_from_list: false,
        });
    }

    /// The entries whose key and entry `keep` accepts, in key order.
    pub(crate) fn ordered(
        &self,
        keep: impl Fn(&K::Key, &Entry<K>) -> bool,
    ) -> Vec<(&K::Key, &Entry<K>)> {
        #[expect(clippy::disallowed_methods, reason = "it is sorted next")]
        let mut entries: Vec<_> = self
            .entries
            .iter()
            .map(|(key, entry)| (key, &**entry))
            .filter(|(key, entry)| keep(key, entry))
            .collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries
    }

    /// The keys from source `partition` that are not `listed`.
    pub(crate) fn unlisted(&self, partition: u32, listed: impl Fn(&K::Key) -> bool) -> Vec<K::Key> {
        let stored = self
            .ordered(|key, entry| entry.partition == partition && !listed(key))
            .into_iter()
            .map(|(key, _)| key);
        let object = self
            .undecodable
            .iter()
            .filter(|(key, object)| object.partition == partition && !listed(key));
        stored.chain(object.map(|(key, _)| key)).cloned().collect()
    }

    /// The latest revision under `key`, whether the object decoded or not.
    pub(crate) fn revision(&self, key: &K::Key) -> Option<Revision> {
        match self.undecodable.get(key) {
            Some(undecodable) => Some(undecodable.revision),
            None => self.entries.get(key).map(|entry| entry.revision),
        }
    }

    /// Whether the indexes that `query` looks up cover every entry.
    pub(super) fn can_serve(&self, query: &Query<K>) -> bool {
        let complete = &self.indexes[..self.complete];
        query
            .lookups()
            .all(|lookup| complete.iter().any(|known| known.id == lookup.index.id))
    }

    /// Adds the indexes that `query` needs.
    pub(super) fn add_indexes(&mut self, query: &Query<K>) {
        for lookup in query.lookups() {
            if self.indexes.iter().all(|known| known.id != lookup.index.id) {
                self.indexes.push(lookup.index.clone());
                #[expect(
                    clippy::disallowed_methods,
                    reason = "the postings come out the same in any order"
                )]
                let keys = self.entries.keys().cloned().collect();
                self.unindexed = keys;
            }
        }
    }

    /// Up to `most` of the entries that some index does not cover.
    pub(super) fn unindexed(&self, most: usize) -> Vec<Unindexed<K>> {
        let copy = |key: &K::Key| {
            // It may have been deleted since the index was added.
            let entry = self.entries.get(key)?;
            Some(Unindexed {
                key: key.clone(),
                value: entry.value.clone(),
                indexed: entry.indexed as usize,
            })
        };
        let last = self.unindexed.iter().rev().take(most);
        last.filter_map(copy).collect()
    }

    /// Makes an entry cover the first `indexed` indexes, unless it has changed since it was copied.
    pub(super) fn add_terms(&mut self, copy: &Unindexed<K>, terms: &[Term], indexed: usize) {
        if let Some(entry) = self.entries.get_mut(&copy.key)
            && entry.value.is(&copy.value)
            && entry.indexed as usize == copy.indexed
        {
            entry.terms = [&entry.terms, terms].concat().into();
            entry.indexed = indexed as u32;
            self.postings.insert(terms, &copy.key);
        }
    }

    /// Crosses off the entries that every index covers by now.
    pub(super) fn note_indexed(&mut self) {
        let is_done = |key: &mut K::Key| {
            let entry = self.entries.get(key);
            entry.is_none_or(|entry| entry.indexed as usize == self.indexes.len())
        };
        while self.unindexed.pop_if(is_done).is_some() {}
        if self.unindexed.is_empty() {
            // It still has room for every key.
            self.unindexed = Vec::new();
            self.complete = self.indexes.len();
        }
    }

    /// Every match of `query` and perhaps more, in key order and for a read. `None` while an index
    /// that it needs is not complete.
    pub(crate) fn candidates(&self, query: &Query<K>) -> Option<Vec<Value<K>>> {
        if !self.can_serve(query) {
            return None;
        }
        let conditions: Vec<_> = query.lookups().map(|lookup| &*lookup.terms).collect();
        let Some(rarest) = self.postings.rarest(&conditions) else {
            // No index serves the query, so any object may match.
            let all = self.ordered(|_, _| true);
            return Some(
                all.iter()
                    .map(|(_, entry)| entry.value.for_read())
                    .collect(),
            );
        };
        let mut keys: Vec<_> = self.postings.keys(rarest).collect();
        if rarest.len() > 1 {
            keys.sort_unstable();
            keys.dedup();
        }
        let meets_the_others = |entry: &&Entry<K>| {
            let mut others = conditions
                .iter()
                .filter(|terms| !std::ptr::eq(**terms, rarest));
            others.all(|terms| terms.iter().any(|term| entry.terms.contains(term)))
        };
        let entries = keys
            .into_iter()
            .filter_map(|key| self.entries.get(key).map(Box::as_ref));
        let found = entries.filter(meets_the_others);
        Some(found.map(|entry| entry.value.for_read()).collect())
    }
}

#[cfg(test)]
mod tests;
