//! Takes part in an election.
//!
//! A leader may write until the renew deadline after the *start* of its last renewal that worked.
//! Nobody else takes over before the longer lease duration after *seeing* that renewal, so the two
//! never overlap.

use std::{sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::api::coordination::v1::Lease;
use kube::core::ApiResource;
use parking_lot::Mutex;
use prometheus::IntGauge;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::{
    lease::{Contender, released},
    options::LeaderElection,
};
use crate::{
    clock::{Clock, after},
    cluster::{Call, Cluster, ForElection, InformerFactory, Key, code, object_path},
    error::{Error, ErrorKind, Result},
    manager::health::Health,
    metrics::Group,
};

const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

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
        let key = options.key(cluster.transport.default_namespace());
        if !cluster.transport.is_connected() {
            return Err(Error::config("leader election needs a cluster"));
        }
        if key.name().is_empty()
            || key.namespace().is_none()
            || options.identity.as_deref() == Some("")
        {
            return Err(Error::config(
                "leader election needs a name, a namespace and an identity that are not empty",
            ));
        }
        // A name that makes no valid path fails here, and not at every attempt.
        object_path(&ApiResource::erase::<Lease>(&()), &key)?;
        let identity = match &options.identity {
            Some(identity) => identity.clone(),
            None => random_identity(clock),
        };
        let contender = Mutex::new(Contender::new(identity, options.lease));
        let mut group = Group::new(&[("name", &options.name)]);
        let leading = group.gauge(
            "leader_election_master_status",
            "1 on the leader and 0 on a standby.",
        );
        group.register(factory.registry(), "the election", || {})?;
        Ok(Self {
            options,
            key,
            contender,
            held: Mutex::new(None),
            cluster,
            clock: clock.clone(),
            health: health.clone(),
            leading,
        })
    }

    /// Looks whether the Lease is missing or released, and does not take it.
    pub(in crate::manager) async fn find_vacancy(&self) -> Option<Vacancy> {
        let Some(lease) = timeout(VACANCY_DEADLINE, self.read()).await.ok()?.ok()? else {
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
        let result = match timeout(self.options.renew / 2, self.claim(end)).await {
            Ok(result) => result,
            Err(_) => Err(Error::new(
                ErrorKind::Api,
                format!("the server did not answer about the lease {}", self.key),
            )),
        };
        match &result {
            Ok(Attempt::LeadsUntil(end)) => self.cluster.fence.open_until(*end),
            Ok(Attempt::HeldByAnother) => {}
            Err(error) if code(error) == Some(409) => {
                tracing::debug!(%error, "another replica wrote the lease first")
            }
            Err(error) => tracing::warn!(%error, "cannot take or renew the lease"),
        }
        // Only a refusal that somebody has to fix, such as a missing permission, fails readiness.
        *self.health.election_problem.lock() = match &result {
            Err(error) if matches!(code(error), Some(400..=404 | 422)) => Some(error.to_string()),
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
            None => self.read().await?,
        };
        let record = found
            .as_ref()
            .map(|lease| lease.spec.clone().unwrap_or_default());
        let claim = self
            .contender
            .lock()
            .claim(record.as_ref(), Instant::now(), self.clock.now());
        let Some(claim) = claim else {
            return Ok(Attempt::HeldByAnother);
        };
        // An update carries the `resourceVersion` that was read, so only one of two rivals wins.
        let method = if found.is_some() {
            Method::PUT
        } else {
            Method::POST
        };
        let mut lease = found.unwrap_or_default();
        lease.metadata.name = Some(self.key.name().to_owned());
        lease.spec = Some(claim);
        let stored = self.call(method, Some(&lease)).await?;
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
            let Some(mut lease) = self.read().await? else {
                return Ok(());
            };
            let record = lease.spec.take().unwrap_or_default();
            if !self.contender.lock().holds(&record) {
                return Ok(());
            }
            lease.spec = Some(released(record, self.clock.now()));
            match self.call(Method::PUT, Some(&lease)).await {
                Ok(_) => return Ok(()),
                // A renewal that was cancelled can still land.
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    sleep(Duration::from_millis(50)).await
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn read(&self) -> Result<Option<Lease>> {
        match self.call(Method::GET, None).await {
            Err(error) if code(&error) == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// These calls pass by the fence, which they move.
    async fn call(&self, method: Method, body: Option<&Lease>) -> Result<Lease> {
        let verb = match method {
            Method::GET => "get",
            Method::PUT => "update",
            _ => "create",
        };
        // A create goes to the collection, whose key has no name.
        let key = if method == Method::POST {
            self.key.sibling("")
        } else {
            self.key.clone()
        };
        let path = object_path(&ApiResource::erase::<Lease>(&()), &key)?;
        let mut call = Call::new(format!("{verb} the lease {}", self.key), method, path);
        if let Some(lease) = body {
            call = call.json(&json!(lease));
        }
        call.run(|mut request| {
            request.extensions_mut().insert(ForElection);
            self.cluster.transport.send(request)
        })
        .await
    }
}

/// The random part tells apart two processes on one host, and a process from its restart.
fn random_identity(clock: &Clock) -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "trimtab".to_owned());
    format!("{host}_{:016x}", clock.random())
}
