//! A manager's connection to its cluster.

use std::sync::Arc;

use http::{Request, Response};
use kube::{Client, client::Body};
use prometheus::Registry;
use tokio::time::Instant;

use super::{
    api::{Kind, Watch},
    authorship::{Authorship, ClientOwner},
    cache::{Cache, CacheRegistry},
    client::{Fence, Transport},
    discovery::Discovery,
    write_recorder::WriteRecorder,
};
use crate::error::Result;

/// What the controllers, the election and the informers of one manager share: the client, the write
/// fence, the caches and the metrics.
///
/// A write that goes through [`send`](Self::send) is refused once the lease is lost, and is shown
/// by every later read of a cache. Only informers and the election use the transport directly. It
/// has no lock of its own.
pub(crate) struct Cluster {
    pub(crate) transport: Transport,
    pub(crate) fence: Fence,
    pub(crate) caches: Arc<CacheRegistry>,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) authorship: Arc<Authorship>,
    pub(crate) metrics: Registry,
    recorder: WriteRecorder,
}

impl Cluster {
    /// `host` labels the metrics of its requests.
    pub(crate) fn new(client: Option<Client>, host: &str) -> Arc<Self> {
        let metrics = Registry::new();
        let transport = Transport::new(client, host, &metrics);
        let caches = Arc::new(CacheRegistry::new(metrics.clone()));
        let authorship = Arc::new(Authorship::new());
        Arc::new(Self {
            recorder: WriteRecorder::new(transport.clone(), caches.clone(), authorship.clone()),
            discovery: Arc::new(Discovery::new(transport.clone())),
            authorship,
            fence: Fence::default(),
            transport,
            caches,
            metrics,
        })
    }

    /// The cache of this type and scope, which is made if there is none.
    pub(crate) fn cache<T: Kind>(&self, watch: &Watch<T>) -> Result<Arc<Cache<T>>> {
        self.caches
            .for_watch(watch, &self.transport, &self.discovery)
    }

    /// `owner` is the run whose client sends the request, if it is one's.
    pub(crate) async fn send(
        &self,
        mut request: Request<Body>,
        owner: Option<&ClientOwner>,
    ) -> kube::Result<Response<Body>> {
        if request.method().is_safe() {
            return self.transport.send(request).await;
        }
        // The lease can be lost while a write is held back, so each attempt is checked.
        self.check_fence()?;
        request.extensions_mut().insert(self.fence.clone());
        let attempt = |request| async {
            self.check_fence()?;
            self.recorder.send(request, owner).await
        };
        self.transport.when_admitted(request, attempt).await
    }

    /// For a write that no read waits for, and that does no harm if it lands after a handover.
    pub(crate) async fn send_unrecorded(
        &self,
        mut request: Request<Body>,
    ) -> kube::Result<Response<Body>> {
        request.extensions_mut().insert(self.fence.clone());
        let attempt = |request| async {
            self.check_fence()?;
            self.transport.send_now(request).await
        };
        self.transport.when_admitted(request, attempt).await
    }

    fn check_fence(&self) -> kube::Result<()> {
        self.fence
            .check()
            .map_err(|error| kube::Error::Service(error.into()))
    }

    /// A client whose requests go through [`send`](Self::send). Making one needs a tokio runtime.
    pub(crate) fn client(self: Arc<Self>, owner: Option<Arc<ClientOwner>>) -> Client {
        let namespace = self.transport.default_namespace().to_owned();
        let send = move |request| {
            let cluster = self.clone();
            let owner = owner.clone();
            async move { cluster.send(request, owner.as_deref()).await }
        };
        Client::new(tower::service_fn(send), namespace)
    }

    /// When a write last ended in a way that does not tell whether it will be stored.
    pub(crate) fn last_uncertain_write(&self) -> Option<Instant> {
        self.recorder.last_uncertain()
    }

    /// How many writes have ended without a reply. The server may still be working on the latest.
    pub(crate) fn unanswered_writes(&self) -> u64 {
        self.recorder.unanswered()
    }
}
