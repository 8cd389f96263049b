//! Informers: a cache that follows a source, and tells subscribers of each change.
//!
//! ```text
//! ListerWatcher -> reflector -> DeltaFIFO -> Store -> subscribers
//! ```
//!
//! - The store ends equal to the source after any fault, and never holds part of a list.
//! - A subscriber hears of a change only after the store has it, and cannot hold up the informer.
//! - An object that does not decode is set aside. It stops no other, and is not taken as deleted.

mod backlog;
mod builder;
mod fifo;
mod fresh;
mod listener;
mod metrics;
mod part;
mod reflector;
mod set;
mod subscription;

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use parking_lot::Mutex;
use prometheus::Registry;

pub use self::{
    builder::InformerBuilder,
    subscription::{Event, Subscription},
};
pub(crate) use self::{
    builder::Transform,
    fresh::{Barrier, Pending, Target},
    listener::{Listener, Notice},
    set::{AnyInformer, InformerSet},
};
use self::{
    fifo::DeltaFifo, listener::Listeners, metrics::Metrics, part::Part, reflector::Reflector,
};
use crate::{
    clock::Clock,
    error::{Error, ErrorKind},
    object::Object,
    signal::Signal,
    source::{ListerWatcher, Remedy},
    store::Store,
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

struct Shared<K: Object> {
    name: String,
    store: Store<K>,
    parts: Vec<Part<K>>,
    transform: Option<Transform<K>>,
    barrier: Option<Arc<dyn Barrier<K>>>,
    fifo: Mutex<DeltaFifo<K>>,
    /// Held through a whole drain, so that whoever holds it sees a store of which every listener knows.
    listeners: Mutex<Listeners<K>>,
    pushed: Signal,
    applied: Signal,
    requests: Signal,
    running: tokio::sync::Mutex<()>,
    metrics: Metrics,
}

impl<K: Object> Informer<K> {
    /// Starts to set up an informer over `source`. `name` appears in its logs, errors and metrics.
    pub fn builder(name: &str, source: impl ListerWatcher<K>) -> InformerBuilder<K> {
        let mut builder = InformerBuilder::new(name);
        builder.sources.push(Box::new(source));
        builder
    }

    /// Follows the source until the future is dropped. While one run is going on, another only waits for its turn.
    pub fn run(&self) -> impl Future<Output = ()> + Send + use<K> {
        self.clone().run_with(Clock::system())
    }

    async fn run_with(self, clock: Clock) {
        let shared = &*self.0;
        let _running = shared.running.lock().await;
        let reflectors = (0..shared.parts.len()).map(|id| Reflector::new(shared, id, &clock).run());
        let drain = async {
            loop {
                shared
                    .pushed
                    .wait_until(|| !shared.fifo.lock().is_empty())
                    .await;
                shared.drain();
            }
        };
        futures::future::join(futures::future::join_all(reflectors), drain).await;
    }

    /// The cache.
    pub fn store(&self) -> &Store<K> {
        &self.0.store
    }

    /// A stream of the cached objects and then of every change.
    pub fn subscribe(&self) -> Subscription<K> {
        Subscription::new(self)
    }

    /// Waits until the store holds a complete list.
    pub async fn synced(&self) {
        self.0
            .applied
            .wait_until(|| {
                self.0
                    .store
                    .read()
                    .progress
                    .iter()
                    .all(|progress| progress.list > 0)
            })
            .await;
    }

    /// Fails, with the cause, while the store has no complete list or the source refuses to be followed.
    pub fn health(&self) -> Result<(), Error> {
        let progress = self.0.store.read().progress.clone();
        for (part, progress) in self.0.parts.iter().zip(progress) {
            let cause = match part.error() {
                Some(error) if progress.list == 0 || error.remedy == Remedy::Refused => {
                    error.to_string()
                }
                None if progress.list == 0 => "the first list is not complete".to_owned(),
                _ => continue,
            };
            return Err(Error::new(
                ErrorKind::NotSynced,
                format!("{} is not synced: {cause}", self.name()),
            ));
        }
        Ok(())
    }

    /// Exports the `trimtab_informer_*` metrics. A factory or a manager does this for its own informers.
    pub fn register_metrics(&self, registry: &Registry) -> Result<(), Error> {
        let shared = Arc::downgrade(&self.0);
        self.0.metrics.group.register(
            registry,
            &format!("the informer {:?}", self.name()),
            move || {
                let Some(informer) = shared.upgrade().map(Informer) else {
                    return;
                };
                let (metrics, parts) = (&informer.0.metrics, &informer.0.parts);
                metrics.synced.set(informer.health().is_ok().into());
                metrics.silence.set(
                    parts
                        .iter()
                        .map(Part::silence)
                        .max()
                        .unwrap_or_default()
                        .as_secs_f64(),
                );
                let state = informer.store().read();
                metrics.objects.set(state.entries.len() as i64);
                metrics.undecodable.set(state.set_aside.len() as i64);
            },
        )
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn barrier(&self) -> Option<&dyn Barrier<K>> {
        self.0.barrier.as_deref()
    }

    pub(crate) fn lists_begun(&self, part: usize) -> u64 {
        self.0.parts[part].lists_begun.load(SeqCst)
    }

    /// Makes every source list again, and returns the number that each of those lists will have.
    pub(crate) fn request_list(&self) -> Vec<u64> {
        let request = |part: &Part<K>| {
            let wanted = part.lists_begun.load(SeqCst) + 1;
            part.lists_wanted.fetch_max(wanted, SeqCst);
            wanted
        };
        let wanted = self.0.parts.iter().map(request).collect();
        self.0.requests.raise();
        wanted
    }
}

impl<K: Object> Shared<K> {
    async fn has_room(&self) {
        self.applied
            .wait_until(|| !self.fifo.lock().is_full())
            .await;
    }

    async fn list_requested(&self, part: &Part<K>) {
        self.requests
            .wait_until(|| part.lists_wanted.load(SeqCst) > part.lists_begun.load(SeqCst))
            .await;
    }

    async fn drained(&self) {
        self.applied
            .wait_until(|| self.fifo.lock().is_empty())
            .await;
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
