//! Informers: a cache that follows a source, and tells subscribers of each change.
//!
//! ```text
//! ListerWatcher -> reflector -> DeltaFIFO -> Store -> subscribers
//! ```
//!
//! - The store ends equal to the source after any fault, and never holds part of a list.
//! - A subscriber hears of a change only after the store has it, and cannot hold up the informer.
//! - An object that does not decode is skipped. It stops no other, and is not taken as deleted.

mod backlog;
mod builder;
mod fifo;
mod listener;
mod metrics;
mod partition;
mod reflector;
mod shared;
mod subscription;

use std::{
    fmt,
    sync::{Arc, Weak},
};

use futures::future::{OptionFuture, join_all, join3};
use prometheus::Registry;

pub use self::{
    builder::InformerBuilder,
    subscription::{Event, Subscription},
};
pub(crate) use self::{
    listener::{Listener, Notice},
    shared::Transform,
};
use self::{
    partition::Partition,
    reflector::Reflector,
    shared::{Origin, Shared},
};
use crate::{
    clock::Clock,
    error::{Error, ErrorKind},
    notifier::Notifier,
    object::Object,
    source::Remedy,
    store::{State, Store},
};

/// Keeps a [`Store`] equal to a source. Clones are handles to the same informer.
///
/// For Kubernetes objects, get one from an [`InformerFactory`](crate::InformerFactory).
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// use futures::StreamExt;
/// use trimtab::{informer::{Event, Informer}, source::Memory};
/// # #[derive(Clone)] struct Disk(u64);
/// # impl trimtab::Object for Disk { type Key = u64; fn key(&self) -> u64 { self.0 } }
///
/// let disks = Memory::new();
/// let informer = Informer::builder("disks", disks.clone()).build();
/// tokio::spawn(informer.run());
///
/// let mut events = informer.subscribe();
/// disks.insert(Disk(7));
/// assert!(matches!(events.next().await, Some(Event::Added(disk)) if disk.0 == 7));
/// # }
/// ```
pub struct Informer<K: Object>(Arc<Shared<K>>);

impl<K: Object> Informer<K> {
    /// Follows the source until the future is dropped. While one run is going on, another only
    /// waits for its turn.
    pub fn run(&self) -> impl Future<Output = ()> + Send + use<K> {
        self.clone().run_with(Clock::system())
    }

    pub(crate) async fn run_with(self, clock: Clock) {
        let shared = &*self.0;
        let mut untold = shared.running.lock().await;
        let partitions = 0..shared.partitions.len();
        let reflectors = partitions.map(|index| Reflector::new(shared, index, &clock).run());
        let working_set = shared.store.codec().working_set();
        let sweeping = OptionFuture::from(working_set.map(|set| set.keep_sweeping()));
        let draining = shared.keep_draining(&mut untold);
        join3(join_all(reflectors), draining, sweeping).await;
    }

    /// The cache.
    pub fn store(&self) -> &Store<K> {
        &self.0.store
    }

    /// Waits until the store holds a complete list.
    pub async fn synced(&self) {
        self.0.applied.wait_until(|| self.has_synced()).await;
    }

    /// Fails, with the cause, while the store has no complete list or the source refuses to be
    /// followed.
    pub fn health(&self) -> Result<(), Error> {
        for (partition, lists_done) in self.0.partitions.iter().zip(self.lists_done()) {
            let has_list = lists_done > 0;
            let cause = match partition.error() {
                Some(error) if !has_list || error.remedy == Remedy::Refused => error.to_string(),
                None if !has_list => "the first list is not complete".to_owned(),
                _ => continue,
            };
            return Err(Error::new(
                ErrorKind::NotSynced,
                format!("{} is not synced: {cause}", self.name()),
            ));
        }
        Ok(())
    }

