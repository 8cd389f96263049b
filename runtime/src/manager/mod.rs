//! The manager: runs controllers and tasks over one set of caches, and supervises them.

mod caches;
mod config;
mod election;
mod health;
mod http;
mod in_process;
mod lifecycle;
#[cfg(target_os = "linux")]
mod process;
mod rbac;
mod sharding;
mod shutdown;
mod supervisor;
mod test_kit;
#[cfg(feature = "webhooks")]
mod webhooks;

use std::{
    fmt,
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::FutureExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, Config, core::DynamicObject};
use prometheus::Registry;

pub use self::{election::LeaderElection, http::Endpoints, sharding::Sharding, shutdown::Shutdown};
use self::{
    health::Health,
    in_process::Host,
    lifecycle::{ManagerSpec, Task},
};
use crate::{
    clock::Clock,
    cluster::{Cluster, Grant, InformerFactory, reconnecting_client},
    controller::IntoController,
    error::{Error, Failure},
};

/// Runs controllers and your own tasks. If one part dies, the others are stopped and
/// [`run`](Self::run) returns why.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), trimtab::Error> {
/// # use std::{sync::Arc, time::Duration};
/// # use trimtab::{k8s_openapi::api::core::v1::ConfigMap, prelude::*};
/// # #[derive(Reconciler)] #[reconciler(kind = ConfigMap)] struct Settings;
/// # impl Reconcile<ConfigMap> for Settings {
/// #     async fn reconcile(&self, _: Arc<ConfigMap>, _: &Context<ConfigMap>) -> Outcome { Ok(Action::done()) }
/// # }
/// # let client = trimtab_testing::FakeCluster::new().client();
/// use trimtab::LeaderElection;
///
/// // A program starts from `Manager::infer().await?` and ends with `run()`.
/// Manager::new(client)
///     .controller(Settings)
///     .leader_election(LeaderElection::new("settings"))
///     .run_until(tokio::time::sleep(Duration::from_secs(60)))
///     .await
/// # }
/// ```
#[must_use = "a manager does nothing until it runs"]
pub struct Manager {
    spec: ManagerSpec,
    /// Made on first use, because making one needs a runtime.
    client: OnceLock<Client>,
    /// Beside those of the controllers, the election and the webhooks.
    grants: Vec<Grant>,
    host: Option<Host>,
    pub(crate) crds: Vec<CustomResourceDefinition>,
}

impl Manager {
    /// A manager for the cluster of `KUBECONFIG` or `~/.kube/config`, or else for the one that it
    /// runs in. A kubeconfig's cluster is reached through the proxy that kubectl would use.
    ///
    /// Fails if a kubeconfig is broken, or if `KUBECONFIG` names no file that exists.
    pub async fn infer() -> Result<Self, Error> {
        Self::from_config(config::infer()?)
    }

    /// A manager for this cluster. It loads its credentials again when they are refused, and
    /// replaces connections that go silent. It sends a `User-Agent`, unless `config` has one. It
    /// turns off `kube`'s own retries, which can repeat a write that has happened.
    pub fn from_config(mut config: Config) -> Result<Self, Error> {
        config.default_retry = false;
        let host = host_and_port(&config.cluster_url);
        // A gateway tells its clusters apart by the path.
        let server = format!("{host}{}", config.cluster_url.path().trim_end_matches('/'));
        let proxy = config.proxy_url.as_ref().map(host_and_port);
        tracing::info!(server, proxy, "connecting to the API server");
        let client = reconnecting_client(config)
            .map_err(|cause| Error::config(format!("cannot make a client for {host}: {cause}")))?;
        let cluster = Cluster::new(Some(client), &host);
        Ok(Self::with(InformerFactory(cluster)))
    }

    /// A manager over a client of your own, such as a fake's. It is used as it is, so for a real
    /// cluster prefer [`from_config`](Self::from_config), or else turn `default_retry` off and add
    /// a `User-Agent` to the `headers`.
    pub fn new(client: Client) -> Self {
        Self::with(InformerFactory::new(client))
    }

    /// A manager with no client, for controllers of other things, or to generate
    /// [`rbac`](Self::rbac).
    pub fn without_cluster() -> Self {
        Self::with(InformerFactory(Cluster::new(None, "")))
    }

