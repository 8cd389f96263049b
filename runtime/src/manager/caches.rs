//! Waits for all of a manager's caches.

use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use tokio::time::timeout;

use crate::{
    cluster::{AnyCache, Cluster},
    error::{Error, ErrorKind, Result},
};

/// Waits for `step` of every cache. The error names each that did not get there, and why.
pub(super) async fn all_caches(
    cluster: &Cluster,
    patience: Duration,
    step: for<'a> fn(&'a dyn AnyCache) -> BoxFuture<'a, ()>,
) -> Result<()> {
    let caches = cluster.caches.all();
    let waits: Vec<_> = caches
        .iter()
        .map(|cache| timeout(patience, step(&**cache)))
        .collect();
    let mut causes = Vec::new();
    for (cache, wait) in caches.iter().zip(join_all(waits).await) {
        if wait.is_err() {
            causes.push(match cache.health() {
                Ok(()) => format!("{} did not catch up with the last leader", cache.name()),
                Err(error) => error.to_string(),
            });
        }
    }
    if causes.is_empty() {
        return Ok(());
    }
    let message = format!("gave up after {patience:?}: {}", causes.join("; "));
    Err(Error::new(ErrorKind::NotSynced, message))
}
