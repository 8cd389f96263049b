//! The objects of all collections, their indexes, and the one revision counter.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
    sync::Arc,
};

use tokio::time::Instant;

use super::{Change, Object, history::History};
use crate::fake::{
    base::{Failure, Json},
    kinds::{SERVICES, service},
};

/// The part of a collection that is meant.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    All,
    Namespace(&'a str),
}

/// Where an object is stored.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) collection: Arc<str>,
    key: String,
}

impl Place {
    pub(crate) fn of(collection: &Arc<str>, object: &Object) -> Self {
        Self::new(collection, object.namespace(), object.name())
    }

    pub(crate) fn new(collection: &Arc<str>, namespace: &str, name: &str) -> Self {
        Self {
            collection: collection.clone(),
            key: key(namespace, name),
        }
    }
}

/// The keys that a list has to look at.
pub(crate) struct Span {
    from: String,
    /// The first that is left out.
    to: String,
}

impl Span {
    /// `name` narrows it if a selector asks for one object of a namespace, or of the cluster.
    pub(super) fn new(namespace: Option<&str>, name: Option<&str>) -> Self {
        let (from, to) = match (namespace, name) {
            (None, _) => (String::new(), char::MAX.into()),
            // The digit follows the slash.
            (Some(namespace), None) => (key(namespace, ""), format!("{namespace}0")),
            (Some(namespace), Some(name)) => (key(namespace, name), key(namespace, name) + "\0"),
        };
        Self { from, to }
    }

    pub(crate) fn after(self, namespace: &str, name: &str) -> Self {
        // This is the least key that is greater than the named one.
        Self {
            from: self.from.max(key(namespace, name) + "\0"),
            ..self
        }
    }
}

#[derive(Clone, Default)]
struct Collection {
    objects: BTreeMap<String, Arc<Object>>,
    history: History,
}

