//! What etcd and the watch cache hold: the objects, one revision counter, and a bounded history for each collection.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::Object;
use crate::fake::{failure::Failure, json::Json};

const HISTORY_CHANGES: usize = 1000;
const HISTORY_BYTES: usize = 16 << 20;
/// A watch cache keeps at least this many changes, and more only while they are younger than this.
const CACHE_KEEPS: (usize, Duration) = (100, Duration::from_secs(75));

/// One step of the history.
pub(crate) struct Change {
    pub(crate) collection: Arc<str>,
    pub(crate) before: Option<Arc<Object>>,
    /// After a deletion, the last content under the deletion's version.
    pub(crate) after: Arc<Object>,
    pub(crate) deleted: bool,
    pub(crate) at: Instant,
}

/// Where an object is stored.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) collection: Arc<str>,
    key: String,
}

impl Place {
    pub(crate) fn new(collection: &Arc<str>, namespace: &str, name: &str) -> Self {
        Self {
            collection: collection.clone(),
            key: key(namespace, name),
        }
    }
}

#[derive(Clone, Default)]
struct Collection {
    objects: BTreeMap<String, Arc<Object>>,
    history: VecDeque<Arc<Change>>,
    history_bytes: usize,
    /// The history holds every change after this version.
    oldest: u64,
    /// A watch can resume from this version on. Pages come from etcd, which remembers longer.
    cached_from: u64,
    latest: u64,
}

#[derive(Clone)]
pub(crate) struct Storage {
    pub(crate) revision: u64,
    /// Counts the compactions, each of which voids the continue tokens from before it.
    pub(crate) epoch: u64,
    compacted: u64,
    /// The revision at which the server, and with it every watch cache, last started.
    started: u64,
    collections: BTreeMap<Arc<str>, Collection>,
    by_uid: BTreeMap<String, Place>,
    by_owner: BTreeMap<String, BTreeSet<Place>>,
    /// Changes that the watches have not been told of.
    fresh: Vec<Arc<Change>>,
}

fn key(namespace: &str, name: &str) -> String {
    [namespace, name].join("/")
}

impl Storage {
    pub(crate) fn new() -> Self {
        Self {
            revision: 0,
            epoch: 0,
            compacted: 0,
            started: 0,
            collections: BTreeMap::new(),
            by_uid: BTreeMap::new(),
            by_owner: BTreeMap::new(),
            fresh: Vec::new(),
        }
    }

    /// A copy of `backup` with no history, in which no continue token from `current` is valid.
    pub(crate) fn restored(backup: &Self, current: &Self) -> Self {
        let mut restored = Self {
            epoch: current.epoch,
            ..backup.clone()
        };
        restored.compact();
        restored.restart();
        restored
    }

    pub(crate) fn next_version(&self) -> u64 {
        self.revision + 1
    }

    pub(crate) fn object_count(&self) -> usize {
        self.by_uid.len()
    }

    pub(crate) fn get(
        &self,
        collection: &str,
        namespace: &str,
        name: &str,
    ) -> Option<&Arc<Object>> {
        self.collections
            .get(collection)?
            .objects
            .get(&key(namespace, name))
    }

    pub(crate) fn at(&self, place: &Place) -> Option<&Arc<Object>> {
        self.collections
            .get(&place.collection)?
            .objects
            .get(&place.key)
    }

    pub(crate) fn place_of(&self, uid: &str) -> Option<&Place> {
        self.by_uid.get(uid)
    }

    pub(crate) fn dependents(&self, owner_uid: &str) -> impl Iterator<Item = &Place> {
        self.by_owner.get(owner_uid).into_iter().flatten()
    }

