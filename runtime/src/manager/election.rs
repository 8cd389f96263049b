//! Leader election on a Lease.
//!
//! A leader may write until the renew deadline after the *start* of its last renewal that worked. Nobody else takes
//! over before the longer lease duration after *seeing* that renewal, so the two never overlap.

use std::{sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::api::coordination::v1::Lease;
use kube::core::ApiResource;
use parking_lot::Mutex;
use prometheus::IntGauge;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::{
    health::Health,
    lease::{Contender, released},
};
use crate::{
    clock::{Clock, after},
    cluster::{Call, Cluster, InformerFactory, Key, code, object_path},
    error::{Error, ErrorKind, Result},
    metrics::Group,
};

const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

/// The options of leader election. See [`Manager::leader_election`](super::Manager::leader_election).
///
/// ```
/// use std::time::Duration;
/// use trimtab::LeaderElection;
///
/// let [lease, renew, retry] = [60, 40, 10].map(Duration::from_secs);
/// assert!(LeaderElection::new("websites").namespace("operators").timings(lease, renew, retry).is_ok());
/// assert!(LeaderElection::new("websites").timings(renew, lease, retry).is_err());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LeaderElection {
    name: String,
    namespace: Option<String>,
    identity: Option<String>,
    lease: Duration,
    renew: Duration,
    retry: Duration,
}

impl LeaderElection {
    /// Contends for the Lease `name` in the client's default namespace, with client-go's timings: 15 s, 10 s and 2 s.
    pub fn new(name: &str) -> Self {
        let [lease, renew, retry] = [15, 10, 2].map(Duration::from_secs);
        Self {
            name: name.to_owned(),
            namespace: None,
            identity: None,
            lease,
            renew,
            retry,
        }
    }

    /// The namespace of the Lease.
    pub fn namespace(self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.to_owned()),
            ..self
        }
    }

    /// This replica's name in the Lease. No other may have it. By default it is `HOSTNAME` and a random number.
    pub fn identity(self, identity: &str) -> Self {
        Self {
            identity: Some(identity.to_owned()),
            ..self
        }
    }

    /// Others wait `lease` before they take over, a leader stops if it cannot renew for `renew`, and everyone tries
    /// every `retry`. Fails unless `lease` is longer than `renew`, and that is more than 1.25 times `retry`.
    pub fn timings(self, lease: Duration, renew: Duration, retry: Duration) -> Result<Self, Error> {
        if retry.is_zero()
            || renew <= retry.saturating_add(retry / 4)
            || lease <= renew
            || lease.as_secs() >= i32::MAX as u64
        {
            return Err(Error::config(format!(
                "the election's timings need lease ({lease:?}) > renew ({renew:?}) > 1.25 x retry ({retry:?}) > 0"
            )));
        }
        Ok(Self {
            lease,
            renew,
            retry,
            ..self
        })
    }

    pub(super) fn key(&self, default_namespace: &str) -> Key {
        Key::new(
            self.namespace.as_deref().unwrap_or(default_namespace),
            &self.name,
        )
    }
}