    fn with(factory: InformerFactory) -> Self {
        let spec = ManagerSpec {
            health: Arc::new(Health::new(factory.clone())),
            factory,
            controllers: Vec::new(),
            tasks: Vec::new(),
            leader_tasks: Vec::new(),
            election: None,
            sharding: None,
            listener: None,
            #[cfg(feature = "webhooks")]
            webhooks: None,
            #[cfg(feature = "webhooks")]
            hosted: None,
            clock: Clock::system(),
            sync_timeout: Duration::from_secs(120),
            shutdown_timeout: Duration::from_secs(25),
        };
        Self {
            spec,
            client: OnceLock::new(),
            grants: Vec::new(),
            host: None,
            crds: Vec::new(),
        }
    }

    /// Adds a reconciler, or a [`Controller`](crate::Controller) that adjusts one.
    pub fn controller(mut self, controller: impl IntoController) -> Self {
        self.spec
            .controllers
            .push(controller.into_controller().into_spec());
        self
    }

    /// Declares a CRD of this operator. The commands `crds` and `manifests` print it, and the test
    /// kit's `deploy` and simulation install it. The manager itself does not.
    pub fn crd<K: kube::CustomResourceExt>(mut self) -> Self {
        let crd = K::crd();
        self.crds
            .retain(|known| known.metadata.name != crd.metadata.name);
        self.crds.push(crd);
        self
    }

    /// Adds a task that runs on every replica from the start. It may end early; if it fails, the
    /// manager does.
    pub fn task<F>(mut self, name: &str, task: impl FnOnce(Shutdown) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.spec.tasks.push(Task::new(name, task));
        self
    }

    /// Like [`task`](Self::task), but it starts with the controllers: after the caches sync, and
    /// only on the leader.
    pub fn leader_task<F>(
        mut self,
        name: &str,
        task: impl FnOnce(Shutdown) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.spec.leader_tasks.push(Task::new(name, task));
        self
    }

    /// Runs the controllers only while this replica holds a Lease.
    pub fn leader_election(mut self, election: LeaderElection) -> Self {
        self.spec.election = Some(election);
        self
    }

    /// Spreads the keys of each [`sharded`](crate::Controller::sharded) controller over the replicas.
    /// One of them also runs the other controllers and the leader tasks.
    ///
    /// This takes the place of an election, and keeps out replicas that still elect: on the Lease of
    /// [`leader_election`](Self::leader_election) if that is given, or else on the one of this name.
    pub fn sharding(mut self, sharding: Sharding) -> Self {
        self.spec.sharding = Some(sharding);
        self
    }

    /// Binds `address` now, and serves the [`Endpoints`] there while the manager runs. Without this
    /// nothing listens.
    pub fn serve(mut self, address: impl ToSocketAddrs + fmt::Display) -> Result<Self, Error> {
        let cannot_listen = |error| Error::config(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(&address).map_err(cannot_listen)?;
        listener.set_nonblocking(true).map_err(cannot_listen)?;
        self.spec.listener = Some(listener);
        Ok(self)
    }

    /// The address that [`serve`](Self::serve) has bound.
    pub fn address(&self) -> Option<SocketAddr> {
        self.spec.listener.as_ref()?.local_addr().ok()
    }

    /// Turns on `/explain`, which shows object names and error texts to whoever can reach it.
    pub fn explain(self) -> Self {
        self.spec.health.allow_explain();
        self
    }

    /// Makes `/healthz` fail while `check` does. It runs for each probe, so keep it quick.
    pub fn health_check(
        self,
        name: &str,
        check: impl Fn() -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.spec
            .health
            .liveness
            .lock()
            .push((name.to_owned(), Arc::new(check)));
        self
    }

    /// Makes `/readyz` fail while `check` does.
    pub fn ready_check(
        self,
        name: &str,
        check: impl Fn() -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.spec
            .health
            .readiness
            .lock()
            .push((name.to_owned(), Arc::new(check)));
        self
    }

    /// How long the caches may take to sync before the manager fails: 2 minutes by default.
    pub fn sync_timeout(mut self, timeout: Duration) -> Self {
        self.spec.sync_timeout = timeout;
        self
    }

    /// How long a shutdown waits for reconciles and tasks before it cancels them: 25 seconds by
    /// default.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.spec.shutdown_timeout = timeout;
        self
    }

