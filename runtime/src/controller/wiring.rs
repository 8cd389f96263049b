//! Turns the changes of one cache into keys of one controller.

use std::{any::Any, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use kube::core::{ApiResource, ObjectMeta};
use prometheus::Histogram;

use super::{
    Predicate,
    dispatcher::{Dispatcher, Trigger},
    predicate::passes,
    tracker::{Read, Tracker},
};
use crate::{
    cluster::{Key, same_resource, scope_of},
    error::{Result, contain},
    informer::{Informer, Listener, Notice},
    object::{Object, Stamp},
    queue::Priority,
    store::{Effect, Store},
};

pub(super) type Mapper<K, T> = Box<dyn Fn(&T, &Store<K>) -> Vec<<K as Object>::Key> + Send + Sync>;

/// One `owns` or `watches`.
pub(super) struct Route<K: Object, T> {
    pub(super) how: &'static str,
    pub(super) predicate: Option<Predicate<T>>,
    pub(super) mapper: Mapper<K, T>,
}

/// Listens to the reconciled kind itself.
pub(super) struct Primary<K: Object> {
    pub(super) dispatcher: Arc<Dispatcher<K>>,
    pub(super) predicate: Option<Predicate<K>>,
    pub(super) keep_deleted: bool,
    /// Set if an object can leave a selector with our finalizer on it.
    pub(super) can_strand: bool,
}

impl<K: Object> Primary<K> {
    pub(super) fn attach(self: &Arc<Self>, informer: &Informer<K>) {
        informer.listen(Arc::downgrade(self) as _, |state| {
            state
                .ordered(|_, _| true)
                .into_iter()
                .for_each(|(key, _)| self.dispatcher.queue.add(key.clone(), Priority::Low));
        });
    }
}

impl<K: Object> Listener<K> for Primary<K> {
    fn notify(&self, notice: &Notice<'_, K>) {
        let (key, stamp) = (notice.change.key.clone(), Some(notice.change.stamp));
        match &notice.change.effect {
            Effect::Deleted { last, missed, .. } => {
                if self.can_strand
                    && !missed
                    && notice.before().is_some_and(|last| !last.is_terminating())
                {
                    tracing::warn!(%key, "the object left the selector with our finalizer; it cannot be deleted until it matches again");
                }
                self.dispatcher
                    .deleted(key, self.keep_deleted.then(|| last.clone()));
            }
            Effect::Added(_) => self.dispatcher.wake(key, Trigger::Plain("created"), stamp),
            Effect::Updated(..) if passes(self.predicate.as_ref(), notice) => {
                self.dispatcher.wake(key, Trigger::Plain("changed"), stamp);
            }
            Effect::Updated(..) => {}
        }
    }

    fn turned(&self, key: &K::Key, mended: bool) {
        if mended {
            self.dispatcher
                .wake(key.clone(), Trigger::Plain("mended"), None);
        }
    }
}

/// Everything that a controller does with one type.
pub(super) struct Wiring<K: Object, T: Object> {
    pub(super) informer: Informer<T>,
    pub(super) reconciled: Store<K>,
    pub(super) dispatcher: Arc<Dispatcher<K>>,
    pub(super) routes: Vec<Route<K, T>>,
    pub(super) tracker: Arc<Tracker<K::Key, T>>,
    pub(super) read_predicate: Option<Predicate<T>>,
    /// Set if the controller owns this kind.
    pub(super) child_meta: Option<fn(&T) -> &ObjectMeta>,
}

impl<K: Object, T: Object> Wiring<K, T> {
    fn wake(&self, how: &str, mut keys: Vec<K::Key>, cause: &T::Key, stamp: Option<Stamp>) {
        if keys.is_empty() {
            return;
        }
        keys.sort_unstable();
        keys.dedup();
        let trigger = Trigger::Related(format!("{how} {} {cause}", self.informer.name()).into());
        for key in keys {
            self.dispatcher.wake(key, trigger.clone(), stamp);
        }
    }
}

impl<K: Object, T: Object> Listener<T> for Wiring<K, T> {
    fn notify(&self, notice: &Notice<'_, T>) {
        let (cause, stamp) = (&notice.change.key, Some(notice.change.stamp));
        for route in self
            .routes
            .iter()
            .filter(|route| passes(route.predicate.as_ref(), notice))
        {
            let map = |object| {
                contain(|| (route.mapper)(object, &self.reconciled)).unwrap_or_else(|| {
                    tracing::error!(kind = self.informer.name(), key = %notice.change.key, "a mapper panicked");
                    Vec::new()
                })
            };
            let mut keys: Vec<_> = notice.objects().flat_map(map).collect();
            // An object that is not cached runs anyway when it arrives.
            keys.retain(|key| self.reconciled.contains(key));
            self.wake(route.how, keys, cause, stamp);
        }
        let mut readers = Vec::new();
        self.tracker.readers(
            notice,
            || passes(self.read_predicate.as_ref(), notice),
            &mut readers,
        );
        self.wake("read", readers, cause, stamp);
    }

    fn turned(&self, key: &T::Key, _: bool) {
        self.wake("read", self.tracker.readers_of(key), key, None);
    }
}

/// A [`Wiring`] whose cached type is erased.
pub(super) trait AnyWiring<K: Object>: Any + Send + Sync {
    fn attach(self: Arc<Self>);

    fn tracked_reads(&self) -> usize;

    /// Whether the controller owns this resource, under whichever Rust type.
    fn owns(&self, resource: &ApiResource) -> bool;

    fn track_child(&self, reader: K::Key, key: &Key) -> Option<Read>;

    fn child<'a>(
        &'a self,
        key: &'a Key,
        waited: &'a Histogram,
    ) -> BoxFuture<'a, Result<Option<ObjectMeta>>>;
}

/// A kind that is owned is a Kubernetes kind, but that is not in the bounds here.
fn as_key_of<T: Object>(key: &Key) -> Option<&T::Key> {
    (key as &dyn Any).downcast_ref()
}

impl<K: Object, T: Object> AnyWiring<K> for Wiring<K, T> {
    fn attach(self: Arc<Self>) {
        self.informer.listen(Arc::downgrade(&self) as _, |_| {});
    }

    fn tracked_reads(&self) -> usize {
        self.tracker.len()
    }

    fn owns(&self, resource: &ApiResource) -> bool {
        self.child_meta.is_some()
            && scope_of(&self.informer)
                .is_some_and(|scope| same_resource(&scope.resource, resource))
    }

    fn track_child(&self, reader: K::Key, key: &Key) -> Option<Read> {
        Some(self.tracker.track_key(reader, as_key_of::<T>(key)?.clone()))
    }

    fn child<'a>(
        &'a self,
        key: &'a Key,
        waited: &'a Histogram,
    ) -> BoxFuture<'a, Result<Option<ObjectMeta>>> {
        async move {
            let Some((key, meta)) = as_key_of::<T>(key).zip(self.child_meta) else {
                return Ok(None);
            };
            Ok(self
                .informer
                .get_fresh(key, waited)
                .await?
                .map(|child| meta(&child).clone()))
        }
        .boxed()
    }
}
