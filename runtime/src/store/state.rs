//! What a store holds under its lock, and how a delta changes it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{
    Query,
    index::{AnyIndex, Term},
    value::{Codec, Value},
};
use crate::object::{Object, Stamp};

/// One object, ready to be stored.
pub(crate) struct Entry<K> {
    pub(crate) value: Value<K>,
    pub(crate) stamp: Stamp,
    /// Kept so that removing an entry needs neither the decoded object nor the user's function.
    pub(super) terms: Box<[Term]>,
    /// How many of the store's indexes `terms` covers.
    pub(super) indexed: u32,
    /// Which of the informer's sources it came from.
    pub(super) part: u32,
}

/// An object that exists but could not be read.
pub(crate) struct SetAside {
    pub(crate) stamp: Stamp,
    pub(crate) reason: String,
    pub(crate) part: u32,
}

/// How far one source has been applied.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub(crate) version: String,
    /// The number of the last complete list, counted from 1 as lists begin.
    pub(crate) list: u64,
}

/// What a delta did to the store.
pub(crate) struct Change<K: Object> {
    pub(crate) key: K::Key,
    pub(crate) stamp: Stamp,
    pub(crate) effect: Effect<K>,
}

pub(crate) enum Effect<K> {
    Added(Value<K>),
    Updated(Value<K>, Value<K>),
    /// `cached` is what the store held, if the source told a later state.
    Deleted {
        last: Value<K>,
        cached: Option<Value<K>>,
        missed: bool,
    },
}

/// Receives each change as it is made.
pub(crate) type Changes<'a, K> = dyn FnMut(Change<K>) + 'a;

pub(crate) struct State<K: Object> {
    /// Hashed, because each reconcile looks its object up. Walk it only through `ordered`.
    pub(crate) entries: HashMap<K::Key, Entry<K>>,
    pub(crate) set_aside: BTreeMap<K::Key, SetAside>,
    pub(crate) progress: Vec<Progress>,
    /// The keys that a read now answers differently because they were set aside or no longer are, each with whether it
    /// was mended. A drain takes them.
    pub(crate) turned: Vec<(K::Key, bool)>,
    pub(super) indexes: Vec<AnyIndex<K>>,
    /// How many of `indexes` cover every entry. The others are yet to cover `unindexed`.
    complete: usize,
    unindexed: Vec<K::Key>,
    /// Every index in one set, so there are no buckets to leave behind. `None` only bounds a range.
    postings: BTreeSet<(Term, Option<K::Key>)>,
}

impl<K: Object> State<K> {
    pub(super) fn new(parts: usize) -> Self {
        Self {
            entries: HashMap::default(),
            set_aside: BTreeMap::new(),
            progress: vec![Progress::default(); parts],
            turned: Vec::new(),
            indexes: Vec::new(),
            complete: 0,
            unindexed: Vec::new(),
            postings: BTreeSet::new(),
        }
    }

    pub(crate) fn put(
        &mut self,
        key: K::Key,
        mut entry: Entry<K>,
        codec: &Codec<K>,
        changes: &mut Changes<'_, K>,
    ) {
        self.evict_other_uid(&key, entry.stamp, changes);
        self.turned.extend(
            self.set_aside
                .remove_entry(&key)
                .map(|(key, _)| (key, true)),
        );
        catch_up(&self.indexes, &key, &mut entry, codec);
        let (new, stamp) = (entry.value.clone(), entry.stamp);
        // The store's own key is reused, so that postings and queues share its memory.
        let known = self.entries.get_key_value(&key);
        let key = known.map_or(key, |(key, _)| key.clone());
        let old_terms = known.map_or(&[][..], |(_, old)| &old.terms);
        if old_terms != &*entry.terms {
            for &term in old_terms {
                self.postings.remove(&(term, Some(key.clone())));
            }
            self.postings
                .extend(entry.terms.iter().map(|&term| (term, Some(key.clone()))));
        }
        let effect = match self.entries.insert(key.clone(), entry) {
            Some(old) => Effect::Updated(old.value, new),
            None => Effect::Added(new),
        };
        changes(Change { key, stamp, effect });
    }

    /// The last state that did decode stays, because the object is not deleted.
    pub(crate) fn put_aside(&mut self, key: K::Key, aside: SetAside, changes: &mut Changes<'_, K>) {
        self.evict_other_uid(&key, aside.stamp, changes);
        if self.set_aside.insert(key.clone(), aside).is_none() {
            self.turned.push((key, false));
        }
    }