    /// Replaces the system's clock, for tests.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.spec.clock = clock;
        self
    }

    /// The registry behind `/metrics`. Register your own metrics here.
    pub fn registry(&self) -> &Registry {
        self.spec.factory.registry()
    }

    /// The factory that the controllers share. Its informers run with the manager, also those that
    /// are added later.
    pub fn informers(&self) -> &InformerFactory {
        &self.spec.factory
    }

    /// A client for your own tasks. Reconciles see its writes, and it refuses to write after the
    /// lease is lost.
    ///
    /// # Panics
    /// Outside a tokio runtime, as making any `kube::Client` does.
    pub fn client(&self) -> Client {
        let make = || self.spec.factory.0.clone().client(None);
        self.client.get_or_init(make).clone()
    }

    /// The routes, to mount in a server of your own.
    pub fn endpoints(&self) -> Endpoints {
        Endpoints(self.spec.health.clone())
    }

    /// The roles and bindings that give a ServiceAccount what the controllers, the webhooks, the
    /// election and the sharding declare, and no more. They are named `NAMESPACE:ACCOUNT`. A Lease without a namespace of its
    /// own is taken to be in the account's.
    pub fn rbac(&self, namespace: &str, account: &str) -> Result<Vec<DynamicObject>, Error> {
        let mut grants = self.grants.clone();
        #[cfg(feature = "webhooks")]
        if let Some(webhooks) = &self.spec.webhooks {
            grants.extend(crate::webhook::grants(webhooks, namespace)?);
        }
        for controller in &self.spec.controllers {
            grants.extend(controller.grants()?);
        }
        if let Some(Sharding(options)) = &self.spec.sharding {
            grants.push(rbac::for_sharding(&options.key(namespace)));
        }
        let lease = self
            .spec
            .election
            .as_ref()
            .map(|election| election.key(namespace));
        Ok(rbac::objects(namespace, account, grants, lease))
    }

    /// Runs until SIGTERM or Ctrl-C, and then shuts down gracefully. A second signal ends it at
    /// once, with an error.
    pub async fn run(self) -> Result<(), Error> {
        let (first, second) = shutdown::signals()?;
        tokio::select! {
            biased;
            error = second => Err(error),
            result = self.run_until(first) => result,
        }
    }

    /// Runs until `stop` is ready. Then it takes no more keys, lets running reconciles finish, and
    /// releases the lease.
    ///
    /// Dropping the future ends every task that it started, as a crash would.
    pub async fn run_until(self, stop: impl Future<Output = ()> + Send) -> Result<(), Error> {
        lifecycle::run(self.spec, stop.boxed()).await
    }

    /// The declared CRDs, but for those that have a conversion, which the webhooks describe.
    pub(crate) fn plain_crds(&self) -> impl Iterator<Item = &CustomResourceDefinition> {
        self.crds.iter().filter(|_crd| {
            #[cfg(feature = "webhooks")]
            if let (Some(webhooks), Some(name)) = (&self.spec.webhooks, &_crd.metadata.name) {
                return !webhooks.converts(name);
            }
            true
        })
    }
}

#[cfg(feature = "cli")]
impl Manager {
    /// Replaces those of every controller and webhook, unless there are none.
    pub(crate) fn in_namespaces(mut self, namespaces: &[String]) -> Self {
        if !namespaces.is_empty() {
            for controller in &mut self.spec.controllers {
                controller.set_namespaces(namespaces);
            }
            #[cfg(feature = "webhooks")]
            if let Some(webhooks) = &mut self.spec.webhooks {
                webhooks.only_in = namespaces.to_vec();
            }
        }
        self
    }

    /// Keeps a sharding that the program has set up itself.
    pub(crate) fn with_some_sharding(mut self, name: &str) -> Self {
        self.spec
            .sharding
            .get_or_insert_with(|| Sharding::new(name));
        self
    }

    pub(crate) fn has_a_sharded_controller(&self) -> bool {
        self.spec
            .controllers
            .iter()
            .any(|controller| controller.is_sharded())
    }

    /// Keeps an election that the program has set up itself.
    pub(crate) fn with_some_election(mut self, name: &str) -> Self {
        self.spec
            .election
            .get_or_insert_with(|| LeaderElection::new(name));
        self
    }
}

/// Leaves out the user and the password that a URL can hold.
fn host_and_port(url: &::http::Uri) -> String {
    let host = url.host().unwrap_or_default();
    match url.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager")
            .field("controllers", &self.spec.controllers.len())
            .finish_non_exhaustive()
    }
}
