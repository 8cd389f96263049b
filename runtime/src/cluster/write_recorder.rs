//! The layer round the client that tells the caches of every write, before its caller hears the
//! reply.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use http::{Request, Response, StatusCode};
use kube::client::Body;
use parking_lot::Mutex;

use super::{
    cache::{AnyCache, CacheRegistry},
    client::{RereadsAfterConflict, Transport, WriteRequest, WriteResult, in_time, read_body},
};
use crate::object::Revision;

/// The reply to the deletion of a collection holds every object in it.
const LARGEST_REPLY: usize = 1 << 30;

/// What one reconcile wrote to cached kinds, so that its controller can recognise the watch events
/// of those writes. Nothing else is locked while its lock is.
pub(crate) struct WriteLog {
    /// `None` once the reconcile is over. A client that is kept for longer then adds nothing.
    revisions: Mutex<Option<Vec<Revision>>>,
}

impl WriteLog {
    pub(crate) fn new() -> Self {
        Self {
            revisions: Mutex::new(Some(Vec::new())),
        }
    }

    pub(crate) fn close(&self) -> Vec<Revision> {
        self.revisions.lock().take().unwrap_or_default()
    }

    fn add(&self, result: &WriteResult) {
        let revision = match result {
            WriteResult::Stored {
                uid,
                resource_version,
                ..
            } => Revision::new(uid.as_deref(), resource_version),
            WriteResult::Unknown { uid: Some(uid), .. } => {
                Revision::new(Some(uid), "").of_deletion()
            }
            WriteResult::Unknown { uid: None, .. } => return,
        };
        if let Some(revisions) = &mut *self.revisions.lock() {
            revisions.push(revision);
        }
    }
}

/// Sends writes, and records each with the caches of its resource. It has no lock of its own.
pub(super) struct WriteRecorder {
    transport: Transport,
    caches: Arc<CacheRegistry>,
    unanswered: AtomicU64,
}

impl WriteRecorder {
    pub(super) fn new(transport: Transport, caches: Arc<CacheRegistry>) -> Self {
        Self {
            transport,
            caches,
            unanswered: AtomicU64::new(0),
        }
    }

    pub(super) fn unanswered(&self) -> u64 {
        self.unanswered.load(SeqCst)
    }

    pub(super) async fn send(
        &self,
        request: Request<Body>,
        log: Option<&WriteLog>,
    ) -> kube::Result<Response<Body>> {
        let body = request.body().try_clone().unwrap_or(Body::empty());
        let body = body.collect_bytes().await?;
        let Some(write) = WriteRequest::parse(request.method(), request.uri(), body) else {
            return self.transport.send(request).await;
        };
        let sender_rereads = request.extensions().get::<RereadsAfterConflict>().is_some();
        let mut in_flight = InFlightWrite::begin(self, write, log);
        let exchange = async {
            let (head, reply) = self.transport.send(request).await?.into_parts();
            Ok((head, read_body(reply, LARGEST_REPLY).await?))
        };
        let (head, reply) = in_time(exchange).await?;
        if sender_rereads && head.status == StatusCode::CONFLICT {
            in_flight.end(|_| None);
        } else {
            in_flight.end(|write| write.result(head.status, &reply));
        }
        Ok(Response::from_parts(head, reply.into()))
    }
}

/// A write that is under way. If it ends without a reply, by an error or because it is dropped, it
/// may have happened, and is recorded as such.
struct InFlightWrite<'a> {
    recorder: &'a WriteRecorder,
    write: WriteRequest,
    log: Option<&'a WriteLog>,
    cached_before: Vec<CachedUid>,
    has_ended: bool,
}

/// What one cache held under the written key when the request began.
struct CachedUid {
    cache: Arc<dyn AnyCache>,
    uid: u64,
}

impl<'a> InFlightWrite<'a> {
    fn begin(recorder: &'a WriteRecorder, write: WriteRequest, log: Option<&'a WriteLog>) -> Self {
        let mut cached_before = Vec::new();
        for cache in recorder.caches.of_resource(&write.group, &write.plural) {
            if let Some(uid) = cache.cached_uid(&write.key) {
                cached_before.push(CachedUid { cache, uid });
            }
        }
        Self {
            recorder,
            write,
            log,
            cached_before,
            has_ended: false,
        }
    }

    /// `result` is called only if a cache wants to know, because it decodes the reply.
    fn end(&mut self, result: impl FnOnce(&WriteRequest) -> Option<WriteResult>) {
        self.has_ended = true;
        // Looked up again, because a cache may have been added since.
        let caches = self
            .recorder
            .caches
            .of_resource(&self.write.group, &self.write.plural);
        if caches.is_empty() {
            return;
        }
        let Some(result) = result(&self.write) else {
            return;
        };
        for cache in caches {
            let before = self
                .cached_before
                .iter()
                .find(|before| Arc::ptr_eq(&before.cache, &cache));
            cache.record_write(&result, before.map(|before| before.uid));
        }
        if let Some(log) = self.log {
            log.add(&result);
        }
    }
}

impl Drop for InFlightWrite<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.recorder.unanswered.fetch_add(1, SeqCst);
            self.end(|write| Some(write.unknown_result()));
        }
    }
}
