//! A manager's connection to its cluster.

use std::sync::Arc;

use http::{Request, Response};
use kube::{Client, client::Body};
use prometheus::Registry;

use super::{
    api::{Kind, Watch},
    cache::{Cache, CacheRegistry},
    client::{Fence, Transport},
    write_recorder::{WriteLog, WriteRecorder},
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
    pub(crate) metrics: Registry,
    recorder: WriteRecorder,
}

impl Cluster {
    /// `host` labels the metrics of its requests.
    pub(crate) fn new(client: Option<Client>, host: &str) -> Arc<Self> {
        let metrics = Registry::new();
        let transport = Transport::new(client, host, &metrics);
        let caches = Arc::new(CacheRegistry::new(metrics.clone()));
        Arc::new(Self {
            recorder: WriteRecorder::new(transport.clone(), caches.clone()),
            fence: Fence::default(),
            transport,
            caches,
            metrics,
        })
    }

    /// The cache of this type and scope, which is made if there is none.
    pub(crate) fn cache<T: Kind>(&self, watch: &Watch<T>) -> Result<Arc<Cache<T>>> {
        self.caches.for_watch(watch, &self.transport)
    }

    /// `log` is that of the reconcile that sends the request, if one does.
    pub(crate) async fn send(
        &self,
        request: Request<Body>,
        log: Option<&WriteLog>,
    ) -> kube::Result<Response<Body>> {
        if request.method().is_safe() {
            return self.transport.send(request).await;
        }
        self.check_fence()?;
        self.recorder.send(request, log).await
    }

    /// For a write that no read waits for, and that does no harm if it lands after a handover.
    pub(crate) async fn send_unrecorded(
        &self,
        request: Request<Body>,
    ) -> kube::Result<Response<Body>> {
        self.check_fence()?;
        self.transport.send(request).await
    }

    fn check_fence(&self) -> kube::Result<()> {
        self.fence
            .check()
            .map_err(|error| kube::Error::Service(error.into()))
    }

    /// A client whose requests go through [`send`](Self::send). Making one needs a tokio runtime.
    pub(crate) fn client(self: Arc<Self>, log: Option<Arc<WriteLog>>) -> Client {
        let namespace = self.transport.default_namespace().to_owned();
        let send = move |request| {
            let cluster = self.clone();
            let log = log.clone();
            async move { cluster.send(request, log.as_deref()).await }
        };
        Client::new(tower::service_fn(send), namespace)
    }

    /// How many writes have ended without a reply. The server may still be working on the latest.
    pub(crate) fn unanswered_writes(&self) -> u64 {
        self.recorder.unanswered()
    }
}