    /// Exports the `trimtab_informer_*` metrics. A factory or a manager does this for its own
    /// informers.
    pub fn register_metrics(&self, registry: &Registry) -> Result<(), Error> {
        let shared = Arc::downgrade(&self.0);
        let refresh = move || {
            if let Some(shared) = shared.upgrade() {
                Informer(shared).refresh_gauges();
            }
        };
        let what = format!("the informer {:?}", self.name());
        self.0.metrics.group.register(registry, &what, refresh)
    }
}

// What the layers above use.
impl<K: Object> Informer<K> {
    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }

    /// Whether both are handles to one informer.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn has_synced(&self) -> bool {
        let state = self.store().read();
        state.progress.iter().all(|progress| progress.list > 0)
    }

    /// Whether the last attempt of some source has failed.
    pub(crate) fn is_failing(&self) -> bool {
        let mut partitions = self.0.partitions.iter();
        partitions.any(|partition| partition.error().is_some())
    }

    pub(crate) fn lists_begun(&self, partition: usize) -> u64 {
        self.0.partitions[partition].lists_begun()
    }

    /// For each partition, the number of the last list that the store has applied.
    pub(crate) fn lists_done(&self) -> Vec<u64> {
        let state = self.store().read();
        state
            .progress
            .iter()
            .map(|progress| progress.list)
            .collect()
    }

    /// Makes every partition list again, and returns the number that each of those lists will have.
    pub(crate) fn request_list(&self) -> Vec<u64> {
        let wanted = self
            .0
            .partitions
            .iter()
            .map(Partition::request_list)
            .collect();
        self.0.requests.notify();
        wanted
    }

    /// Makes every partition open a new watch, also one that is backing off.
    pub(crate) fn restart_watches(&self) {
        for partition in &self.0.partitions {
            partition.set_restart_requested(true);
        }
        self.0.requests.notify();
    }

    /// Asks for a list now. The future ends when the store has applied it.
    pub(crate) fn relist(&self) -> impl Future<Output = ()> + Send {
        let wanted = self.request_list();
        self.wait_for_state(move |state| {
            let mut partitions = state.progress.iter().zip(&wanted);
            partitions
                .all(|(progress, wanted)| progress.list >= *wanted)
                .then_some(())
        })
    }

    /// Calls `check` under the store's lock, now and after each drain, until it gives a value.
    pub(crate) async fn wait_for_state<T>(
        &self,
        mut check: impl FnMut(&State<K>) -> Option<T>,
    ) -> T {
        self.applied()
            .wait_for(|| check(&self.store().read()))
            .await
    }

    /// Notified after each change of the store.
    pub(crate) fn applied(&self) -> &Notifier {
        &self.0.applied
    }

    pub(crate) fn count_live_check(&self) {
        self.0.metrics.live_checks.inc();
    }

    /// Shows `replay` the current state, and `listener` every change after that state for as long
    /// as it lives.
    pub(crate) fn listen(&self, listener: Weak<dyn Listener<K>>, replay: impl FnOnce(&State<K>)) {
        let mut listeners = self.0.listeners.lock();
        replay(&self.0.store.read());
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
    }

    /// Ends when the listeners have been told of every change that the store showed before.
    pub(crate) async fn listeners_told(&self) {
        self.0.listeners_told().await;
    }

    /// Shows `look` a state of which every listener has been told. Returns `false` without doing so
    /// during a drain.
    fn between_drains(&self, look: impl FnOnce(&State<K>)) -> bool {
        let _no_new_drain = self.0.listeners.lock();
        if self.0.is_draining() {
            return false;
        }
        look(&self.0.store.read());
        true
    }

    fn refresh_gauges(&self) {
        let metrics = &self.0.metrics;
        metrics.synced.set(self.health().is_ok().into());
        let silence = self.0.partitions.iter().map(Partition::silence).max();
        metrics
            .silence
            .set(silence.unwrap_or_default().as_secs_f64());
        let state = self.store().read();
        metrics.objects.set(state.entries.len() as i64);
        metrics.undecodable.set(state.undecodable.len() as i64);
    }
}

impl<K: Object> Clone for Informer<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Object> fmt::Debug for Informer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Informer").field(&self.0.name).finish()
    }
}