    /// The objects of one namespace, or of all for `""`, in order.
    pub(crate) fn list(
        &self,
        collection: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &Arc<Object>> {
        let prefix = if namespace.is_empty() {
            String::new()
        } else {
            key(namespace, "")
        };
        let range = self
            .collections
            .get(collection)
            .map(|found| found.objects.range(prefix.clone()..));
        range
            .into_iter()
            .flatten()
            .take_while(move |(key, _)| key.starts_with(&prefix))
            .map(|(_, object)| object)
    }

    /// The objects as they were at `version`, in order, from after the one named `after`.
    pub(crate) fn list_at(
        &self,
        collection: &str,
        version: u64,
        after: (&str, &str),
    ) -> Result<Vec<&Arc<Object>>, Failure> {
        let mut undone = BTreeMap::new();
        for change in self.changes_since(collection, version)?.rev() {
            undone.insert(
                key(change.after.namespace(), change.after.name()),
                change.before.as_ref(),
            );
        }
        let Some(found) = self.collections.get(collection) else {
            return Ok(Vec::new());
        };
        let start = key(after.0, after.1) + "\0";
        let unchanged = found
            .objects
            .range(start.clone()..)
            .filter(|(key, _)| !undone.contains_key(*key));
        let mut all: Vec<(&str, _)> = unchanged
            .map(|(key, object)| (key.as_str(), object))
            .collect();
        all.extend(
            undone
                .range(start..)
                .filter_map(|(key, object)| Some((key.as_str(), (*object)?))),
        );
        all.sort_by_key(|(key, _)| *key);
        Ok(all.into_iter().map(|(_, object)| object).collect())
    }

    /// The changes for a watch that starts after `version`.
    pub(crate) fn replay(
        &self,
        collection: &str,
        version: u64,
    ) -> Result<impl Iterator<Item = &Arc<Change>>, Failure> {
        let oldest = self
            .collections
            .get(collection)
            .map_or(0, |found| found.cached_from)
            .max(self.started);
        if version < oldest {
            Err(Failure::expired(version, oldest))
        } else {
            self.changes_since(collection, version)
        }
    }

    /// The version of the collection's latest change, or at which its cache started if that was later.
    pub(crate) fn latest_change(&self, collection: &str) -> u64 {
        // Version 0 has a meaning of its own.
        self.collections
            .get(collection)
            .map_or(0, |found| found.latest)
            .max(self.started)
            .max(1)
    }

    fn changes_since(
        &self,
        collection: &str,
        version: u64,
    ) -> Result<impl DoubleEndedIterator<Item = &Arc<Change>>, Failure> {
        let found = self.collections.get(collection);
        let oldest = found.map_or(0, |found| found.oldest).max(self.compacted);
        if version < oldest {
            return Err(Failure::expired(version, oldest));
        }
        let history = found.map(|found| &found.history).into_iter();
        Ok(history.flat_map(move |all| {
            all.range(all.partition_point(|change| change.after.version <= version)..)
        }))
    }

    /// Stores an object made with [`Self::next_version`], and returns the one that it replaces.
    pub(super) fn put(
        &mut self,
        collection: &Arc<str>,
        object: Arc<Object>,
    ) -> Option<Arc<Object>> {
        let place = Place::new(collection, object.namespace(), object.name());
        let objects = &mut self
            .collections
            .entry(collection.clone())
            .or_default()
            .objects;
        let before = objects.insert(place.key.clone(), object.clone());
        if before
            .as_ref()
            .is_none_or(|before| before.owners() != object.owners())
        {
            if let Some(before) = &before {
                self.unindex(&place, before);
            }
            for owner in object.owners() {
                self.by_owner
                    .entry(owner["uid"].text().into())
                    .or_default()
                    .insert(place.clone());
            }
            self.by_uid.insert(object.uid().into(), place);
        }
        self.record(collection, before.clone(), object, false);
        before
    }

    /// Returns the object under the version of its deletion.
    pub(super) fn remove(&mut self, collection: &Arc<str>, object: &Arc<Object>) -> Arc<Object> {
        let place = Place::new(collection, object.namespace(), object.name());
        if let Some(found) = self.collections.get_mut(collection) {
            found.objects.remove(&place.key);
        }
        self.unindex(&place, object);
        let last = object.at_version(self.next_version());
        self.record(collection, Some(object.clone()), last.clone(), true);
        last
    }

    fn unindex(&mut self, place: &Place, object: &Object) {
        self.by_uid.remove(object.uid());
        for uid in object.owners().iter().map(|owner| owner["uid"].text()) {
            if self
                .by_owner
                .get_mut(uid)
                .is_some_and(|places| places.remove(place) && places.is_empty())
            {
                self.by_owner.remove(uid);
            }
        }
    }

    fn record(
        &mut self,
        collection: &Arc<str>,
        before: Option<Arc<Object>>,
        after: Arc<Object>,
        deleted: bool,
    ) {
        self.revision = after.version;
        let change = Arc::new(Change {
            collection: collection.clone(),
            before,
            after,
            deleted,
            at: Instant::now(),
        });
        let found = self.collections.entry(collection.clone()).or_default();
        found.history_bytes += change.after.size;
        found.history.push_back(change.clone());
        while found.history.len() > HISTORY_CHANGES || found.history_bytes > HISTORY_BYTES {
            let Some(dropped) = found.history.pop_front() else {
                break;
            };
            found.history_bytes -= dropped.after.size;
            found.oldest = dropped.after.version;
        }
        let stale = found
            .history
            .partition_point(|old| change.at - old.at > CACHE_KEEPS.1);
        if let Some(last) = stale
            .min(found.history.len().saturating_sub(CACHE_KEEPS.0))
            .checked_sub(1)
        {
            found.cached_from = found.history[last].after.version;
        }
        found.latest = self.revision;
        self.fresh.push(change);
    }

    /// Forgets the history of one collection, as a watch cache that starts does.
    pub(super) fn begin_history(&mut self, collection: &str) {
        let found = self.collections.entry(collection.into()).or_default();
        let objects = std::mem::take(&mut found.objects);
        *found = Collection {
            objects,
            oldest: self.revision,
            latest: self.revision,
            ..<_>::default()
        };
    }

    pub(crate) fn restart(&mut self) {
        self.started = self.revision;
    }

    pub(crate) fn compact(&mut self) {
        self.epoch += 1;
        self.compacted = self.revision;
        for collection in self.collections.values_mut() {
            collection.history.clear();
            collection.history_bytes = 0;
        }
    }

    pub(crate) fn fresh(&self) -> &[Arc<Change>] {
        &self.fresh
    }

    pub(crate) fn take_fresh(&mut self) -> Vec<Arc<Change>> {
        std::mem::take(&mut self.fresh)
    }
}
