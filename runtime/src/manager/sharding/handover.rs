//! What happens in this process when a bucket comes or goes.
//!
//! A bucket that comes is opened once every cache shows what its last holder wrote. One that goes is
//! closed, and can be released once its runs have ended and none of their writes can still land.

use std::{collections::BTreeMap, mem::take, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::record::LEADERSHIP;
use crate::{
    clock::after,
    cluster::{AnyCache, Cluster},
    controller::{AnyController, Bucket, Buckets, DeletionId, Share},
    error::Error,
    manager::caches::all_caches,
    notifier::Notifier,
};

/// Locks: `moving`, and under it the share's.
pub(super) struct Handover {
    cluster: Arc<Cluster>,
    pub(super) share: Arc<Share>,
    /// The sharded ones.
    controllers: Vec<Arc<dyn AnyController>>,
    /// How long a write without a clear answer is given to land.
    grace: Duration,
    moving: Mutex<Moving>,
    on_arrival: Notifier,
    on_opening: Notifier,
}

#[derive(Default)]
struct Moving {
    coming: Buckets,
    /// How often any have come. A catch-up serves only those that came before it began.
    arrivals: u64,
    /// With the time of its release, once its runs have ended.
    going: BTreeMap<Bucket, Option<Instant>>,
}

impl Handover {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        share: Arc<Share>,
        controllers: Vec<Arc<dyn AnyController>>,
        grace: Duration,
    ) -> Self {
        Self {
            cluster,
            share,
            controllers,
            grace,
            moving: Mutex::default(),
            on_arrival: Notifier::default(),
            on_opening: Notifier::default(),
        }
    }

    pub(super) fn receive(&self, buckets: &Buckets) {
        let mut moving = self.moving.lock();
        moving.coming.extend(buckets);
        moving.arrivals += 1;
        self.on_arrival.notify();
    }

    /// Returns only if the caches do not catch up within `patience`.
    pub(super) async fn keep_opening(&self, patience: Duration) -> Error {
        loop {
            let waiting = || {
                let moving = self.moving.lock();
                (!moving.coming.is_empty()).then_some(moving.arrivals)
            };
            let arrivals = self.on_arrival.wait_for(waiting).await;
            let more = self
                .on_arrival
                .wait_until(|| self.moving.lock().arrivals != arrivals);
            // Starting again is quicker than one catch-up after the other.
            tokio::select! {
                biased;
                () = more => {}
                result = all_caches(&self.cluster, patience, AnyCache::catch_up) => match result {
                    Ok(()) => self.open(arrivals),
                    Err(error) => return error,
                },
            }
        }
    }

    fn open(&self, arrivals: u64) {
        let mut moving = self.moving.lock();
        if moving.arrivals != arrivals {
            return;
        }
        let buckets = take(&mut moving.coming);
        // First, so that a change is either queued by its event or found in the store.
        self.share.open(&buckets);
        drop(moving);
        for controller in &self.controllers {
            controller.take_over(&buckets);
        }
        self.on_opening.notify();
    }

    pub(super) async fn leads(&self) {
        self.on_opening
            .wait_until(|| self.share.is_open(LEADERSHIP))
            .await;
    }

    /// Begins to give up `surplus`. Returns the buckets that can be released now.
    pub(super) fn give_up(&self, surplus: &Buckets, now: Instant) -> Buckets {
        let mut moving = self.moving.lock();
        if surplus.is_empty() && moving.going.is_empty() {
            return Buckets::new();
        }
        self.share.close(surplus);
        for bucket in surplus {
            moving.coming.remove(bucket);
            moving.going.entry(*bucket).or_default();
        }
        let in_use = self.share.in_use();
        let settled = self.writes_settle_at().unwrap_or(now);
        let mut free = Buckets::new();
        moving.going.retain(|bucket, release_at| {
            let is_free = !in_use.contains(bucket) && *release_at.get_or_insert(settled) <= now;
            if is_free {
                free.insert(*bucket);
            }
            !is_free
        });
        drop(moving);
        if !free.is_empty() {
            self.forget_others();
        }
        free
    }

    /// When the writes that have ended so far can be taken to be stored or lost.
    pub(super) fn writes_settle_at(&self) -> Option<Instant> {
        Some(after(self.cluster.last_uncertain_write()?, self.grace))
    }

    pub(super) fn hear_of_finished<'a>(&self, lists: impl Iterator<Item = &'a [DeletionId]>) {
        let mut were_remembered = false;
        for ids in lists {
            were_remembered |= self.share.hear_of_finished(ids);
        }
        if were_remembered {
            self.forget_others();
        }
    }

    pub(super) fn forget_deletions_after(&self, age: Duration) {
        if self.share.forget_deletions_after(age) {
            self.forget_others();
        }
    }

    fn forget_others(&self) {
        for controller in &self.controllers {
            controller.forget_others();
        }
    }
}