    fn evict_other_uid(&mut self, key: &K::Key, stamp: Stamp, changes: &mut Changes<'_, K>) {
        if self
            .entries
            .get(key)
            .is_some_and(|old| old.stamp.uid != stamp.uid)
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
        self.turned.extend(
            self.set_aside
                .remove_entry(key)
                .map(|(key, _)| (key, false)),
        );
        let Some((key, old)) = self.entries.remove_entry(key) else {
            return;
        };
        for &term in &old.terms {
            self.postings.remove(&(term, Some(key.clone())));
        }
        if self.entries.capacity() > 4096 && self.entries.len() < self.entries.capacity() / 8 {
            self.entries.shrink_to_fit();
        }
        let cached = last.is_some().then(|| old.value.clone());
        let effect = Effect::Deleted {
            last: last.unwrap_or(old.value),
            cached,
            missed,
        };
        changes(Change {
            key,
            stamp: old.stamp.of_deletion(),
            effect,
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
            .filter(|(key, entry)| keep(key, entry))
            .collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries
    }

    /// The keys from source `part` that are not `listed`.
    pub(crate) fn unlisted(&self, part: u32, listed: impl Fn(&K::Key) -> bool) -> Vec<K::Key> {
        let stored = self
            .ordered(|key, entry| entry.part == part && !listed(key))
            .into_iter()
            .map(|(key, _)| key);
        let aside = self
            .set_aside
            .iter()
            .filter(|(key, aside)| aside.part == part && !listed(key));
        stored.chain(aside.map(|(key, _)| key)).cloned().collect()
    }

    /// The latest stamp under `key`, whether the object decoded or not.
    pub(crate) fn stamp(&self, key: &K::Key) -> Option<Stamp> {
        self.set_aside
            .get(key)
            .map(|aside| aside.stamp)
            .or_else(|| Some(self.entries.get(key)?.stamp))
    }

    /// Whether the indexes that `query` looks up cover every entry.
    pub(super) fn can_serve(&self, query: &Query<K>) -> bool {
        query.lookups().all(|(index, _)| {
            self.indexes[..self.complete]
                .iter()
                .any(|known| known.id == index.id)
        })
    }

    /// Adds the indexes that `query` needs, and brings `most` entries up to date with them.
    pub(super) fn extend_indexes(&mut self, query: &Query<K>, most: usize, codec: &Codec<K>) {
        for (index, _) in query.lookups() {
            if self.indexes.iter().all(|known| known.id != index.id) {
                self.indexes.push(index.clone());
                #[expect(
                    clippy::disallowed_methods,
                    reason = "the postings come out the same in any order"
                )]
                let keys = self.entries.keys().cloned().collect();
                self.unindexed = keys;
            }
        }
        for key in self
            .unindexed
            .drain(self.unindexed.len().saturating_sub(most)..)
        {
            let Some(entry) = self.entries.get_mut(&key) else {
                continue;
            };
            let known = entry.terms.len();
            catch_up(&self.indexes, &key, entry, codec);
            self.postings.extend(
                entry.terms[known..]
                    .iter()
                    .map(|&term| (term, Some(key.clone()))),
            );
        }
        if self.unindexed.is_empty() {
            (self.unindexed, self.complete) = (Vec::new(), self.indexes.len());
        }
    }

    /// Every match of `query` and perhaps more, not decoded. The state must be able to serve it.
    pub(crate) fn candidates(&self, query: &Query<K>) -> Vec<Value<K>> {
        let terms: Vec<_> = query.lookups().map(|(_, term)| term).collect();
        let postings = |term| {
            self.postings
                .range((term, None)..)
                .take_while(move |posting| posting.0 == term)
        };
        let rarest = match terms[..] {
            [] => {
                return self
                    .ordered(|_, _| true)
                    .iter()
                    .map(|(_, entry)| entry.value.clone())
                    .collect();
            }
            [only] => only,
            _ => {
                // Walking them side by side finds the rarest term in no more steps than it has objects.
                let mut walks: Vec<_> = terms.iter().map(|&term| postings(term)).collect();
                loop {
                    if let Some(at) = walks.iter_mut().position(|walk| walk.next().is_none()) {
                        break terms[at];
                    }
                }
            }
        };
        let entries = postings(rarest).filter_map(|(_, key)| self.entries.get(key.as_ref()?));
        let found = entries.filter(|entry| {
            terms
                .iter()
                .all(|term| *term == rarest || entry.terms.contains(term))
        });
        found.map(|entry| entry.value.clone()).collect()
    }
}

/// Adds the terms of the indexes that are newer than the entry.
fn catch_up<K: Object>(
    indexes: &[AnyIndex<K>],
    key: &K::Key,
    entry: &mut Entry<K>,
    codec: &Codec<K>,
) {
    let missing = &indexes[entry.indexed as usize..];
    if !missing.is_empty() {
        let object = codec.decode(&entry.value);
        let added = missing.iter().flat_map(|index| index.terms(key, &object));
        entry.terms = entry.terms.iter().copied().chain(added).collect();
        entry.indexed = indexes.len() as u32;
    }
}

#[cfg(test)]
mod tests;
