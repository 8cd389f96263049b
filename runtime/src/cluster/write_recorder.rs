//! The layer round the client that tells the caches of every write, before its caller hears the
//! reply.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use http::{Request, Response, StatusCode};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    authorship::{Authorship, ClientOwner, InFlightId, Origin, current_origin},
    cache::{AnyCache, CacheRegistry},
    client::{RereadsAfterConflict, Transport, WriteRequest, WriteResult, in_time, read_body},
};
use crate::object::Revision;

/// The reply to the deletion of a collection holds every object in it.
const LARGEST_REPLY: usize = 1 << 30;

/// Sends writes, and records each with the caches of its resource. Nothing else is locked while
/// its lock is.
pub(super) struct WriteRecorder {
    transport: Transport,
    caches: Arc<CacheRegistry>,
    authorship: Arc<Authorship>,
    unanswered: AtomicU64,
    last_uncertain: Mutex<Option<Instant>>,
}

impl WriteRecorder {
    pub(super) fn new(
        transport: Transport,
        caches: Arc<CacheRegistry>,
        authorship: Arc<Authorship>,
    ) -> Self {
        Self {
            transport,
            caches,
            authorship,
            unanswered: AtomicU64::new(0),
            last_uncertain: Mutex::default(),
        }
    }

    pub(super) fn unanswered(&self) -> u64 {
        self.unanswered.load(SeqCst)
    }

    pub(super) fn last_uncertain(&self) -> Option<Instant> {
        *self.last_uncertain.lock()
    }

    fn note_uncertain(&self) {
        *self.last_uncertain.lock() = Some(Instant::now());
    }

    pub(super) async fn send(
        &self,
        request: Request<Body>,
        owner: Option<&ClientOwner>,
    ) -> kube::Result<Response<Body>> {
        let body = request.body().try_clone().unwrap_or(Body::empty());
        let body = body.collect_bytes().await?;
        let Some(write) = WriteRequest::parse(request.method(), request.uri(), body) else {
            return self.transport.send_now(request).await;
        };
        let sender_rereads = request.extensions().get::<RereadsAfterConflict>().is_some();
        let mut in_flight = InFlightWrite::begin(self, write, owner);
        let exchange = async {
            let (head, reply) = self.transport.send_now(request).await?.into_parts();
            Ok((head, read_body(reply, LARGEST_REPLY).await?))
        };
        let (head, reply) = in_time(exchange).await?;
        if head.status.is_server_error() || head.status == StatusCode::REQUEST_TIMEOUT {
            self.note_uncertain();
        }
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
    /// Set if a reconcile writes to a cached kind.
    origin: Option<(InFlightId, Origin)>,
    cached_before: Vec<CachedBefore>,
    has_ended: bool,
}

/// What one cache held under the written key when the request began.
struct CachedBefore {
    cache: Arc<dyn AnyCache>,
    revision: Revision,
}

impl<'a> InFlightWrite<'a> {
    fn begin(
        recorder: &'a WriteRecorder,
        write: WriteRequest,
        owner: Option<&ClientOwner>,
    ) -> Self {
        let caches = recorder.caches.of_resource(&write.group, &write.plural);
        let mut origin = None;
        if !caches.is_empty() {
            origin = current_origin(owner)
                .map(|origin| (recorder.authorship.begin(write.target(), origin), origin));
        }
        let mut cached_before = Vec::new();
        for cache in caches {
            if let Some(revision) = cache.cached_revision(&write.key) {
                cached_before.push(CachedBefore { cache, revision });
            }
        }
        Self {
            recorder,
            write,
            origin,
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
        let result = if caches.is_empty() {
            None
        } else {
            result(&self.write)
        };
        if let Some(result) = &result {
            for cache in caches {
                let before = self
                    .cached_before
                    .iter()
                    .find(|before| Arc::ptr_eq(&before.cache, &cache));
                cache.record_write(result, before.map(|before| before.revision));
            }
        }
        if let Some((id, origin)) = self.origin {
            let written = result.as_ref().and_then(written_revision);
            self.recorder.authorship.end(id, origin, written);
        }
    }
}

/// The revision that the watch event of this write will have.
fn written_revision(result: &WriteResult) -> Option<Revision> {
    match result {
        WriteResult::Stored {
            uid,
            resource_version,
            is_foreign: false,
            ..
        } => Some(Revision::new(uid.as_deref(), resource_version)),
        WriteResult::Gone { uid: Some(uid), .. } => {
            Some(Revision::new(Some(uid), "").of_deletion())
        }
        _ => None,
    }
}

impl Drop for InFlightWrite<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.recorder.unanswered.fetch_add(1, SeqCst);
            self.recorder.note_uncertain();
            self.end(|write| Some(write.unknown_result()));
        }
    }
}
