//! What the handles and the tasks of one informer share, and the drain that empties its FIFO.

use std::{
    any::Any,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    vec,
};

use parking_lot::Mutex;

use super::{
    fifo::DeltaFifo,
    listener::{Listener, Notice},
    metrics::Metrics,
    partition::Partition,
};
use crate::{
    error::contain,
    notifier::Notifier,
    object::Object,
    pacer::Pacer,
    store::{Change, Decodability, State, Store},
};

pub(crate) type Transform<K> = Arc<dyn Fn(&mut K) + Send + Sync>;

/// Whatever the maker of an informer wants to know of it when a user hands it back.
pub(crate) type Origin = Arc<dyn Any + Send + Sync>;

/// The state of one informer. Reflectors push to the FIFO, and only a drain changes the objects in
/// the store.
///
/// A drain applies the FIFO under `listeners`, so a listener hears of exactly the changes after the
/// state that it joined at. Under that it takes `fifo`, and then the store's lock. It calls the
/// listeners under no lock, and ends before the next drain begins.
pub(super) struct Shared<K: Object> {
    pub(super) name: String,
    pub(super) store: Store<K>,
    pub(super) partitions: Vec<Partition<K>>,
    pub(super) transform: Option<Transform<K>>,
    pub(super) origin: Option<Origin>,
    pub(super) fifo: Mutex<DeltaFifo<K>>,
    pub(super) listeners: Mutex<Vec<Weak<dyn Listener<K>>>>,
    pub(super) drains_begun: AtomicU64,
    pub(super) drains_ended: AtomicU64,
    /// Notified after a push to the FIFO.
    pub(super) pushed: Notifier,
    /// Notified when a drain has changed the store, again when it ends, and when a source fails.
    pub(super) applied: Notifier,
    /// Notified after a request for a new list or watch.
    pub(super) requests: Notifier,
    /// Held by the one run that follows the sources.
    pub(super) running: tokio::sync::Mutex<Option<Untold<K>>>,
    pub(super) metrics: Metrics,
}

/// The rest of a drain. It outlives a run that is dropped, so that the next run finishes it.
pub(super) struct Untold<K: Object> {
    listeners: Vec<Weak<dyn Listener<K>>>,
    changes: vec::IntoIter<Change<K>>,
    decodability_changes: Vec<(K::Key, Decodability)>,
    has_presence_changed: bool,
    has_listed: bool,
}

impl<K: Object> Shared<K> {
    pub(super) async fn has_room(&self) {
        self.applied
            .wait_until(|| !self.fifo.lock().is_full())
            .await;
    }

    pub(super) async fn requested(&self, partition: &Partition<K>) {
        self.requests.wait_until(|| partition.has_request()).await;
    }

    pub(super) async fn drained(&self) {
        self.applied
            .wait_until(|| self.fifo.lock().is_empty())
            .await;
    }

    pub(super) async fn listeners_told(&self) {
        let begun = self.drains_begun.load(SeqCst);
        self.applied
            .wait_until(|| self.drains_ended.load(SeqCst) >= begun)
            .await;
    }

    pub(super) fn is_draining(&self) -> bool {
        self.drains_ended.load(SeqCst) < self.drains_begun.load(SeqCst)
    }

    pub(super) async fn keep_draining(&self, untold: &mut Option<Untold<K>>) {
        loop {
            if let Some(rest) = untold {
                self.tell(rest).await;
                *untold = None;
                self.drains_ended.fetch_add(1, SeqCst);
                self.applied.notify();
            }
            self.pushed
                .wait_until(|| !self.fifo.lock().is_empty())
                .await;
            *untold = Some(self.apply());
            self.applied.notify();
        }
    }

    /// Begins a drain: applies everything in the FIFO.
    fn apply(&self) -> Untold<K> {
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| listener.strong_count() > 0);
        self.drains_begun.fetch_add(1, SeqCst);
        let fifo = std::mem::replace(&mut *self.fifo.lock(), DeltaFifo::new());

        let mut changes = Vec::new();
        let mut state = self.store.write();
        let was_present = state.is_present();
        let lists = |state: &State<K>| state.progress.iter().map(|it| it.list).sum::<u64>();
        let lists_before = lists(&state);
        fifo.apply(&mut state, &mut |change| {
            self.metrics.changed(&change.effect);
            if !listeners.is_empty() {
                changes.push(change);
            }
        });
        let decodability_changes = std::mem::take(&mut state.decodability_changes);
        let has_presence_changed = state.is_present() != was_present;
        let has_listed = lists(&state) != lists_before;
        let weight = state.weight;
        drop(state);
        if let Some(working_set) = self.store.codec().working_set() {
            working_set.weigh(weight);
        }
        Untold {
            listeners: listeners.clone(),
            changes: changes.into_iter(),
            decodability_changes,
            has_presence_changed,
            has_listed,
        }
    }

    /// One change can wake thousands of keys, so this yields between changes.
    async fn tell(&self, untold: &mut Untold<K>) {
        let listeners: Vec<_> = untold.listeners.iter().filter_map(Weak::upgrade).collect();
        let mut pacer = Pacer::new();
        for change in &mut untold.changes {
            self.tell_one(&change, &listeners);
            pacer.step().await;
        }
        for (key, decodability) in &untold.decodability_changes {
            for listener in &listeners {
                listener.decodability_changed(key, *decodability);
            }
        }
        for listener in &listeners {
            if untold.has_presence_changed {
                listener.presence_changed();
            }
            if untold.has_listed {
                listener.listed();
            }
        }
    }

    fn tell_one(&self, change: &Change<K>, listeners: &[Arc<dyn Listener<K>>]) {
        let notice = Notice::new(change, self.store.codec());
        for listener in listeners {
            if contain(|| listener.notify(&notice)).is_none() {
                let informer = &self.name;
                tracing::error!(informer, key = %change.key, "a listener panicked on a change");
            }
        }
    }
}
