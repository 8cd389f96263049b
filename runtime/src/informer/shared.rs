//! What the handles and the tasks of one informer share, and the drain that empties its FIFO.

use std::{
    any::Any,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;

use super::{
    fifo::DeltaFifo,
    listener::{Listener, Notice},
    metrics::Metrics,
    partition::Partition,
};
use crate::{error::contain, notifier::Notifier, object::Object, store::Store};

pub(crate) type Transform<K> = Arc<dyn Fn(&mut K) + Send + Sync>;

/// Whatever the maker of an informer wants to know of it when a user hands it back.
pub(crate) type Origin = Arc<dyn Any + Send + Sync>;

/// The state of one informer. Reflectors push to the FIFO, and only [`drain`](Self::drain) changes
/// the objects in the store.
///
/// `listeners` is held through a whole drain, so whoever holds it sees a store of which every
/// listener has been told. Under it a drain takes `fifo`, then the store's lock, and releases each
/// before it calls a listener.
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
    /// Notified after a drain.
    pub(super) applied: Notifier,
    /// Notified after a request for a new list.
    pub(super) requests: Notifier,
    /// Held by the one run that follows the sources.
    pub(super) running: tokio::sync::Mutex<()>,
    pub(super) metrics: Metrics,
}

impl<K: Object> Shared<K> {
    pub(super) async fn has_room(&self) {
        self.applied
            .wait_until(|| !self.fifo.lock().is_full())
            .await;
    }

    pub(super) async fn list_requested(&self, partition: &Partition<K>) {
        self.requests
            .wait_until(|| partition.is_list_requested())
            .await;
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

    pub(super) async fn keep_draining(&self) {
        loop {
            self.pushed
                .wait_until(|| !self.fifo.lock().is_empty())
                .await;
            self.drains_begun.fetch_add(1, SeqCst);
            self.drain();
            self.drains_ended.fetch_add(1, SeqCst);
            self.applied.notify();
        }
    }

    /// Applies everything in the FIFO, and then tells the listeners.
    fn drain(&self) {
        let registered = self.listeners.lock();
        let listeners: Vec<_> = registered.iter().filter_map(Weak::upgrade).collect();
        let codec = self.store.codec();
        let fifo = std::mem::replace(&mut *self.fifo.lock(), DeltaFifo::new());

        let mut changes = Vec::new();
        let mut state = self.store.write();
        fifo.apply(&mut state, codec, &mut |change| {
            self.metrics.changed(&change.effect);
            if !listeners.is_empty() {
                changes.push(change);
            }
        });
        let decodability_changes = std::mem::take(&mut state.decodability_changes);
        drop(state);

        for change in changes {
            let notice = Notice::new(&change, codec);
            for listener in &listeners {
                if contain(|| listener.notify(&notice)).is_none() {
                    let informer = &self.name;
                    tracing::error!(informer, key = %change.key, "a listener panicked on a change");
                }
            }
        }
        for (key, decodability) in decodability_changes {
            for listener in &listeners {
                listener.decodability_changed(&key, decodability);
            }
        }
    }
}