/// All stored objects. It checks nothing, and takes no lock: the cluster's covers it.
///
/// - Each change raises `revision` by one, and goes into its collection's history and into `fresh`.
/// - `by_uid`, `by_owner` and `allocated` index the objects that are stored now.
/// - Every map is ordered, so that iteration is the same in each run.
/// - A clone shares the objects themselves, which makes a snapshot cheap.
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
    /// The dependents, under their owner's uid.
    by_owner: BTreeMap<String, BTreeSet<Place>>,
    /// The cluster IPs and node ports that Services have.
    allocated: BTreeSet<String>,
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
            allocated: BTreeSet::new(),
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

    pub(crate) fn next_revision(&self) -> u64 {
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

    pub(crate) fn is_allocated(&self, address_or_port: &str) -> bool {
        self.allocated.contains(address_or_port)
    }

    pub(crate) fn dependents(&self, owner_uid: &str) -> impl Iterator<Item = &Place> {
        self.by_owner.get(owner_uid).into_iter().flatten()
    }

    /// The objects in the order of namespace and name.
    pub(crate) fn list<'a>(
        &'a self,
        collection: &str,
        scope: Scope<'_>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let prefix = match scope {
            Scope::All => String::new(),
            Scope::Namespace(namespace) => key(namespace, ""),
        };
        let found = self.collections.get(collection);
        let range = found.map(|found| found.objects.range(prefix.clone()..));
        range
            .into_iter()
            .flatten()
            .take_while(move |(key, _)| key.starts_with(&prefix))
            .map(|(_, object)| object)
    }

    /// The objects as they were at `revision`, in order. Each
    /// costs nothing until it is read, so a page does not cost more in a longer list.
    pub(crate) fn list_at<'a>(
        &'a self,
        collection: &str,
        revision: u64,
        span: &Span,
    ) -> Result<impl Iterator<Item = &'a Arc<Object>> + use<'a>, Failure> {
        // Going backwards leaves, for each object, what it was before its first later change.
        let mut undone = BTreeMap::new();
        for change in self.changes_since(collection, revision)?.rev() {
            let key = key(change.after.namespace(), change.after.name());
            if span.from <= key && key < span.to {
                undone.insert(key, change.before.as_ref());
            }
        }
        let found = self
            .collections
            .get(collection)
            .filter(|_| span.from < span.to);
        let current = found.map(|found| found.objects.range(span.from.clone()..span.to.clone()));
        let mut current = current.into_iter().flatten().peekable();
        let mut undone = undone.into_iter().peekable();
        let merged = iter::from_fn(move || {
            let next_changed = undone.peek().map(|(key, _)| key);
            if let Some((_, unchanged)) =
                current.next_if(|(key, _)| next_changed.is_none_or(|changed| *key < changed))
            {
                return Some(Some(unchanged));
            }
            let (changed, before) = undone.next()?;
            current.next_if(|(key, _)| **key == changed);
            Some(before)
        });
        Ok(merged.flatten())
    }

    /// The changes for a watch that starts after `revision`.
    pub(crate) fn replay(
        &self,
        collection: &str,
        revision: u64,
    ) -> Result<impl Iterator<Item = &Arc<Change>>, Failure> {
        let cached_from = self
            .history(collection)
            .map_or(0, |history| history.cached_from);
        let oldest = cached_from.max(self.started);
        if revision < oldest {
            return Err(Failure::expired(revision, oldest));
        }
        self.changes_since(collection, revision)
    }

    /// The revision of the collection's latest change, or at which its cache started if that was
    /// later.
    pub(crate) fn latest_change(&self, collection: &str) -> u64 {
        let latest = self.history(collection).map_or(0, |history| history.latest);
        // As a `resourceVersion`, 0 has a meaning of its own.
        latest.max(self.started).max(1)
    }

    fn history(&self, collection: &str) -> Option<&History> {
        self.collections.get(collection).map(|found| &found.history)
    }

    fn changes_since(
        &self,
        collection: &str,
        revision: u64,
    ) -> Result<impl DoubleEndedIterator<Item = &Arc<Change>> + use<'_>, Failure> {
        let history = self.history(collection);
        let oldest = history
            .map_or(0, |history| history.oldest)
            .max(self.compacted);
        if revision < oldest {
            return Err(Failure::expired(revision, oldest));
        }
        Ok(history
            .into_iter()
            .flat_map(move |history| history.since(revision)))
    }

    /// Adds an object that has always been there, and so is no change.
    pub(crate) fn preload(&mut self, collection: &Arc<str>, object: Arc<Object>) {
        let found = self.collections.entry(collection.clone()).or_default();
        found
            .objects
            .insert(key(object.namespace(), object.name()), object);
    }

    /// Stores an object made with [`Self::next_revision`], and returns the one that it replaces.
    pub(crate) fn put(
        &mut self,
        collection: &Arc<str>,
        object: Arc<Object>,
    ) -> Option<Arc<Object>> {
        let place = Place::new(collection, object.namespace(), object.name());
        let found = self.collections.entry(collection.clone()).or_default();
        let before = found.objects.insert(place.key.clone(), object.clone());
        match &before {
            None => self.index(place, &object),
            Some(before) if before.owners() != object.owners() || before.is_bootstrap() => {
                self.unindex(&place, before);
                self.index(place, &object);
            }
            // The uid cannot change, so the indexes still hold.
            Some(_) => {}
        }
        self.record(Change {
            collection: collection.clone(),
            before: before.clone(),
            after: object,
            deleted: false,
            at: Instant::now(),
        });
        before
    }

    /// Returns the object under the revision of its deletion.
    pub(crate) fn remove(&mut self, collection: &Arc<str>, object: &Arc<Object>) -> Arc<Object> {
        let place = Place::new(collection, object.namespace(), object.name());
        if let Some(found) = self.collections.get_mut(collection) {
            found.objects.remove(&place.key);
        }
        self.unindex(&place, object);
        let last = object.at_revision(self.next_revision());
        self.record(Change {
            collection: collection.clone(),
            before: Some(object.clone()),
            after: last.clone(),
            deleted: true,
            at: Instant::now(),
        });
        last
    }

    fn index(&mut self, place: Place, object: &Object) {
        for owner in object.owners() {
            let dependents = self.by_owner.entry(owner["uid"].text().into()).or_default();
            dependents.insert(place.clone());
        }
        self.by_uid.insert(object.uid().into(), place);
    }

    fn unindex(&mut self, place: &Place, object: &Object) {
        self.by_uid.remove(object.uid());
        for owner in object.owners() {
            let uid = owner["uid"].text();
            let Some(dependents) = self.by_owner.get_mut(uid) else {
                continue;
            };
            dependents.remove(place);
            if dependents.is_empty() {
                self.by_owner.remove(uid);
            }
        }
    }

    fn record(&mut self, change: Change) {
        let change = Arc::new(change);
        self.revision = change.after.revision;
        if change.collection == SERVICES.collection {
            for freed in change
                .before
                .iter()
                .flat_map(|before| service::allocations(&before.value["spec"]))
            {
                self.allocated.remove(&freed);
            }
            if !change.deleted {
                self.allocated
                    .extend(service::allocations(&change.after.value["spec"]));
            }
        }
        let found = self
            .collections
            .entry(change.collection.clone())
            .or_default();
        found.history.push(change.clone());
        self.fresh.push(change);
    }

    /// Forgets the history of one collection, as a watch cache that starts does.
    pub(crate) fn begin_history(&mut self, collection: &str) {
        let found = self.collections.entry(collection.into()).or_default();
        found.history = History::starting_at(self.revision);
    }

    pub(crate) fn restart(&mut self) {
        self.started = self.revision;
    }

    pub(crate) fn compact(&mut self) {
        self.epoch += 1;
        self.compacted = self.revision;
        for collection in self.collections.values_mut() {
            collection.history.clear();
        }
    }

    pub(crate) fn fresh(&self) -> &[Arc<Change>] {
        &self.fresh
    }

    pub(crate) fn take_fresh(&mut self) -> Vec<Arc<Change>> {
        std::mem::take(&mut self.fresh)
    }
}
