//! Everything behind the cluster's lock.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    Fault, Request, StreamingLists,
    controllers::{Agenda, Collector},
    feed::Feed,
    replicas::{Replica, Replicas},
    seats::Seats,
    server::{Server, WebhookCalls},
    storage::Change,
    wire::{Backend, Caches, Call, Content, Delivery, OpenWatches, Reply, Step, WatchId},
};

const LOGGED_REQUESTS: usize = 100_000;
const LONGEST_EXPECTED_RETRY: Duration = Duration::from_secs(60);
const LONGEST_EXPECTED_BOOKMARK: Duration = Duration::from_secs(1);
/// How long a manager holds its other requests back after a 429 for its Lease.
const ELECTION_HOLD: Duration = Duration::from_secs(3);
/// The index of the link of `FakeCluster::client`, which no name leads to.
pub(crate) const DEFAULT_LINK: usize = 0;

pub(crate) type Interceptor = Arc<Mutex<dyn FnMut(&Request) -> Option<Fault> + Send>>;

/// The faults in force on one link.
#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) partitioned: bool,
    /// The plurals whose events are held back. Here and in `lags`, `*` stands for all.
    pub(crate) held: BTreeSet<String>,
    pub(crate) lags: BTreeMap<String, Duration>,
    pub(crate) interceptors: Vec<Interceptor>,
    pub(crate) seats: Option<Seats>,
}

impl Faults {
    pub(crate) fn delivery(&self, plural: &str) -> Delivery {
        if self.held.contains(plural) || self.held.contains("*") {
            return Delivery::Held;
        }
        let lag = self.lags.get(plural).or(self.lags.get("*"));
        Delivery::After(lag.copied().unwrap_or_default())
    }
}

/// What all clones of a `Link` share.
pub(crate) struct LinkState {
    pub(crate) name: String,
    pub(crate) faults: Faults,
}

impl LinkState {
    fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            faults: Faults::default(),
        }
    }
}

/// All that changes in a cluster.
///
/// - Whoever changes what is stored calls [`Self::publish`] before releasing the lock. So nobody
///   sees a change that the watches have not been given, or garbage that is yet to be collected.
/// - `links` only grows, so an index stays valid.
///
/// Its methods take no lock, and run no code of the user's but a conversion.
pub(crate) struct State {
    pub(crate) server: Server,
    pub(crate) caches: Caches,
    pub(crate) watches: OpenWatches,
    pub(crate) links: Vec<LinkState>,
    pub(crate) replicas: Replicas,
    pub(crate) log: VecDeque<Request>,

    /// How many requests were ever logged.
    pub(crate) logged: usize,
    /// Asked before the interceptors of any link, and during a partition too.
    pub(crate) guard: Option<Interceptor>,
    /// Why RBAC first refused a request of the link with this index.
    pub(crate) denials: BTreeMap<usize, String>,
    pub(crate) collector: Collector,
    /// One for each `Nodes`.
    pub(crate) feeds: Vec<Weak<Feed>>,
    /// Counts requests, changes and delivered events, except those of leases.
    pub(crate) activity: u64,
    pub(crate) on_activity: Arc<Notify>,
    /// Shared with each request that a fault is delaying, so that its count tells whether there is
    /// one.
    pub(crate) delayed: Arc<()>,
    /// When the last client that waits for a `Retry-After` or a bookmark may go on.
    pub(crate) retry_due: Option<Instant>,
    /// The first change of the latest transaction, unless a request made it and so the log has it.
    pub(crate) direct_change: Option<Arc<Change>>,
    /// Whether a request made the changes that are yet to be published.
    request_changed: bool,
}

impl State {
    pub(crate) fn new(server: Server, streaming_lists: StreamingLists) -> Self {
        Self {
            server,
            caches: Caches::new(streaming_lists),
            watches: OpenWatches::default(),
            links: vec![LinkState::new("client")],
            replicas: Replicas::default(),
            log: VecDeque::new(),

            logged: 0,
            guard: None,
            denials: BTreeMap::new(),
            collector: Collector::default(),
            feeds: Vec::new(),
            activity: 0,
            on_activity: Arc::default(),
            delayed: Arc::default(),
            retry_due: None,
            direct_change: None,
            request_changed: false,
        }
    }

    /// The index of the link called `name`, which is added if there is none.
    pub(crate) fn link_index(&mut self, name: &str) -> usize {
        let mut named = DEFAULT_LINK + 1..self.links.len();
        if let Some(index) = named.find(|&index| self.links[index].name == name) {
            return index;
        }
        self.links.push(LinkState::new(name));
        self.links.len() - 1
    }

    /// The managers that serve the webhook configuration or the CRD of this name.
    pub(crate) fn reachable(&self, name: &str) -> Vec<Arc<Replica>> {
        self.replicas
            .serving(name, |link| !self.links[link].faults.partitioned)
    }

