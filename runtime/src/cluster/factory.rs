//! One informer for each type and scope.

use std::{
    any::Any,
    fmt,
    sync::{Arc, OnceLock},
};

use kube::Client;
use parking_lot::Mutex;
use prometheus::Registry;

use super::{Kind, Transport, Watch, Writer, backend::Backend, endpoint::Endpoint, ledger::Ledger};
use crate::{
    clock::Clock,
    error::{Error, Result},
    informer::{Informer, InformerBuilder, InformerSet},
};

/// Hands out shared Kubernetes informers: however many ask for one type and scope, there is one list, one watch and
/// one cache. Clones are handles to the same factory.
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
pub struct InformerFactory(Arc<Shared>);

struct Shared {
    writer: Arc<Writer>,
    /// Made on first use, because making one needs a runtime.
    client: OnceLock<Client>,
    registry: Registry,
    set: InformerSet,
    /// Each holds a `(Watch<K>, Informer<K>)`.
    made: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl InformerFactory {
    /// A factory with no informers yet.
    pub fn new(client: Client) -> Self {
        Self::with(Some(client), "unknown")
    }

    pub(crate) fn with(client: Option<Client>, host: &str) -> Self {
        let registry = Registry::new();
        let writer = Writer::new(Transport::new(client, host, &registry));
        Self(Arc::new(Shared {
            writer,
            client: OnceLock::new(),
            registry,
            set: InformerSet::default(),
            made: Mutex::default(),
        }))
    }

    /// The informer for this type and scope. A new one starts at once if the factory is running.
    ///
    /// Fails if `watch` holds a mistake, or if the informer exists with other options. Two transforms are the same
    /// if they are one named function, or come from clones of one `Watch`.
    pub fn informer<K: Kind>(&self, watch: Watch<K>) -> Result<Informer<K>, Error> {
        let scope = watch.scope()?;
        if !self.0.writer.transport.is_connected() {
            return Err(Error::config(format!(
                "cannot watch {}: this manager was built without a cluster",
                scope.name()
            )));
        }
        let mut made = self.0.made.lock();
        let mut of_this_type = made
            .iter()
            .filter_map(|made| made.downcast_ref::<(Watch<K>, Informer<K>)>());
        if let Some((known, informer)) =
            of_this_type.find(|(known, _)| known.scope().is_ok_and(|known| known == scope))
        {
            return match known.form.difference(&watch.form) {
                None => Ok(informer.clone()),
                Some(option) => Err(Error::config(format!(
                    "{} are already cached with another `{option}`; all who share a cache must give it the same options",
                    scope.name()
                ))),
            };
        }
        let informer = self.build(&watch)?;
        self.0.set.add(&informer, &self.0.registry)?;
        self.0
            .writer
            .caches
            .write()
            .push(Arc::new(informer.clone()));
        made.push(Box::new((watch, informer.clone())));
        Ok(informer)
    }

    fn build<K: Kind>(&self, watch: &Watch<K>) -> Result<Informer<K>> {
        let (scope, form, members) = (watch.scope()?, &watch.form, self.0.set.members());
        // A selector can hold an object's name, so a further scope of one kind is told apart by a number.
        let mut names = std::iter::once(scope.name())
            .chain((2..).map(|number| format!("{}#{number}", scope.name())));
        let name = names
            .find(|name| members.iter().all(|member| member.name() != name))
            .unwrap_or_default();
        let endpoint = Endpoint {
            transport: self.0.writer.transport.clone(),
            scope: Arc::new(scope.clone()),
            namespace: None,
            name: None,
            metadata_only: K::metadata_api(),
            size_limit: form.size_limit,
        };
        let mut builder = InformerBuilder::new(&name);
        for namespace in scope.parts() {
            let endpoint = Endpoint {
                namespace: namespace.map(Into::into),
                ..endpoint.clone()
            };
            builder
                .sources
                .push(Box::new(Backend::new(endpoint, form.managed_fields)));
        }
        builder.transform = form.transform();
        builder.barrier = Some(Arc::new(Ledger::new(endpoint)));
        // Decoding leaves each `Vec` with room for four elements, which for a Pod is a third of its size.
        builder.compact = |object| object.clone();
        if let Some(codec) = form.codec {
            builder.codec = codec();
        }
        Ok(builder.build())
    }

    /// Runs every informer, later ones too, until the future is dropped. It ends only if one of them dies.
    pub fn run(&self) -> impl Future<Output = Error> + Send + use<> {
        let factory = self.clone();
        async move { factory.set().run(Clock::system()).await }
    }

    /// Holds the metrics of the informers and of their requests.
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    pub(crate) fn set(&self) -> &InformerSet {
        &self.0.set
    }

    pub(crate) fn writer(&self) -> &Arc<Writer> {
        &self.0.writer
    }

    pub(crate) fn client(&self) -> Client {
        self.0
            .client
            .get_or_init(|| self.0.writer.clone().client())
            .clone()
    }
}

impl fmt::Debug for InformerFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InformerFactory").finish_non_exhaustive()
    }
}
