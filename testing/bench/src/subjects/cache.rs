//! What a Rust subject provides.

use std::sync::Arc;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use k8s_openapi::api::core::v1::Pod;
use kube::Config;

use crate::probe::Probe;

/// How many reconciles a subject's controller may run at once.
pub(crate) const WORKERS: u16 = 16;

/// Starts caching all Pods, and returns once the cache has synced. Given a probe, it also runs a
/// controller over that cache, with [`WORKERS`] workers, whose reconcile is [`Probe::reconcile`].
pub(crate) type Start =
    fn(Config, Option<Arc<Probe>>) -> LocalBoxFuture<'static, Result<Box<dyn Cache>>>;

/// Reads one pod from a cache.
pub(crate) type Reader<'a> = Box<dyn Fn() -> Option<Arc<Pod>> + 'a>;

/// A subject's store. It is never dropped, so it can also hold whatever keeps the subject running.
pub(crate) trait Cache {
    fn len(&self) -> usize;

    /// Builds the store's own type of key ahead of time, so that only the read is timed.
    fn reader(&self, namespace: &str, name: &str) -> Reader<'_>;
}
