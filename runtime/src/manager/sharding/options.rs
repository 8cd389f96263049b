//! What a user chooses about sharding.

use std::time::Duration;

use crate::{error::Error, manager::election::LeaderElection};

/// The options of sharding. See [`Manager::sharding`](crate::Manager::sharding).
///
/// ```
/// # use std::sync::Arc;
/// use trimtab::{Sharding, k8s_openapi::api::core::v1::ConfigMap, prelude::*};
///
/// #[derive(Reconciler)]
/// #[reconciler(kind = ConfigMap, sharded)]
/// struct Settings;
/// # impl Reconcile<ConfigMap> for Settings {
/// #     async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context<ConfigMap>) -> Outcome { Ok(Action::done()) }
/// # }
///
/// fn operator(manager: Manager) -> Manager {
///     manager.sharding(Sharding::new("settings")).controller(Settings)
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sharding(pub(in crate::manager) LeaderElection);

impl Sharding {
    /// Shares the work with the replicas that give the same `name`, which must be a DNS label. Their
    /// Leases are in the client's default namespace, with the timings 15 s, 10 s and 2 s.
    pub fn new(name: &str) -> Self {
        Self(LeaderElection::new(name))
    }

    /// The namespace of the Leases.
    pub fn namespace(self, namespace: &str) -> Self {
        Self(self.0.namespace(namespace))
    }

    /// This replica's name in its Lease and in `/explain`. By default it is `HOSTNAME` and a random
    /// number.
    pub fn identity(self, identity: &str) -> Self {
        Self(self.0.identity(identity))
    }

    /// Others wait `lease` before they take a silent replica's keys, a replica stops if it cannot
    /// renew for `renew`, and each renews every `retry`. Fails unless `lease` is longer than `renew`,
    /// and that is more than 1.25 times `retry`.
    pub fn timings(self, lease: Duration, renew: Duration, retry: Duration) -> Result<Self, Error> {
        self.0.timings(lease, renew, retry).map(Self)
    }
}
