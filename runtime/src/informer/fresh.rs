//! Reads that wait until the cache reflects this process's writes. What those are is up to a [`Barrier`].

use std::{any::Any, sync::Arc, time::Duration};

use async_trait::async_trait;
use prometheus::Histogram;
use tokio::{task::yield_now, time::Instant};

use super::Informer;
use crate::{
    error::{Error, ErrorKind, Result},
    object::Object,
    store::{BATCH, Query, State},
};

const DEADLINE: Duration = Duration::from_secs(30);

/// What a read is about.
pub(crate) enum Target<'a, K: Object> {
    Key(&'a K::Key),
    Region(Option<&'a str>),
}

pub(crate) trait Barrier<K: Object>: Any + Send + Sync {
    /// What a read that begins now must wait for. Fails if the cache cannot answer for `target` at all.
    fn pending(
        &self,
        informer: &Informer<K>,
        target: Target<'_, K>,
    ) -> Result<Option<Box<dyn Pending<K>>>>;
}

#[async_trait]
pub(crate) trait Pending<K: Object>: Send + Sync {
    /// Finds out what the writes with an unknown result did.
    async fn settle(&mut self, informer: &Informer<K>) -> Result<()>;

    /// Whether `state` reflects all the writes. This can turn false again.
    fn is_met(&mut self, state: &State<K>) -> bool;
}

impl<K: Object> Informer<K> {
    /// `waited` is told how long a read waited, if it had to.
    pub(crate) async fn get_fresh(
        &self,
        key: &K::Key,
        waited: &Histogram,
    ) -> Result<Option<Arc<K>>> {
        let found = |state: &State<K>| match state.set_aside.get(key) {
            Some(aside) => Err(aside.reason.clone()),
            None => Ok(state.entries.get(key).map(|entry| entry.value.clone())),
        };
        match self.read_fresh(Target::Key(key), waited, found).await? {
            Ok(value) => Ok(value.map(|value| self.store().codec().decode(&value))),
            Err(reason) => Err(Error::new(
                ErrorKind::Undecodable,
                format!(
                    "{} {key} is set aside: {reason}; mend the object or its Rust type",
                    self.name()
                ),
            )),
        }
    }

    pub(crate) async fn list_fresh(
        &self,
        query: &Query<K>,
        waited: &Histogram,
    ) -> Result<Vec<Arc<K>>> {
        // Decoding a large packed store takes seconds, and the lease must be renewed meanwhile.
        while !self.store().index_batch(query) {
            yield_now().await;
        }
        let target = Target::Region(query.region.as_deref());
        let candidates = self
            .read_fresh(target, waited, |state| state.candidates(query))
            .await?;
        let mut found = Vec::new();
        for (number, batch) in candidates.chunks(BATCH).enumerate() {
            if number > 0 && self.store().codec().0.is_some() {
                yield_now().await;
            }
            found.extend(self.store().select(batch, query));
        }
        Ok(found)
    }

    fn lists_done(&self) -> Vec<u64> {
        self.store()
            .read()
            .progress
            .iter()
            .map(|progress| progress.list)
            .collect()
    }

    async fn read_fresh<T>(
        &self,
        target: Target<'_, K>,
        waited: &Histogram,
        read: impl Fn(&State<K>) -> T,
    ) -> Result<T> {
        let pending = match &self.0.barrier {
            Some(barrier) => barrier.pending(self, target)?,
            None => None,
        };
        let Some(mut pending) = pending else {
            return Ok(read(&self.store().read()));
        };
        let (begun, lists) = (Instant::now(), self.lists_done());
        let wait = async {
            pending.settle(self).await?;
            let check = || {
                // Checked and read under one lock, or an old event could come between the two.
                let state = self.store().read();
                pending.is_met(&state).then(|| read(&state))
            };
            Ok(self.0.applied.wait_for(check).await)
        };
        // Boxed, so that the common read that does not wait has a small future.
        let result = Box::pin(tokio::time::timeout(DEADLINE, wait)).await;
        waited.observe(begun.elapsed().as_secs_f64());
        result.unwrap_or_else(|_| {
            // The watch may be dead without knowing it, and a list meets every expectation. But if a list is what
            // held the watch up, asking for another could keep it from ever running.
            if lists
                .into_iter()
                .enumerate()
                .all(|(part, done)| self.lists_begun(part) == done)
            {
                self.request_list();
            }
            let (name, seconds) = (self.name(), DEADLINE.as_secs());
            Err(Error::new(
                ErrorKind::NotSynced,
                format!("the cache of {name} did not show our own write in {seconds} s"),
            ))
        })
    }
}
