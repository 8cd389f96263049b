//! The handle to a fake cluster, and the controls that concern it as a whole.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use super::{
    Request, StreamingLists, base::Clock, kinds::Kind, server::Server, state::State,
    storage::Storage,
};

/// 2025-01-01T00:00:00Z.
const DEFAULT_START: Timestamp = Timestamp::constant(1_735_689_600, 0);

/// An in-memory Kubernetes API server. Clones are handles to the same one.
///
/// It waits only on tokio's clock. With that clock paused, one seed always gives
/// the same run.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use kube::{Api, api::ObjectMeta};
/// use trimtab_testing::FakeCluster;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let cluster = FakeCluster::new();
/// let api = Api::<ConfigMap>::default_namespaced(cluster.client());
///
/// let metadata = ObjectMeta { name: Some("settings".into()), ..Default::default() };
/// api.create(&Default::default(), &ConfigMap { metadata, ..Default::default() }).await?;
///
/// assert!(cluster.get::<ConfigMap>("default", "settings").is_some());
/// assert_eq!(cluster.requests()[0].verb, "create");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct FakeCluster {
    shared: Arc<Shared>,
    pub(super) clock: Clock,
}

type WriteHook = Arc<dyn Fn(&FakeCluster) + Send + Sync>;

/// What the handles to one cluster share.
///
/// `state` is "the cluster's lock". `write_hooks` may be locked under it, but not the other way
/// round. Neither is held across an await, or while a hook or an interceptor runs.
struct Shared {
    state: Mutex<State>,
    write_hooks: Mutex<Vec<WriteHook>>,
}

/// Options for a [`FakeCluster`].
#[derive(Clone, Debug)]
#[must_use]
pub struct FakeClusterBuilder {
    seed: u64,
    start_time: Timestamp,
    streaming_lists: StreamingLists,
}

/// The stored objects at one moment. See [`FakeCluster::restore`].
#[derive(Clone)]
pub struct Snapshot {
    storage: Storage,
    kinds: Vec<Arc<Kind>>,
    joining: Vec<String>,
}

impl FakeClusterBuilder {
    /// Decides the uids and the generated names. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// What the cluster's clock shows at the start. The default is the first instant of 2025, UTC.
    pub fn start_time(self, start_time: Timestamp) -> Self {
        Self { start_time, ..self }
    }

    /// Whether streaming lists are served, as they are by default.
    pub fn streaming_lists(self, streaming_lists: StreamingLists) -> Self {
        Self {
            streaming_lists,
            ..self
        }
    }

    /// Makes the cluster. To follow a paused clock, it must be made inside that runtime.
    pub fn build(self) -> FakeCluster {
        let clock = Clock::starting_at(self.start_time);
        let state = State::new(Server::new(clock, self.seed), self.streaming_lists);
        let shared = Shared {
            state: Mutex::new(state),
            write_hooks: Mutex::default(),
        };
        FakeCluster {
            shared: Arc::new(shared),
            clock,
        }
    }
}

impl FakeCluster {
    /// A cluster with the default options. It holds the namespace `default` and the three `kube-`
    /// ones.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts from the default options.
    pub fn builder() -> FakeClusterBuilder {
        FakeClusterBuilder {
            seed: 0,
            start_time: DEFAULT_START,
            streaming_lists: StreamingLists::default(),
        }
    }

    /// The cluster's time: the start time plus what has passed on tokio's clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The last 100,000 requests of all links, oldest first. The helpers and the simulated nodes
    /// make none.
    pub fn requests(&self) -> Vec<Request> {
        self.lock().log.iter().cloned().collect()
    }

    /// Empties the request log.
    pub fn clear_requests(&self) {
        self.lock().log.clear();
    }

    /// Calls `hook` after every request, helper call or step of the simulated nodes that changed
    /// what is stored.
    ///
    /// By then the request is in the log and garbage is collected. The hook runs in the task that
    /// made the change, and may use the cluster.
    pub fn on_write(&self, hook: impl Fn(&FakeCluster) + Send + Sync + 'static) {
        self.shared.write_hooks.lock().push(Arc::new(hook));
    }

    /// Forgets the history. Every continue token gets 410 from now on, and so does a watch from
    /// before the latest write. Open watches go on.
    pub fn compact(&self) {
        self.lock().server.storage.compact();
    }

    /// Kills the API server and starts it again, with all that is stored.
    ///
    /// Open watches break, and one that resumes from before the latest write gets 410. For a
    /// second, custom resources get 503. For two, watches and lists without a limit get 429.
    /// Continue tokens stay valid.
    pub fn restart(&self) {
        let mut state = self.lock();
        state.server.storage.restart();
        state.caches.restart_all();
        state.watches.break_all();
    }

    /// Saves what is stored, as a backup of etcd does.
    pub fn snapshot(&self) -> Snapshot {
        let server = &self.lock().server;
        Snapshot {
            storage: server.storage.clone(),
            kinds: server.kinds.clone(),
            joining: server.joining.clone(),
        }
    }

    /// Goes back to a snapshot, as a restore of etcd does.
    ///
    /// Each `resourceVersion` since the snapshot is used again, the history is gone, and all open
    /// watches break. A watch from a `resourceVersion` that has not been reached again gets neither
    /// an error nor events until it is.
    pub fn restore(&self, snapshot: &Snapshot) {
        let mut state = self.lock();
        state.server.storage = Storage::restored(&snapshot.storage, &state.server.storage);
        state.server.kinds = snapshot.kinds.clone();
        state.watches.break_all();
        state.server.joining = snapshot.joining.clone();
        for feed in state.live_feeds() {
            feed.send(|news| news.is_reset = true);
        }
        self.run_hooks(state);
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock()
    }

    /// The only way to change what is stored: it also tells the watches and runs the hooks.
    pub(super) fn transact<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let outcome = change(&mut state);
        if state.publish() {
            self.run_hooks(state);
        }
        outcome
    }

    #[cfg(feature = "trimtab")]
    pub(crate) fn clear_hooks(&self) {
        // They are dropped outside the lock, because what they own may need it.
        let hooks = std::mem::take(&mut *self.shared.write_hooks.lock());
        let guard = self.lock().guard.take();
        drop((hooks, guard));
    }

    /// Releases the lock first, because a hook may use the cluster.
    fn run_hooks(&self, state: MutexGuard<'_, State>) {
        let hooks = self.shared.write_hooks.lock().clone();
        drop(state);
        for hook in &hooks {
            hook(self);
        }
    }
}

impl Default for FakeCluster {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for FakeCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeCluster")
            .field("now", &self.now())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("revision", &self.storage.revision)
            .finish_non_exhaustive()
    }
}