    fn note_reachable_converters(&self) {
        for (name, converter) in &self.server.converters {
            converter.set_reachable(!self.reachable(name).is_empty());
        }
    }

    /// `None` if a webhook must first answer the question that is left in `calls`.
    pub(crate) fn answer(
        &mut self,
        link: usize,
        call: &Call,
        calls: &mut Option<WebhookCalls>,
    ) -> Option<Reply> {
        self.note_reachable_converters();
        if self.server.hosted.is_empty() {
            return Some(self.route(link, call));
        }
        let so_far = calls
            .take()
            .unwrap_or_else(|| WebhookCalls::new(call.user.clone()));
        let random = self.server.begin_attempt(so_far);
        let mut reply = self.route(link, call);
        *calls = self.server.end_attempt(random);
        let calls = calls.as_mut().filter(|calls| calls.question.is_none())?;
        reply.warnings.append(&mut calls.warnings);
        Some(reply)
    }

    fn route(&mut self, link: usize, call: &Call) -> Reply {
        let mut backend = Backend {
            server: &mut self.server,
            caches: &self.caches,
            watches: &mut self.watches,
            denials: &mut self.denials,
        };
        backend.answer(link, call)
    }

    pub(crate) fn record(&mut self, request: Request) {
        tracing::trace!(%request);
        self.request_changed = request.changed;
        if counts_as_activity(&request.resource) {
            self.note_activity();
        }
        if self.log.len() == LOGGED_REQUESTS {
            self.log.pop_front();
        }
        self.log.push_back(request);
        self.logged += 1;
    }

    /// Makes `settle` wait for a client that obeys the `Retry-After` of this reply, or that has
    /// opened a brief watch for the sake of its bookmark, as a new leader does.
    pub(crate) fn expect_return(&mut self, reply: &Reply) {
        if let Content::Watch(id) = reply.content
            && let Some(due) = self.watches.get_mut(id).and_then(|it| it.next_bookmark())
            && due <= Instant::now() + LONGEST_EXPECTED_BOOKMARK
        {
            self.retry_due = self.retry_due.max(Some(due));
        }
        let wait = reply.retry_after.map(Duration::from_secs);
        if let Some(wait) = wait.filter(|wait| *wait <= LONGEST_EXPECTED_RETRY) {
            self.expect_silence(wait);
        }
    }

    /// Makes `settle` wait for a manager whose election found no seat.
    pub(crate) fn expect_election_hold(&mut self) {
        self.expect_silence(ELECTION_HOLD);
    }

    fn expect_silence(&mut self, wait: Duration) {
        self.retry_due = self.retry_due.max(Some(Instant::now() + wait));
    }

    fn note_activity(&mut self) {
        self.activity += 1;
        self.on_activity.notify_waiters();
    }

    /// Lets the controllers finish what the latest changes set off, and tells everyone. Says
    /// whether there were any.
    pub(crate) fn publish(&mut self) -> bool {
        self.collector.finish_deletions(&mut self.server);
        let by_request = std::mem::take(&mut self.request_changed);
        let changes = self.server.storage.take_fresh();
        for change in &changes {
            self.watches.publish(change);
            if counts_as_activity(&change.collection) {
                self.note_activity();
            }
        }
        for collection in self.server.redefined.drain(..) {
            self.watches.retire(&collection);
            // After a helper, the test expects the kind at once.
            if by_request {
                self.caches.restart(collection);
            }
        }
        for change in changes
            .iter()
            .filter(|change| Agenda::follows(&change.collection))
        {
            for feed in self.live_feeds() {
                feed.send(|news| news.changes.push(change.clone()));
            }
        }
        self.direct_change = if by_request {
            None
        } else {
            changes.first().cloned()
        };
        !changes.is_empty()
    }

    /// Forgets the feeds of the simulated nodes that have stopped.
    pub(crate) fn live_feeds(&mut self) -> impl Iterator<Item = Arc<Feed>> {
        self.feeds.retain(|feed| feed.strong_count() > 0);
        self.feeds.iter().filter_map(Weak::upgrade)
    }

    pub(crate) fn step_watch(&mut self, id: WatchId) -> Step {
        self.note_reachable_converters();
        let Some(queue) = self.watches.get_mut(id) else {
            return Step::End;
        };
        let kind = queue.kind();
        let counts = counts_as_activity(&kind.plural);
        let delivery = self.links[queue.link].faults.delivery(&kind.plural);
        let revision = self.caches.revision(&self.server.storage, &kind.collection);
        let step = queue.step(delivery, revision, Instant::now());
        if counts && !matches!(step, Step::Wait { .. }) {
            self.note_activity();
        }
        step
    }
}

/// A leader renews its lease for ever, so leases must not keep a cluster from counting as settled.
pub(crate) fn counts_as_activity(plural: &str) -> bool {
    plural != "leases"
}
