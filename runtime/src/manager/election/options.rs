//! What a user chooses about an election.

use std::time::Duration;

use super::requests::path;
use crate::{
    clock::Clock,
    cluster::{Cluster, Key},
    error::Error,
};

/// The options of leader election. See
/// [`Manager::leader_election`](crate::Manager::leader_election).
///
/// ```
/// use std::time::Duration;
/// use trimtab::LeaderElection;
///
/// let [lease, renew, retry] = [60, 40, 10].map(Duration::from_secs);
/// let election = LeaderElection::new("websites").namespace("operators");
/// assert!(election.timings(lease, renew, retry).is_ok());
/// assert!(LeaderElection::new("websites").timings(renew, lease, retry).is_err());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LeaderElection {
    pub(in crate::manager) name: String,
    namespace: Option<String>,
    identity: Option<String>,
    pub(in crate::manager) lease: Duration,
    pub(in crate::manager) renew: Duration,
    pub(in crate::manager) retry: Duration,
}

impl LeaderElection {
    /// Contends for the Lease `name` in the client's default namespace, with client-go's timings:
    /// 15 s, 10 s and 2 s.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            namespace: None,
            identity: None,
            lease: Duration::from_secs(15),
            renew: Duration::from_secs(10),
            retry: Duration::from_secs(2),
        }
    }

    /// The namespace of the Lease.
    pub fn namespace(self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.to_owned()),
            ..self
        }
    }

    /// This replica's name in the Lease. No other may have it. By default it is `HOSTNAME` and a
    /// random number.
    pub fn identity(self, identity: &str) -> Self {
        Self {
            identity: Some(identity.to_owned()),
            ..self
        }
    }

    /// Others wait `lease` before they take over, a leader stops if it cannot renew for `renew`,
    /// and everyone tries every `retry`. Fails unless `lease` is longer than `renew`, and that is
    /// more than 1.25 times `retry`.
    pub fn timings(self, lease: Duration, renew: Duration, retry: Duration) -> Result<Self, Error> {
        // Jitter adds up to a quarter to `retry`.
        let longest_retry = retry.saturating_add(retry / 4);
        let is_ordered = lease > renew && renew > longest_retry && !retry.is_zero();
        // `leaseDurationSeconds` has 32 bits.
        let fits = lease.as_secs() < i32::MAX as u64;
        if !is_ordered || !fits {
            return Err(Error::config(format!(
                "a Lease's timings need lease ({lease:?}) > renew ({renew:?}) \
                 > 1.25 x retry ({retry:?}) > 0"
            )));
        }
        Ok(Self {
            lease,
            renew,
            retry,
            ..self
        })
    }

    pub(in crate::manager) fn key(&self, default_namespace: &str) -> Key {
        Key::new(
            self.namespace.as_deref().unwrap_or(default_namespace),
            &self.name,
        )
    }

    /// `what` names the feature in an error.
    pub(in crate::manager) fn checked_key(
        &self,
        cluster: &Cluster,
        what: &str,
    ) -> Result<Key, Error> {
        if !cluster.transport.is_connected() {
            return Err(Error::config(format!("{what} needs a cluster")));
        }
        let key = self.key(cluster.transport.default_namespace());
        if key.name().is_empty()
            || key.namespace().is_none()
            || self.identity.as_deref() == Some("")
        {
            return Err(Error::config(format!(
                "{what} needs a name, a namespace and an identity that are not empty"
            )));
        }
        // A name that makes no valid path fails here, and not at every attempt.
        path(&key)?;
        Ok(key)
    }

    /// The random part tells apart two processes on one host, and a process from its restart.
    pub(in crate::manager) fn identity_or_random(&self, clock: &Clock) -> String {
        self.identity.clone().unwrap_or_else(|| {
            let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "trimtab".to_owned());
            format!("{host}_{:016x}", clock.random())
        })
    }
}
