//! Everything behind the cluster's lock.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    FakeCluster, Fault, Request, StreamingLists,
    server::{Change, NODES, PODS, Server},
    wire::{Caches, Delivery, Step, Watches},
};

const LOGGED_REQUESTS: usize = 100_000;

pub(crate) type Interceptor = Arc<Mutex<dyn FnMut(&Request) -> Option<Fault> + Send>>;
pub(crate) type WriteHook = Arc<dyn Fn(&FakeCluster) + Send + Sync>;

/// The faults in force on one link.
#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) partitioned: bool,
    pub(crate) held: BTreeSet<String>,
    pub(crate) lags: BTreeMap<String, Duration>,
    pub(crate) interceptors: Vec<Interceptor>,
}

impl Faults {
    pub(crate) fn delivery(&self, plural: &str) -> Delivery {
        if self.held.contains(plural) || self.held.contains("*") {
            return Delivery::Held;
        }
        Delivery::After(
            self.lags
                .get(plural)
                .or(self.lags.get("*"))
                .copied()
                .unwrap_or_default(),
        )
    }
}

pub(crate) struct State {
    pub(crate) server: Server,
    pub(crate) caches: Caches,
    pub(crate) watches: Watches,
    /// Names and faults. The first is that of [`FakeCluster::client`], which no name leads to.
    pub(crate) links: Vec<(String, Faults)>,
    pub(crate) log: VecDeque<Request>,
    pub(crate) write_hooks: Vec<WriteHook>,
    /// Told when a pod or a node changes.
    pub(crate) node_observers: Vec<Weak<Notify>>,
    /// Counts requests, changes and delivered events, except those of leases.
    pub(crate) activity: u64,
    pub(crate) on_activity: Arc<Notify>,
    /// Shared with each request that a fault is delaying, so that its count tells whether there is one.
    pub(crate) delayed: Arc<()>,
    /// The first change of the latest transaction, unless a request made it and so the log has it.
    pub(crate) direct_change: Option<Arc<Change>>,
    pub(crate) request_changed: bool,
}

impl State {
    pub(crate) fn new(server: Server, streaming_lists: StreamingLists) -> Self {
        Self {
            server,
            caches: Caches::new(streaming_lists),
            watches: Watches::default(),
            links: vec![("client".into(), Faults::default())],
            log: VecDeque::new(),
            write_hooks: Vec::new(),
            node_observers: Vec::new(),
            activity: 0,
            on_activity: Arc::default(),
            delayed: Arc::default(),
            direct_change: None,
            request_changed: false,
        }
    }

    pub(crate) fn record(&mut self, request: Request) {
        tracing::trace!(%request);
        self.request_changed = request.changed;
        self.note_activity(request.resource == "leases");
        if self.log.len() == LOGGED_REQUESTS {
            self.log.pop_front();
        }
        self.log.push_back(request);
    }

    /// A leader renews its lease for ever, so leases must not keep a cluster from counting as settled.
    fn note_activity(&mut self, of_lease: bool) {
        if !of_lease {
            self.activity += 1;
            self.on_activity.notify_waiters();
        }
    }

    /// Lets the server finish what the latest changes set off, and tells everyone. Says whether there were any.
    pub(crate) fn publish(&mut self) -> bool {
        self.server.collect_garbage();
        let changes = self.server.storage.take_fresh();
        for change in &changes {
            self.watches.publish(change);
            self.note_activity(&*change.collection == "leases");
        }
        for collection in self.server.redefined.drain(..) {
            self.watches.retire(&collection);
            // After a helper, the test expects the kind at once.
            if self.request_changed {
                self.caches.restart(collection);
            }
        }
        if changes.iter().any(|change| {
            change.collection == PODS.collection || change.collection == NODES.collection
        }) {
            self.wake_nodes();
        }
        let (changed, by_request) = (
            !changes.is_empty(),
            std::mem::take(&mut self.request_changed),
        );
        self.direct_change = changes.into_iter().next().filter(|_| !by_request);
        changed
    }

    pub(crate) fn wake_nodes(&mut self) {
        self.node_observers.retain(|observer| {
            observer
                .upgrade()
                .inspect(|observer| observer.notify_one())
                .is_some()
        });
    }

    pub(crate) fn step_watch(&mut self, id: u64) -> Step {
        let step = self.watches.step(id, |link, kind| {
            (
                self.links[link].1.delivery(&kind.plural),
                self.caches.version(&self.server.storage, &kind.collection),
            )
        });
        if !matches!(step, Step::Wait(..)) {
            self.note_activity(self.watches.resource_of(id) == "leases");
        }
        step
    }
}
