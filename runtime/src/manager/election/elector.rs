//! Takes part in an election.
//!
//! A leader may write until the renew deadline after the *start* of its last renewal that worked.
//! Nobody else takes over before the longer lease duration after *seeing* that renewal, so the two
//! never overlap.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use prometheus::IntGauge;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::{
    lease::{Contender, SHARDED, released},
    options::LeaderElection,
    requests::{Leases, is_refusal, within},
};
use crate::{
    clock::{Clock, after},
    cluster::{Cluster, InformerFactory, Key, code},
    error::{Error, ErrorKind, Result},
    manager::health::Health,
    metrics::Group,
};

pub(in crate::manager) const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

/// The caches wait this long at most for a look at the Lease.
const VACANCY_DEADLINE: Duration = Duration::from_secs(1);

/// A Lease that nobody held.
#[derive(Clone, Copy)]
pub(in crate::manager) struct Vacancy {
    /// The `leaseTransitions` that its next holder writes.
    next_term: i32,
}

/// How an attempt ended that the API server answered.
enum Attempt {
    /// This replica holds the Lease, and may work until then.
    LeadsUntil(Instant),
    HeldByAnother,
}

/// Takes, renews and releases the Lease for one replica. [`Contender`] has the rules.
///
/// Invariant: the write fence is open only until the renew deadline of an attempt that worked. So
/// a leader that is paused or cut off stops writing without having to notice.
///
/// Locks: `contender`, `held` and the health's `election_problem`. Each is taken alone, and never
/// across an `await`.
pub(in crate::manager) struct Elector {
    options: LeaderElection,
    key: Key,
    contender: Mutex<Contender>,
    /// The reply to the last renewal, which saves the next one its read.
    held: Mutex<Option<Lease>>,
    leases: Leases,
    has_met_sharding: AtomicBool,
    cluster: Arc<Cluster>,
    clock: Clock,
    health: Arc<Health>,
    leading: IntGauge,
}

impl Elector {
    pub(in crate::manager) fn new(
        options: LeaderElection,
        factory: &InformerFactory,
        clock: &Clock,
        health: &Arc<Health>,
    ) -> Result<Self> {
        let cluster = factory.0.clone();
        let key = options.checked_key(&cluster, "leader election")?;
        let identity = options.identity_or_random(clock);
        let contender = Mutex::new(Contender::new(identity, options.lease));
        let mut group = Group::new(&[("name", &options.name)]);
        let leading = leading_gauge(&mut group);
        group.register(factory.registry(), "the election", || {})?;
        Ok(Self {
            options,
            key,
            contender,
            held: Mutex::new(None),
            leases: Leases(cluster.clone()),
            has_met_sharding: AtomicBool::new(false),
            cluster,
            clock: clock.clone(),
            health: health.clone(),
            leading,
        })
    }

    /// Looks whether the Lease is missing or released, and does not take it.
    pub(in crate::manager) async fn find_vacancy(&self) -> Option<Vacancy> {
        let Some(lease) = timeout(VACANCY_DEADLINE, self.leases.get(&self.key))
            .await
            .ok()?
            .ok()?
        else {
            return Some(Vacancy { next_term: 0 });
        };
        let record = lease.spec.unwrap_or_default();
        let next_term = record.lease_transitions.unwrap_or(0).checked_add(1)?;
        let is_free = record.holder_identity.as_deref().is_none_or(str::is_empty);
        is_free.then_some(Vacancy { next_term })
    }

    /// Whether this replica leads, and no other has since `vacancy` was found.
    pub(in crate::manager) fn has_filled(&self, vacancy: Vacancy) -> bool {
        let held = self.held.lock();
        let term = held
            .as_ref()
            .and_then(|lease| lease.spec.as_ref()?.lease_transitions);
        term == Some(vacancy.next_term)
    }

    /// Waits until this replica leads, and returns until when. If it has to wait, `vacancy` is
    /// cleared: others may lead meanwhile, and a Lease that is deleted forgets its terms.
    pub(in crate::manager) async fn acquire(&self, vacancy: &mut Option<Vacancy>) -> Instant {
        tracing::info!(lease = %self.key, "waiting to become the leader");
        loop {
            if let Ok(Attempt::LeadsUntil(end)) = self.attempt().await {
                tracing::info!(lease = %self.key, "this replica is the leader");
                self.leading.set(1);
                return end;
            }
            *vacancy = None;
            sleep(self.clock.jitter(self.options.retry)).await;
        }
    }

