//! Turns the changes of one cache into keys of one controller.

use std::{any::Any, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use kube::core::ObjectMeta;
use prometheus::Histogram;

use super::{
    labelled::Labelled,
    predicate::{Predicate, passes},
    tracker::ReadTracker,
};
use crate::{
    cluster::{AnyCache, Cache, Key, Scope},
    controller::keys::{Cause, ChildHistory, KeyStates, TrackedRead, Trigger},
    error::{Result, contain},
    informer::{Listener, Notice},
    object::{Claims, Object, digest},
    store::{Decodability, Effect, Store, View},
};

type Mapper<K, T> = Box<dyn Fn(&View<'_, T>, &Store<K>) -> Vec<<K as Object>::Key> + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Relation {
    Owned,
    Watched,
}

impl Relation {
    /// The first word of the trigger.
    fn as_str(self) -> &'static str {
        match self {
            Self::Owned => "owned",
            Self::Watched => "watched",
        }
    }
}

/// One `owns` or `watches`.
pub(crate) struct Route<K: Object, T> {
    pub(crate) relation: Relation,
    pub(crate) predicate: Option<Predicate<T>>,
    pub(crate) mapper: Mapper<K, T>,
}

/// Everything that a controller of `K` does with one type `T`, which may be `K` itself.
///
/// It runs on the informer's task, during a drain. It takes the lock of the reconciled kind's
/// store, the tracker's and that of the key states, one after the other.
pub(crate) struct KindHandler<K: Object, T: Object> {
    pub(crate) cache: Arc<Cache<T>>,
    pub(crate) reconciled: Store<K>,
    pub(crate) keys: Arc<KeyStates<K>>,
    pub(crate) routes: Vec<Route<K, T>>,
    pub(crate) tracker: Arc<ReadTracker<K::Key, T>>,
    pub(crate) read_predicate: Option<Predicate<T>>,
    /// Set if the controller owns this kind.
    pub(crate) child_meta: Option<fn(&T) -> &ObjectMeta>,
    pub(crate) options: KindOptions,
    /// Set for `by_label`, with the scope of the reconciled kind.
    pub(crate) labelled: Option<(Labelled<K, T>, Scope)>,
}

/// What a controller has declared about a type, beside its relations.
#[derive(Clone, Copy, Default)]
pub(crate) struct KindOptions {
    pub(crate) is_optional: bool,
    /// A child that an owner reference cannot reach gets a label.
    pub(crate) is_by_label: bool,
}

impl<K: Object, T: Object> KindHandler<K, T> {
    /// The keys that `route` gives for the old and for the new object.
    fn follow(&self, route: &Route<K, T>, notice: &Notice<'_, T>) -> Vec<K::Key> {
        let mut keys = Vec::new();
        for state in notice.states() {
            match contain(|| (route.mapper)(state, &self.reconciled)) {
                Some(mapped) => keys.extend(mapped),
                None => {
                    let kind = self.cache.name();
                    tracing::error!(kind, key = %notice.change.key, "a mapper panicked");
                }
            }
        }
        // An object that is not cached runs anyway when it arrives.
        keys.retain(|key| self.reconciled.contains(key));
        keys
    }

    /// The key that a child by label names as its owner.
    fn label_owner(&self, child: &View<'_, T>) -> Option<K::Key> {
        let (labelled, scope) = self.labelled.as_ref()?;
        (labelled.owner_of)(scope, child)
    }

    /// No predicate hides a child whose owner has gone, because nothing else would delete it.
    fn wake_if_absent(&self, owner: K::Key) {
        if !self.reconciled.contains(&owner) {
            self.keys.wake(owner, Trigger::Plain("left a child"), None);
        }
    }

    /// Tells the owners of a child that it has appeared or gone. No predicate hides either.
    fn note_child(&self, owners: &[K::Key], notice: &Notice<'_, T>) {
        let note = match notice.change.effect {
            Effect::Added(_) => ChildHistory::forget,
            Effect::Deleted { .. } => ChildHistory::lose,
            Effect::Updated(..) => return,
        };
        let id = self.id_of(&notice.change.key);
        for owner in owners {
            self.keys
                .with_children(owner, |children| note(children, id));
        }
    }

    fn id_of(&self, child: &T::Key) -> u64 {
        digest((self.cache.name(), child))
    }

    fn wake(
        &self,
        relation: &str,
        mut keys: Vec<K::Key>,
        changed: &T::Key,
        cause: impl FnOnce() -> Option<Cause>,
    ) {
        if keys.is_empty() {
            return;
        }
        keys.sort_unstable();
        keys.dedup();
        let trigger =
            Trigger::Related(format!("{relation} {} {changed}", self.cache.name()).into());
        let cause = cause();
        for key in keys {
            self.keys.wake(key, trigger.clone(), cause);
        }
    }
}

impl<K: Object, T: Object> Listener<T> for KindHandler<K, T> {
    fn notify(&self, notice: &Notice<'_, T>) {
        let changed = &notice.change.key;
        let cause = || self.keys.cause_of(notice.change);
        for route in &self.routes {
            if !passes(route.predicate.as_ref(), notice) {
                continue;
            }
            let keys = self.follow(route, notice);
            if route.relation == Relation::Owned {
                self.note_child(&keys, notice);
            }
            self.wake(route.relation.as_str(), keys, changed, cause);
        }
        if let Some(child) = &notice.after
            && let Some(owner) = self.label_owner(child)
        {
            self.wake_if_absent(owner);
        }
        let readers = self
            .tracker
            .readers(notice, || passes(self.read_predicate.as_ref(), notice));
        self.wake("read", readers, changed, cause);
    }

