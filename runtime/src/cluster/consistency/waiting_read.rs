//! A read that waits until the cache shows the writes that were pending when it began.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use prometheus::Histogram;
use tokio::time::{Instant, timeout};

use super::{
    expectation::{Expectation, ExpectedState},
    pending_writes::{PendingWrites, ReadTarget, WriteId},
};
use crate::{
    cluster::api::Key,
    error::{Error, ErrorKind, Result},
    object::Object,
    store::State,
};

const DEADLINE: Duration = Duration::from_secs(30);
const PARALLEL_LIVE_CHECKS: usize = 8;

/// The writes to one key whose results are unknown. One live check serves them all.
struct Unresolved {
    ids: Vec<WriteId>,
    latest: Expectation,
}

impl<T: Object> PendingWrites<T> {
    /// Calls `read` with a state that shows every finished write to `target`. `waited` is told how
    /// long that took, if any was pending.
    pub(crate) async fn read<R>(
        &self,
        target: ReadTarget<'_>,
        waited: &Histogram,
        read: impl Fn(&State<T>) -> R,
    ) -> Result<R> {
        let pending = self.concerning(target);
        if pending.is_empty() {
            return Ok(read(&self.informer.store().read()));
        }
        let begun = Instant::now();
        let lists_done = self.informer.lists_done();
        // Boxed, so that the usual read, which does not wait, has a small future.
        let result = Box::pin(timeout(DEADLINE, self.wait_and_read(pending, read))).await;
        waited.observe(begun.elapsed().as_secs_f64());
        result.unwrap_or_else(|_| Err(self.give_up(&lists_done)))
    }

    async fn wait_and_read<R>(
        &self,
        pending: BTreeMap<WriteId, Expectation>,
        read: impl Fn(&State<T>) -> R,
    ) -> Result<R> {
        let mut awaited = self.resolve_all(pending).await?;
        // Checked and read under one lock, or an old event could come between the two.
        let read_if_met = |state: &State<T>| {
            awaited.retain(|expectation| !expectation.is_over(state, &self.keys));
            let is_blocked = awaited
                .iter()
                .any(|expectation| expectation.blocks(state, &self.keys));
            (!is_blocked).then(|| read(state))
        };
        Ok(self.informer.wait_for_state(read_if_met).await)
    }

    /// Finds out what the writes with an unknown result did.
    async fn resolve_all(
        &self,
        pending: BTreeMap<WriteId, Expectation>,
    ) -> Result<Vec<Expectation>> {
        let mut known = Vec::new();
        let mut unresolved = BTreeMap::<Key, Unresolved>::new();
        for (id, expectation) in pending {
            if !matches!(expectation.expected, ExpectedState::Unknown { .. }) {
                known.push(expectation);
                continue;
            }
            let key = id.key.clone();
            let mut ids = unresolved
                .remove(&key)
                .map(|earlier| earlier.ids)
                .unwrap_or_default();
            ids.push(id);
            unresolved.insert(
                key,
                Unresolved {
                    ids,
                    latest: expectation,
                },
            );
        }
        let checks: Vec<_> = unresolved
            .into_values()
            .map(|writes| self.resolve(writes.ids, writes.latest))
            .collect();
        known.extend(
            stream::iter(checks)
                .buffered(PARALLEL_LIVE_CHECKS)
                .try_concat()
                .await?,
        );
        Ok(known)
    }

    /// `lists_done` is from when the read began.
    fn give_up(&self, lists_done: &[u64]) -> Error {
        // The watch may be dead without knowing it, and a list meets every expectation. But if a
        // list is what held the watch up, asking for another could keep it from ever running.
        let mut partitions = lists_done.iter().enumerate();
        let was_listing =
            partitions.any(|(partition, done)| self.informer.lists_begun(partition) != *done);
        if !was_listing {
            self.informer.request_list();
        }
        let name = self.informer.name();
        let seconds = DEADLINE.as_secs();
        let message = format!("the cache of {name} did not show our own write in {seconds} s");
        Error::new(ErrorKind::NotSynced, message)
    }
}
