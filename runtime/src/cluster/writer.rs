//! The layer round the client that tells the caches of every write, before its caller hears the reply.

use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use bytes::Bytes;
use http::{Request, Response};
use kube::{Client, client::Body};
use parking_lot::RwLock;

use super::{
    Transport,
    fence::Fence,
    ledger::Cache,
    transport::{in_time, read_body},
    write::{Aftermath, Write},
};
use crate::object::Stamp;

/// The reply to the deletion of a collection holds every object in it.
const LARGEST_REPLY: usize = 1 << 30;

tokio::task_local! {
    /// Collects what this task writes to cached kinds, so that a controller can recognise the echo.
    pub(crate) static OWN_WRITES: RefCell<Vec<Stamp>>;
}

pub(crate) struct Writer {
    pub(crate) transport: Transport,
    pub(crate) fence: Fence,
    unanswered: AtomicU64,
    pub(super) caches: RwLock<Vec<Arc<dyn Cache>>>,
}

impl Writer {
    pub(super) fn new(transport: Transport) -> Arc<Self> {
        Arc::new(Self {
            transport,
            fence: Fence::default(),
            unanswered: 0.into(),
            caches: RwLock::default(),
        })
    }

    /// How many writes have ended without a reply. The server may still be working on the latest.
    pub(crate) fn unanswered(&self) -> u64 {
        self.unanswered.load(SeqCst)
    }

    /// A client whose requests pass through this layer.
    pub(super) fn client(self: Arc<Self>) -> Client {
        let namespace = self.transport.default_namespace().to_owned();
        let send = move |request| {
            let writer = self.clone();
            async move { writer.send(request).await }
        };
        Client::new(tower::service_fn(send), namespace)
    }

    pub(crate) async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        if request.method().is_safe() {
            return self.transport.send(request).await;
        }
        self.fence
            .check()
            .map_err(|error| kube::Error::Service(error.into()))?;
        let body = request
            .body()
            .try_clone()
            .unwrap_or(Body::empty())
            .collect_bytes()
            .await?;
        let Some(write) = Write::parse(request.method(), request.uri(), &body) else {
            return self.transport.send(request).await;
        };
        let uids = self
            .caches
            .read()
            .iter()
            .map(|cache| {
                cache
                    .serves(&write.group, &write.plural)
                    .then(|| cache.uid(&write.key))?
            })
            .collect();
        let mut flight = Flight {
            writer: self,
            write,
            body,
            uids,
            answered: false,
        };
        let exchange = async {
            let (head, reply) = self.transport.send(request).await?.into_parts();
            Ok((head, read_body(reply, LARGEST_REPLY).await?))
        };
        let (head, reply) = in_time(exchange).await?;
        flight.record(|write, body| write.answered(body, head.status, &reply));
        Ok(Response::from_parts(head, reply.into()))
    }
}

/// A write that is under way. If it ends without a reply, by an error or because it is dropped, it may have happened.
struct Flight<'a> {
    writer: &'a Writer,
    write: Write,
    body: Bytes,
    /// What each cache held under the key when the request began.
    uids: Vec<Option<u64>>,
    answered: bool,
}

impl Flight<'_> {
    fn record(&mut self, aftermath: impl FnOnce(&Write, &[u8]) -> Option<Aftermath>) {
        self.answered = true;
        // Looked up again, because an informer may have been added since.
        let caches = self.writer.caches.read();
        let mut caches = caches
            .iter()
            .enumerate()
            .filter(|(_, cache)| cache.serves(&self.write.group, &self.write.plural))
            .peekable();
        let Some(aftermath) = caches
            .peek()
            .and_then(|_| aftermath(&self.write, &self.body))
        else {
            return;
        };
        caches
            .for_each(|(at, cache)| cache.expect(&aftermath, self.uids.get(at).copied().flatten()));
        let stamp = match &aftermath {
            Aftermath::Stored { uid, version, .. } => Stamp::new(uid.as_deref(), version),
            Aftermath::Unknown { uid: Some(uid), .. } => Stamp::new(Some(uid), "").of_deletion(),
            Aftermath::Unknown { .. } => return,
        };
        // A task that is no worker has no collector.
        let _ = OWN_WRITES.try_with(|stamps| stamps.borrow_mut().push(stamp));
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        if !self.answered {
            self.writer.unanswered.fetch_add(1, SeqCst);
            self.record(|write, body| Some(write.lost(body)));
        }
    }
}
