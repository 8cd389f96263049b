//! Takes part in sharding: sends what the [`Member`] asks for, and tells the rest of the process.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use prometheus::{IntCounter, IntGauge};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::{
    guard::{self, Guard},
    handover::Handover,
    member::{Member, Step},
    options::Sharding,
    outbox::{MOST_AT_ONCE, Outbox},
    record::{LEADERSHIP, Record, layout},
    roster::Roster,
};
use crate::{
    clock::{Clock, after},
    cluster::{Cluster, Key, is_dns_label},
    controller::{AnyController, BUCKETS, Buckets, DeletionId, Share},
    error::{Error, ErrorKind, Result},
    manager::{
        election::{LeaderElection, RELEASE_DEADLINE, is_refusal, leading_gauge},
        health::Health,
    },
    metrics::Group,
    notifier::Notifier,
};

struct Metrics {
    leading: IntGauge,
    buckets: IntGauge,
    replicas: IntGauge,
    taken: IntCounter,
    released: IntCounter,
}

/// Invariant: once it has a Lease, the write fence is open only until the member's deadline.
///
/// Locks: `outbox` and the health's `election_problem`. Each is taken alone, and
/// never across an `await`.
pub(in crate::manager) struct Sharder {
    options: LeaderElection,
    roster: Roster,
    cluster: Arc<Cluster>,
    guard_key: Key,
    layout: String,
    outbox: Mutex<Outbox>,
    is_leaving: AtomicBool,
    on_leaving: Notifier,
    handover: Handover,
    clock: Clock,
    health: Arc<Health>,
    metrics: Metrics,
}

impl Sharder {
    /// `election` is the one that the program has had or would have without sharding.
    pub(in crate::manager) fn new(
        Sharding(options): Sharding,
        election: Option<LeaderElection>,
        share: Arc<Share>,
        controllers: &[Arc<dyn AnyController>],
        clock: &Clock,
        health: &Arc<Health>,
    ) -> Result<Self> {
        let cluster = health.factory.0.clone();
        let group_key = options.checked_key(&cluster, "sharding")?;
        if !is_dns_label(&options.name) {
            return Err(Error::config(format!(
                "the name of a sharding must be 1 to 63 small letters, digits or `-`, not {:?}",
                options.name
            )));
        }
        let guard_key = match election {
            Some(election) => election.checked_key(&cluster, "leader election")?,
            None => group_key.clone(),
        };
        let sharded = controllers
            .iter()
            .filter(|controller| controller.is_sharded());
        let sharded: Vec<_> = sharded.cloned().collect();
        if sharded.is_empty() {
            tracing::warn!("no controller is `sharded`, so one replica does all the work");
        }

        let mut group = Group::new(&[("name", &options.name)]);
        let [taken, released] = group.counters(
            "trimtab_shard_moves_total",
            "Buckets that this replica has taken or released.",
            "direction",
            ["taken", "released"],
        );
        let metrics = Metrics {
            leading: leading_gauge(&mut group),
            buckets: group.gauge(
                "trimtab_shard_buckets",
                "Buckets that this replica works on, of 256.",
            ),
            replicas: group.gauge(
                "trimtab_shard_replicas",
                "Replicas that hold a Lease, as this one sees them.",
            ),
            taken,
            released,
        };
        group.register(&cluster.metrics, "the sharding", || {})?;

        let grace = options.lease - options.renew;
        Ok(Self {
            roster: Roster::new(cluster.clone(), &group_key, &options, clock),
            guard_key,
            layout: layout(sharded.iter().map(|controller| controller.name()).collect()),
            outbox: Mutex::default(),
            is_leaving: AtomicBool::new(false),
            on_leaving: Notifier::default(),
            handover: Handover::new(cluster.clone(), share, sharded, grace),
            cluster,
            clock: clock.clone(),
            health: health.clone(),
            metrics,
            options,
        })
    }