    /// Renews the lease until it is lost.
    pub(in crate::manager) async fn hold(&self, mut end: Instant) -> Error {
        let mut last_try = Instant::now();
        let mut pause = self.options.retry;
        let cause = loop {
            let renewal = async {
                // Counted from the start of the last try, so that a slow server does not use up the
                // deadline twice.
                sleep_until(after(last_try, pause)).await;
                last_try = Instant::now();
                self.attempt().await
            };
            match timeout_at(end, renewal).await {
                Ok(Ok(Attempt::LeadsUntil(later))) => {
                    end = later;
                    pause = self.options.retry;
                }
                Ok(Ok(Attempt::HeldByAnother)) => break "another replica holds it".to_owned(),
                // It has been logged, and there is time for another try.
                Ok(Err(_)) => pause = self.pause_after_failure(end - last_try),
                Err(_) => break format!("it could not be renewed for {:?}", self.options.renew),
            }
        };
        self.cluster.fence.close();
        Error::new(
            ErrorKind::LeaseLost,
            format!("lost the lease {}: {cause}", self.key),
        )
    }

    /// Tries come closer together as the deadline nears. A `Retry-After` is not obeyed: it would
    /// cost the lease, and the next leader's lists would load the server far more.
    fn pause_after_failure(&self, time_left: Duration) -> Duration {
        let usual = self.options.retry;
        (time_left / 2).clamp(usual / 8, usual)
    }

    /// Tries once to take or renew the lease, and tells the fence and the readiness probe.
    async fn attempt(&self) -> Result<Attempt> {
        let end = after(Instant::now(), self.options.renew);
        // Half the deadline, so that one request that hangs leaves time for another.
        let result = within(self.options.renew / 2, &self.key, self.claim(end)).await;
        match &result {
            Ok(Attempt::LeadsUntil(end)) => self.cluster.fence.open_until(*end),
            Ok(Attempt::HeldByAnother) => {}
            Err(error) if code(error) == Some(409) => {
                tracing::debug!(%error, "another replica wrote the lease first")
            }
            Err(error) => tracing::warn!(%error, "cannot take or renew the lease"),
        }
        *self.health.election_problem.lock() = match &result {
            Err(error) if is_refusal(error) => Some(error.to_string()),
            _ => None,
        };
        result
    }

    /// Writes this replica into the Lease, unless another may still hold it.
    async fn claim(&self, end: Instant) -> Result<Attempt> {
        // It is taken out, so that the attempt after a failed one reads the Lease again.
        let held = self.held.lock().take();
        let found = match held {
            Some(lease) => Some(lease),
            None => self.leases.get(&self.key).await?,
        };
        let record = found
            .as_ref()
            .map(|lease| lease.spec.clone().unwrap_or_default());
        let claim = self
            .contender
            .lock()
            .claim(record.as_ref(), Instant::now(), self.clock.now());
        let Some(claim) = claim else {
            let holder = record.and_then(|record| record.holder_identity);
            if holder.as_deref() == Some(SHARDED) && !self.has_met_sharding.swap(true, SeqCst) {
                tracing::warn!(
                    lease = %self.key,
                    "sharded replicas hold the lease until the last of them shuts down; \
                     if none is running, set its `holderIdentity` to \"\""
                );
            }
            return Ok(Attempt::HeldByAnother);
        };
        let mut lease = found.unwrap_or_default();
        lease.spec = Some(claim);
        let stored = self.leases.write(&self.key, lease).await?;
        *self.held.lock() = Some(stored);
        Ok(Attempt::LeadsUntil(end))
    }

    /// Stops leading. With `release`, a standby can take over at once; without, it waits for the
    /// lease to expire.
    pub(in crate::manager) async fn resign(&self, release: bool) {
        self.leading.set(0);
        if !release {
            return;
        }
        match timeout(RELEASE_DEADLINE, self.release()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "the lease was not released, and will expire"),
            Err(_) => tracing::warn!("the lease was not released in time, and will expire"),
        }
    }

    async fn release(&self) -> Result<()> {
        loop {
            let Some(mut lease) = self.leases.get(&self.key).await? else {
                return Ok(());
            };
            let record = lease.spec.take().unwrap_or_default();
            if !self.contender.lock().holds(&record) {
                return Ok(());
            }
            lease.spec = Some(released(record, self.clock.now()));
            match self.leases.write(&self.key, lease).await {
                Ok(_) => return Ok(()),
                // A renewal that was cancelled can still land.
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    sleep(Duration::from_millis(50)).await
                }
                Err(error) => return Err(error),
            }
        }
    }
}

pub(in crate::manager) fn leading_gauge(group: &mut Group) -> IntGauge {
    group.gauge(
        "leader_election_master_status",
        "1 on the leader and 0 on a standby.",
    )
}
