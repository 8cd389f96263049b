//! One client's connection to the cluster, and the verbs that break it.

use std::{
    fmt, io,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::{
    FakeCluster, Fault, ReplyBody, Request,
    exchange::exchange,
    seats::Seats,
    state::{DEFAULT_LINK, Faults},
    wire::{Call, Ending},
};

/// One client's connection to a [`FakeCluster`], with faults of its own. Clones share them.
///
/// It is a [`tower::Service`], so layers can go round it before it becomes a [`kube::Client`].
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use kube::Api;
/// use trimtab_testing::{FakeCluster, Fault};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let cluster = FakeCluster::new();
/// let link = cluster.link("operator");
/// let pods = Api::<Pod>::all(link.client());
///
/// link.intercept(|request| (request.verb == "list").then_some(Fault::Status(500)));
/// assert!(pods.list(&Default::default()).await.is_err());
///
/// link.clear_faults();
/// assert!(pods.list(&Default::default()).await.is_ok());
/// # }
/// ```
#[derive(Clone)]
pub struct Link {
    pub(crate) cluster: FakeCluster,
    pub(crate) index: usize,
    user: Option<Arc<str>>,
}

impl FakeCluster {
    /// A client that meets no faults. Its default namespace is `default`, and the log calls its
    /// link `client`.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, as every [`kube::Client`] does.
    pub fn client(&self) -> kube::Client {
        Link::new(self.clone(), DEFAULT_LINK).client()
    }

    /// The connection called `name`, which has its own faults. The same name always gives the same
    /// link.
    pub fn link(&self, name: &str) -> Link {
        let index = self.lock().link_index(name);
        Link::new(self.clone(), index)
    }
}

impl Link {
    fn new(cluster: FakeCluster, index: usize) -> Self {
        Self {
            cluster,
            index,
            user: None,
        }
    }

    /// The same link and faults, but its requests are `user`'s, such as
    /// `system:serviceaccount:NAMESPACE:NAME`.
    ///
    /// What the cluster's roles and bindings do not allow that user gets 403. A cluster starts with
    /// the built-in ones. The header `Impersonate-User`, which `kubectl --as` sends, has the same effect.
    #[must_use]
    pub fn impersonating(&self, user: &str) -> Self {
        Self {
            user: Some(user.into()),
            ..self.clone()
        }
    }

    /// A client on this link, whose default namespace is `default`. It retries nothing.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, as every [`kube::Client`] does.
    pub fn client(&self) -> kube::Client {
        kube::Client::new(self.clone(), "default")
    }

    /// Ends the open watches cleanly. Here and in the other verbs, events that were not yet read
    /// are not sent.
    pub fn drop_watches(&self) {
        self.end_watches(Ending::Clean);
    }

    /// Breaks the open watches in the middle of an object.
    pub fn cut_watches(&self) {
        self.end_watches(Ending::Cut);
    }

    /// Makes the open watches stay open and send nothing, for ever. New ones work.
    pub fn silence_watches(&self) {
        self.end_watches(Ending::Silence);
    }

    /// Ends the open watches with an `ERROR` event of code 410.
    pub fn expire_watches(&self) {
        self.end_watches(Ending::Expired);
    }

    /// Holds back the watch events of a resource such as `"pods"`, or of all for `"*"`, on open and
    /// new watches.
    ///
    /// Lists still show the current state, and so do the initial events of a watch.
    pub fn hold(&self, plural: &str) {
        self.change(|faults| faults.held.insert(plural.into()));
    }

    /// Ends the [`hold`](Self::hold) that was given the same `plural`. `"*"` ends them all.
    pub fn release(&self, plural: &str) {
        self.change(|faults| {
            if plural == "*" {
                faults.held.clear();
            } else {
                faults.held.remove(plural);
            }
        });
    }

    /// Delivers each watch event of a resource this long after its change. Zero ends that.
    ///
    /// `"*"` sets it for all resources, and replaces what was set for single ones.
    pub fn lag(&self, plural: &str, lag: Duration) {
        self.change(|faults| {
            if plural == "*" {
                faults.lags.clear();
            }
            faults.lags.insert(plural.into(), lag);
        });
    }

    /// Breaks the open watches, and refuses every connection until [`heal`](Self::heal).
    pub fn partition(&self) {
        self.change(|faults| faults.partitioned = true);
        self.end_watches(Ending::Broken);
    }

    /// Ends a partition.
    pub fn heal(&self) {
        self.change(|faults| faults.partitioned = false);
    }

    /// Asks `choose` before each request which fault, if any, it meets.
    ///
    /// Interceptors are asked in the order in which they were added, until one gives a fault, and
    /// not at all during a partition. They may use the cluster and the link.
    pub fn intercept(&self, choose: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.change(|faults| faults.interceptors.push(Arc::new(Mutex::new(choose))));
    }

    /// Serves at most `seats` requests at a time, each of which takes `service_time`.
    ///
    /// The others get a plain-text 429 with `Retry-After: 1`, as from a priority level of API
    /// Priority and Fairness that rejects. A watch has a seat only while it opens.
    pub fn limit_requests(&self, seats: usize, service_time: Duration) {
        self.change(|faults| faults.seats = Some(Seats::new(seats, service_time)));
    }

    /// Ends the partition, holds, lags and the limit on requests, and removes the interceptors.
    /// What already hangs or is silent stays so.
    pub fn clear_faults(&self) {
        // The interceptors are dropped outside the lock, because what they own may need it.
        let faults = self.change(std::mem::take);
        drop(faults);
    }

    /// Changes the faults, and makes the open watches look at them again.
    fn change<T>(&self, change: impl FnOnce(&mut Faults) -> T) -> T {
        let mut state = self.cluster.lock();
        state.watches.wake(self.index);
        change(&mut state.links[self.index].faults)
    }

    fn end_watches(&self, ending: Ending) {
        self.cluster.lock().watches.interrupt(self.index, ending);
    }
}

impl<B> tower::Service<http::Request<B>> for Link
where
    B: http_body::Body<Data: Send, Error: fmt::Display + Send> + Send + 'static,
{
    type Response = http::Response<ReplyBody>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let Self {
            cluster,
            index,
            user,
        } = self.clone();
        Box::pin(async move {
            let mut call = Call::read(request).await;
            if let Some(user) = user {
                call.impersonate(&user, Vec::new());
            }
            exchange(cluster, index, call).await
        })
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.cluster.lock().links[self.index].name.clone();
        f.debug_struct("Link")
            .field("name", &name)
            .finish_non_exhaustive()
    }
}
