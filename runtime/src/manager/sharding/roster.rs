//! The requests about the replicas' Leases. Each has a time limit, so that one that hangs leaves
//! time for a renewal.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::record::{Entry, GROUP_LABEL, Record};
use crate::{
    clock::Clock,
    cluster::{Cluster, Key, code},
    error::{Error, ErrorKind, Result},
    manager::election::{LeaderElection, Leases, within},
};

/// Nothing else is locked while `stored` is.
pub(super) struct Roster {
    pub(super) leases: Leases,
    /// That of this replica's Lease.
    pub(super) key: Key,
    pub(super) identity: String,
    group: String,
    duration: Duration,
    /// The most that one request may take.
    pub(super) patience: Duration,
    clock: Clock,
    /// The reply to the last write, which saves the next one its read.
    stored: Mutex<Option<Entry>>,
}

impl Roster {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        group: &Key,
        options: &LeaderElection,
        clock: &Clock,
    ) -> Self {
        Self {
            leases: Leases(cluster),
            key: group.sibling(&format!("{}-{:016x}", group.name(), clock.random())),
            identity: options.identity_or_random(clock),
            group: group.name().to_owned(),
            duration: options.lease,
            patience: (options.renew - options.retry) / 2,
            clock: clock.clone(),
            stored: Mutex::default(),
        }
    }

    pub(super) async fn list(&self, limit: Duration) -> Result<Vec<Entry>> {
        let selector = format!("{GROUP_LABEL}={}", self.group);
        let group = self.key.sibling(&self.group);
        let leases = within(limit, &group, self.leases.list(&group, &selector)).await?;
        Ok(leases.into_iter().map(Entry::of).collect())
    }

    pub(super) async fn get(&self, name: &str, limit: Duration) -> Result<Option<Entry>> {
        let key = self.key.sibling(name);
        let lease = within(limit, &key, self.leases.get(&key)).await?;
        Ok(lease.map(Entry::of))
    }

    async fn store(&self, entry: Entry, limit: Duration) -> Result<Entry> {
        let key = self.key.sibling(&entry.name);
        let lease = entry.into_lease(&self.group, self.clock.now());
        let stored = within(limit, &key, self.leases.write(&key, lease)).await?;
        Ok(Entry::of(stored))
    }

    /// Creates this replica's Lease, unless it `must_exist`. Fails with `LeaseLost` if it is no
    /// longer this replica's.
    pub(super) async fn renew(&self, record: Record, must_exist: bool) -> Result<()> {
        let entry = self.own_entry(record, must_exist).await?;
        let stored = self.store(entry, self.patience).await?;
        *self.stored.lock() = Some(stored);
        Ok(())
    }

    pub(super) async fn release(&self, record: Record) -> Result<()> {
        loop {
            let entry = match self.own_entry(record.clone(), true).await {
                // There is none to release.
                Err(error) if error.kind() == ErrorKind::LeaseLost => return Ok(()),
                entry => entry?,
            };
            match self.store(entry.released(), self.patience).await {
                Ok(_) => return Ok(()),
                // A renewal that was cancelled can still land.
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    sleep(Duration::from_millis(50)).await
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// With the preconditions of its next write.
    async fn own_entry(&self, record: Record, must_exist: bool) -> Result<Entry> {
        // It is taken out, so that the write after a failed one reads the Lease again.
        let mut found = self.stored.lock().take();
        if found.is_none() {
            found = self.get(self.key.name(), self.patience).await?;
        }
        let lost = |cause| Err(Error::new(ErrorKind::LeaseLost, cause));
        let (uid, resource_version) = match found {
            Some(found) if found.holder.is_some() => (found.uid, found.resource_version),
            Some(_) => return lost("another replica found that it had expired"),
            None if must_exist => return lost("it was deleted"),
            None => (None, None),
        };
        Ok(Entry {
            name: self.key.name().to_owned(),
            uid,
            resource_version,
            holder: Some(self.identity.clone()),
            duration: self.duration,
            record,
        })
    }

    /// Stores the release of another replica's Lease.
    pub(super) async fn revoke(&self, entry: Entry, limit: Duration) -> Result<()> {
        let key = self.key.sibling(&entry.name);
        let result = self.store(entry, limit).await;
        if result.is_ok() {
            tracing::warn!(lease = %key, "a replica has not renewed its lease, and loses its buckets");
        }
        unless_overtaken(result)
    }

    pub(super) async fn delete(&self, entry: Entry, limit: Duration) -> Result<()> {
        let key = self.key.sibling(&entry.name);
        let version = entry.resource_version.unwrap_or_default();
        unless_overtaken(within(limit, &key, self.leases.delete(&key, &version)).await)
    }
}

/// It is no failure if the Lease has changed or gone since it was read.
fn unless_overtaken<T>(result: Result<T>) -> Result<()> {
    match result {
        Err(error) if !matches!(code(&error), Some(404 | 409)) => Err(error),
        _ => Ok(()),
    }
}