    fn decodability_changed(&self, key: &T::Key, _: Decodability) {
        self.wake("read", self.tracker.readers_of(key), key, || None);
    }

    fn presence_changed(&self) {
        let trigger = Trigger::Related(format!("read {} installed", self.cache.name()).into());
        for key in self.tracker.readers_of_presence() {
            self.keys.wake(key, trigger.clone(), None);
        }
    }

    fn listed(&self) {
        if !self.is_owned() {
            return;
        }
        let trigger = Trigger::Related(format!("owned {} listed", self.cache.name()).into());
        for key in self.keys.with_unseen_children() {
            self.keys.wake(key, trigger.clone(), None);
        }
    }
}

/// A [`KindHandler`] whose cached type is erased.
pub(crate) trait AnyKindHandler<K: Object>: Any + Send + Sync {
    /// Begins to listen.
    fn attach(self: Arc<Self>);

    /// Queues the keys that have no object but a cached child by label.
    fn wake_absent_owners(&self);

    fn tracked_reads(&self) -> usize;

    fn options(&self) -> KindOptions;

    /// The scope of its cache, if that is in a cluster.
    fn scope(&self) -> Option<&Scope>;

    fn is_present(&self) -> bool;

    fn track_presence(&self, reader: K::Key) -> TrackedRead;

    fn is_owned(&self) -> bool;

    /// Those of the cached object.
    fn claims(&self, key: &Key) -> Option<Claims>;

    fn track_child(&self, reader: K::Key, child: &Key) -> Option<TrackedRead>;

    /// What a child is called in its owner's history.
    fn child_id(&self, child: &Key) -> u64;

    /// The metadata of a child, from the cache. If the child has left the cache, its owner's history
    /// says so by the time that this returns.
    fn child<'a>(
        &'a self,
        key: &'a Key,
        waited: &'a Histogram,
    ) -> BoxFuture<'a, Result<Option<ObjectMeta>>>;

    /// The metadata of the cached children that name `owner` in their annotation.
    fn children_by_label<'a>(
        &'a self,
        owner: &'a K::Key,
        waited: &'a Histogram,
    ) -> BoxFuture<'a, Result<Vec<ObjectMeta>>>;
}

impl<K: Object, T: Object> AnyKindHandler<K> for KindHandler<K, T> {
    fn attach(self: Arc<Self>) {
        self.cache
            .informer()
            .listen(Arc::downgrade(&self) as _, |_| {});
    }

    fn wake_absent_owners(&self) {
        if self.labelled.is_none() {
            return;
        }
        let store = self.cache.informer().store();
        let children: Vec<_> = {
            let state = store.read();
            let entries = state.ordered(|_, _| true).into_iter();
            entries.map(|(_, child)| child.value.clone()).collect()
        };
        for child in children {
            if let Some(owner) = self.label_owner(&View::new(&child, store.codec())) {
                self.wake_if_absent(owner);
            }
        }
    }

    fn tracked_reads(&self) -> usize {
        self.tracker.len()
    }

    fn options(&self) -> KindOptions {
        self.options
    }

    fn scope(&self) -> Option<&Scope> {
        self.cache.scope()
    }

    fn is_present(&self) -> bool {
        self.cache.is_present()
    }

    fn track_presence(&self, reader: K::Key) -> TrackedRead {
        self.tracker.track_presence(reader)
    }

    fn is_owned(&self) -> bool {
        self.child_meta.is_some()
    }

    fn claims(&self, key: &Key) -> Option<Claims> {
        self.cache.cached_claims(key)
    }

    fn track_child(&self, reader: K::Key, child: &Key) -> Option<TrackedRead> {
        let child = self.cache.store_key(child)?.clone();
        Some(self.tracker.track_key(reader, child))
    }

    fn child_id(&self, child: &Key) -> u64 {
        self.cache
            .store_key(child)
            .map_or(0, |child| self.id_of(child))
    }

    fn child<'a>(
        &'a self,
        key: &'a Key,
        waited: &'a Histogram,
    ) -> BoxFuture<'a, Result<Option<ObjectMeta>>> {
        let read = async move {
            let (Some(key), Some(meta)) = (self.cache.store_key(key), self.child_meta) else {
                return Ok(None);
            };
            let informer = self.cache.informer();
            let Some(child) = self.cache.find(key, waited).await? else {
                informer.listeners_told().await;
                return Ok(None);
            };
            let view = View::new(&child, informer.store().codec());
            let metadata = view.head().unwrap_or_else(|| meta(view.object()));
            Ok(Some(metadata.clone()))
        };
        read.boxed()
    }

    fn children_by_label<'a>(
        &'a self,
        owner: &'a K::Key,
        waited: &'a Histogram,
    ) -> BoxFuture<'a, Result<Vec<ObjectMeta>>> {
        let read = async move {
            let (Some((labelled, _)), Some(meta)) = (&self.labelled, self.child_meta) else {
                return Ok(Vec::new());
            };
            let query = (labelled.children_of)(owner);
            let children = self.cache.list(&query, waited).await?;
            Ok(children.iter().map(|child| meta(child).clone()).collect())
        };
        read.boxed()
    }
}