pub(super) struct Elector {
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
    pub(super) fn new(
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
        object_path(&ApiResource::erase::<Lease>(&()), &key)?;
        let random = || {
            format!(
                "{}_{:016x}",
                std::env::var("HOSTNAME").as_deref().unwrap_or("trimtab"),
                clock.random()
            )
        };
        let contender = Mutex::new(Contender::new(
            options.identity.clone().unwrap_or_else(random),
            options.lease,
        ));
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
            held: None.into(),
            cluster,
            clock: clock.clone(),
            health: health.clone(),
            leading,
        })
    }

    /// Waits until this replica leads, and returns until when.
    pub(super) async fn acquire(&self) -> Instant {
        tracing::info!(lease = %self.key, "waiting to become the leader");
        loop {
            if let Ok(Some(end)) = self.attempt().await {
                tracing::info!(lease = %self.key, "this replica is the leader");
                self.leading.set(1);
                return end;
            }
            sleep(self.clock.jitter(self.options.retry)).await;
        }
    }

    /// Renews the lease until it is lost.
    pub(super) async fn hold(&self, mut end: Instant) -> Error {
        let mut last_try = Instant::now();
        let cause = loop {
            let renewal = async {
                // Counted from the start of the last try, so that a slow server does not use up the deadline twice.
                sleep_until(after(last_try, self.options.retry)).await;
                last_try = Instant::now();
                self.attempt().await
            };
            match timeout_at(end, renewal).await {
                Ok(Ok(Some(later))) => end = later,
                Ok(Ok(None)) => break "another replica holds it".to_owned(),
                Ok(Err(_)) => {}
                Err(_) => break format!("it could not be renewed for {:?}", self.options.renew),
            }
        };
        self.cluster.fence.close();
        Error::new(
            ErrorKind::LeaseLost,
            format!("lost the lease {}: {cause}", self.key),
        )
    }

    /// Takes or renews the lease, and returns until when this replica may work. `None` if another holds it.
    async fn attempt(&self) -> Result<Option<Instant>> {
        let end = after(Instant::now(), self.options.renew);
        let exchange = async {
            let held = self.held.lock().take();
            let found = if held.is_some() {
                held
            } else {
                self.read().await?
            };
            let record = found
                .as_ref()
                .map(|lease| lease.spec.clone().unwrap_or_default());
            let claim =
                self.contender
                    .lock()
                    .claim(record.as_ref(), Instant::now(), self.clock.now());
            let Some(claim) = claim else { return Ok(None) };
            let method = if found.is_some() {
                Method::PUT
            } else {
                Method::POST
            };
            let mut lease = found.unwrap_or_default();
            (lease.metadata.name, lease.spec) = (Some(self.key.name().to_owned()), Some(claim));
            let stored = self.call(method, Some(&lease)).await?;
            *self.held.lock() = Some(stored);
            Ok(Some(end))
        };
        // Half the deadline, so that one request that hangs leaves time for another.
        let late = |_| {
            Err(Error::new(
                ErrorKind::Api,
                format!("the server did not answer about the lease {}", self.key),
            ))
        };
        let result = timeout(self.options.renew / 2, exchange)
            .await
            .unwrap_or_else(late);
        match &result {
            Ok(Some(end)) => self.cluster.fence.open_until(*end),
            Ok(None) => {}
            Err(error) if code(error) == Some(409) => {
                tracing::debug!(%error, "another replica wrote the lease first")
            }
            Err(error) => tracing::warn!(%error, "cannot take or renew the lease"),
        }
        let refusal = result
            .as_ref()
            .err()
            .filter(|error| matches!(code(error), Some(400..=404 | 422)));
        *self.health.election_problem.lock() = refusal.map(Error::to_string);
        result
    }

    /// Stops leading. With `release`, a standby can take over at once; without, it waits for the lease to expire.
    pub(super) async fn resign(&self, release: bool) {
        self.leading.set(0);
        if release {
            match timeout(RELEASE_DEADLINE, self.release()).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => {
                    tracing::warn!(%error, "the lease was not released, and will expire")
                }
                Err(_) => tracing::warn!("the lease was not released in time, and will expire"),
            }
        }
    }

    async fn release(&self) -> Result<()> {
        loop {
            let Some(mut lease) = self.read().await? else {
                return Ok(());
            };
            let Some(record) = lease
                .spec
                .take()
                .filter(|record| self.contender.lock().holds(record))
            else {
                return Ok(());
            };
            lease.spec = Some(released(record, self.clock.now()));
            match self.call(Method::PUT, Some(&lease)).await {
                // A renewal that was cancelled can still land.
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    sleep(Duration::from_millis(50)).await
                }
                result => return result.map(drop),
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
        let (verb, key) = match method {
            Method::GET => ("get", self.key.clone()),
            Method::PUT => ("update", self.key.clone()),
            _ => ("create", self.key.sibling("")),
        };
        let path = object_path(&ApiResource::erase::<Lease>(&()), &key)?;
        let mut call = Call::new(format!("{verb} the lease {}", self.key), method, path);
        if let Some(lease) = body {
            call = call.json(&json!(lease));
        }
        call.run(|request| self.cluster.transport.send(request))
            .await
    }
}