    /// Returns only when the manager must stop. `patience` is for each catch-up of the caches.
    pub(in crate::manager) async fn run(&self, patience: Duration) -> Error {
        tokio::select! {
            biased;
            cause = self.take_part() => {
                self.cluster.fence.close();
                Error::new(ErrorKind::LeaseLost, format!("lost the lease {}: {cause}", self.roster.key))
            }
            error = self.handover.keep_opening(patience) => error,
        }
    }

    /// Ends when this replica should start all that is not sharded.
    pub(in crate::manager) async fn leads(&self) {
        self.handover.leads().await;
        tracing::info!(lease = %self.roster.key, "this replica is the leader");
        self.metrics.leading.set(1);
    }

    /// Gives up each bucket as soon as its runs have ended.
    pub(in crate::manager) fn leave(&self) {
        self.is_leaving.store(true, SeqCst);
        self.on_leaving.notify();
    }

    /// Returns why the Lease is lost.
    async fn take_part(&self) -> String {
        let LeaderElection { renew, retry, .. } = self.options;
        let name = self.roster.key.name().to_owned();
        let mut member = Member::new(name, self.layout.clone(), renew, retry, Instant::now());
        let mut guard = Guard::new(self.guard_key.clone(), retry / 4, renew);
        let mut waits_for = None;
        tracing::info!(lease = %self.roster.key, "joining the sharded replicas");
        loop {
            let left = self.on_leaving.next();
            self.inform(&mut member, guard.is_taken());
            let deadline = member.deadline();
            let act = self.act(&mut member, &mut guard, left);
            let result = match deadline {
                // The next step is then `Lost`.
                Some(deadline) => timeout_at(deadline, act).await.unwrap_or(Ok(())),
                None => act.await,
            };
            match result {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::LeaseLost => return error.to_string(),
                Err(error) => {
                    tracing::warn!(%error, "cannot read or write the leases");
                    if is_refusal(&error) {
                        *self.health.election_problem.lock() = Some(error.to_string());
                    }
                    member.failed(Instant::now());
                }
            }

            if member.take_news() {
                self.show_holders(&member);
            }
            let reason = self.why_kept_out(&member, &guard);
            if let Some(why) = &reason {
                if reason != waits_for {
                    tracing::info!(lease = %self.guard_key, why, "waiting for the earlier replicas to stop");
                }
                // Those replicas may not tell which deletions they have finished.
                self.handover
                    .forget_deletions_after(self.options.lease.saturating_mul(2));
            }
            waits_for = reason;
        }
    }

    fn why_kept_out(&self, member: &Member, guard: &Guard) -> Option<String> {
        if guard.is_refused() {
            return Some("an elected leader holds the lease".to_owned());
        }
        let theirs = member.rival_layout()?;
        Some(format!(
            "others have the layout {theirs:?} and not {:?}",
            self.layout
        ))
    }

    /// Makes one request, or sleeps until the next is due or `wake` ends.
    async fn act(
        &self,
        member: &mut Member,
        guard: &mut Guard,
        wake: impl Future<Output = ()>,
    ) -> Result<()> {
        let began = Instant::now();
        let all_is_allowed = || *self.health.election_problem.lock() = None;
        let patience = self.roster.patience.min(member.time_to_spare(began));
        if member.has_time_to_spare(began) && guard.is_due(began) {
            guard
                .try_to_take(&self.roster.leases, &self.clock, patience)
                .await?;
            return Ok(());
        }
        match member.next(began) {
            Step::Write(record) => {
                let must_exist = member.deadline().is_some();
                self.roster.renew(record.clone(), must_exist).await?;
                member.wrote(record, began, Instant::now());
                self.cluster
                    .fence
                    .open_until(after(began, self.options.renew));
            }
            Step::List => {
                let entries = self.roster.list(patience).await?;
                let others = entries
                    .iter()
                    .filter(|entry| entry.name != self.roster.key.name());
                self.handover
                    .hear_of_finished(others.map(|entry| &*entry.record.finished));
                let taken = member.listed(entries, Instant::now());
                if !taken.is_empty() {
                    self.handover.receive(&taken);
                    self.metrics.taken.inc_by(count(&taken) as u64);
                    tracing::info!(buckets = count(&taken), "took buckets");
                }
                if guard.is_taken() || guard.is_refused() {
                    all_is_allowed();
                }
            }
            Step::Get(name) => {
                let entry = self.roster.get(&name, patience).await?;
                self.handover
                    .hear_of_finished(entry.iter().map(|entry| &*entry.record.finished));
                member.got(entry, Instant::now());
                if guard.is_taken() {
                    all_is_allowed();
                }
            }
            Step::Revoke(entry) => {
                self.roster.revoke(entry, patience).await?;
                member.revoked();
            }
            Step::Delete(entry) => self.roster.delete(entry, patience).await?,
            Step::SleepUntil(time) => {
                let _ = timeout_at(time, wake).await;
            }
            Step::Lost => {
                let cause = format!("it could not be renewed for {:?}", self.options.renew);
                return Err(Error::new(ErrorKind::LeaseLost, cause));
            }
        }
        Ok(())
    }

