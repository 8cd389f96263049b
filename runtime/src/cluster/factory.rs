//! One informer for each type and scope.

use std::{fmt, sync::Arc};

use kube::Client;
use prometheus::Registry;

use super::{
    api::{Kind, Watch},
    cache::Need,
    connection::Cluster,
};
use crate::{clock::Clock, error::Error, informer::Informer};

/// Hands out shared Kubernetes informers: however many ask for one type and scope, there is one
/// list, one watch and one cache. Clones are handles to the same factory.
///
/// A [`Manager`](crate::Manager) has one, and runs it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), trimtab::Error> {
/// # let client = trimtab_testing::FakeCluster::new().client();
/// use trimtab::{InformerFactory, Key, Watch, k8s_openapi::api::core::v1::Namespace};
///
/// let factory = InformerFactory::new(client);
/// let namespaces = factory.informer(Watch::<Namespace>::new())?;
/// tokio::spawn(factory.run());
///
/// namespaces.synced().await;
/// assert!(namespaces.store().get(&Key::cluster("default")).is_some());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct InformerFactory(pub(crate) Arc<Cluster>);

impl InformerFactory {
    /// A factory with no informers yet.
    pub fn new(client: Client) -> Self {
        Self(Cluster::new(Some(client), "unknown"))
    }

    /// The informer for this type and scope. A new one starts at once if the factory is running.
    ///
    /// Fails if `watch` holds a mistake, or if the informer exists with other options. Two
    /// transforms are the same if they are one named function, or come from clones of one `Watch`.
    pub fn informer<K: Kind>(&self, watch: Watch<K>) -> Result<Informer<K>, Error> {
        let cache = self.0.cache(&watch)?;
        cache.add_need(Need::Required);
        Ok(cache.informer().clone())
    }

    /// Runs every informer, later ones too, until the future is dropped. It ends only if one of
    /// them dies.
    pub fn run(&self) -> impl Future<Output = Error> + Send + use<> {
        let caches = self.0.caches.clone();
        async move { caches.run(Clock::system()).await }
    }

    /// Holds the metrics of the informers and of their requests.
    pub fn registry(&self) -> &Registry {
        &self.0.metrics
    }
}

impl fmt::Debug for InformerFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InformerFactory").finish_non_exhaustive()
    }
}
