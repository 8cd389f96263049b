//! Turns the changes of one cache into keys of one controller.

use std::{any::Any, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use kube::core::ObjectMeta;
use prometheus::Histogram;

use super::{
    predicate::{Predicate, passes},
    tracker::ReadTracker,
};
use crate::{
    cluster::{AnyCache, Cache, Key, Scope},
    controller::keys::{Cause, ChildHistory, KeyStates, TrackedRead, Trigger},
    error::{Result, contain},
    informer::{Listener, Notice},
    object::{Object, digest},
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
        let readers = self
            .tracker
            .readers(notice, || passes(self.read_predicate.as_ref(), notice));
        self.wake("read", readers, changed, cause);
    }

    fn decodability_changed(&self, key: &T::Key, _: Decodability) {
        self.wake("read", self.tracker.readers_of(key), key, || None);
    }
}

/// A [`KindHandler`] whose cached type is erased.
pub(crate) trait AnyKindHandler<K: Object>: Any + Send + Sync {
    /// Begins to listen.
    fn attach(self: Arc<Self>);

    fn tracked_reads(&self) -> usize;

    /// The scope of its cache, if the controller owns this kind.
    fn owned_scope(&self) -> Option<&Scope>;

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
}

impl<K: Object, T: Object> AnyKindHandler<K> for KindHandler<K, T> {
    fn attach(self: Arc<Self>) {
        self.cache
            .informer()
            .listen(Arc::downgrade(&self) as _, |_| {});
    }

    fn tracked_reads(&self) -> usize {
        self.tracker.len()
    }

    fn owned_scope(&self) -> Option<&Scope> {
        self.child_meta.and(self.cache.scope())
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
}