    /// Tells the member what has happened in this process.
    fn inform(&self, member: &mut Member, is_guarded: bool) {
        let share = &self.handover.share;
        let is_available = is_guarded && !self.is_leaving.load(SeqCst);
        // A full list means that more are finished than could be told yet.
        let is_behind = member
            .others()
            .any(|entry| entry.record.finished.len() >= MOST_AT_ONCE);
        let wants = if is_behind {
            Buckets::new()
        } else {
            share.overdue(self.options.lease)
        };
        member.ask_for(is_available, wants, Instant::now());
        let free = self.handover.give_up(&member.surplus(), Instant::now());
        // After that, so that a release goes out with the deletions that were finished before it.
        member.tell(self.finished());
        if !free.is_empty() {
            member.release(&free);
            self.metrics.released.inc_by(free.len() as u64);
            tracing::info!(buckets = free.len(), "released buckets");
        }
        self.metrics.buckets.set(count(&share.in_use()) as i64);
    }

    fn finished(&self) -> Vec<DeletionId> {
        let new = self.handover.share.take_untold();
        self.outbox
            .lock()
            .update(new, Instant::now(), self.options.renew)
    }

    fn show_holders(&self, member: &Member) {
        let others = member
            .others()
            .filter(|entry| entry.record.layout == self.layout);
        let claims = others.map(|entry| (entry.holder.as_deref(), &entry.record.claims));
        let mut holders = BTreeMap::new();
        for (holder, buckets) in claims.chain([(Some(&*self.roster.identity), member.held())]) {
            let holder: Arc<str> = holder.unwrap_or_default().into();
            holders.extend(buckets.iter().map(|&bucket| (bucket, holder.clone())));
        }
        self.handover.share.set_holders(holders);
        self.metrics
            .replicas
            .set(member.others().count() as i64 + 1);
    }

    /// For when nothing runs any more. With `release`, the others can take over at once; without,
    /// they wait for the Lease to expire.
    pub(in crate::manager) async fn resign(&self, release: bool) {
        self.handover.share.close(&(0..=LEADERSHIP).collect());
        self.metrics.leading.set(0);
        self.metrics.buckets.set(0);
        if !release {
            return;
        }
        if let Some(settled) = self.handover.writes_settle_at() {
            sleep_until(settled).await;
        }
        match timeout(RELEASE_DEADLINE, self.release()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "cannot release the leases"),
            Err(_) => tracing::warn!("the leases were not released in time"),
        }
    }

    async fn release(&self) -> Result<()> {
        let record = Record {
            layout: self.layout.clone(),
            finished: self.finished(),
            ..Record::default()
        };
        self.roster.release(record).await?;
        let was_last = async {
            let entries = self.roster.list(self.roster.patience).await?;
            Ok(entries.iter().all(|entry| entry.holder.is_none()))
        };
        guard::release(&self.guard_key, &self.roster.leases, &self.clock, was_last).await
    }
}

/// The leadership does not count.
fn count(buckets: &Buckets) -> usize {
    buckets.range(..BUCKETS).count()
}
