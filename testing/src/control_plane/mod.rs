//! A real etcd and kube-apiserver on loopback, for the tests that a fake cannot settle.
//!
//! Every control plane has its own ports, folder and credentials, so tests can run side by side.
//! Its processes and its folder go away when it is dropped, when its start fails, and when the test
//! process is killed.

mod access;
mod launch;
mod processes;
mod programs;
mod proxy;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, Config, CustomResourceExt};

use self::access::Access;
use self::launch::{API_SERVER, Servers};
pub use self::proxy::{ProxiedWrite, Proxy};

/// A running etcd and kube-apiserver, with RBAC on and an administrator's credentials.
///
/// There are no nodes and, unless [asked for](Self::builder), no controllers. Pods need no service
/// account. It needs a Unix system and tokio's real clock, and finds its programs as
/// [`program`](Self::program) describes.
///
/// ```no_run
/// # async fn test() -> Result<(), Box<dyn std::error::Error>> {
/// let plane = trimtab_testing::ControlPlane::start().await?;
/// let version = plane.client().apiserver_version().await?;
/// # Ok(()) }
/// ```
pub struct ControlPlane {
    servers: Servers,
    access: Access,
    controller_manager: Option<ControllerManager>,
}

const CONTROLLER_MANAGER: &str = "kube-controller-manager";

/// What it takes to start it.
struct ControllerManager {
    program: PathBuf,
    controllers: String,
}

impl ControllerManager {
    async fn start(&self, servers: &Servers, access: &Access) -> io::Result<()> {
        let flag = format!("--controllers={}", self.controllers);
        servers
            .start_component(CONTROLLER_MANAGER, &self.program, access, &[&flag])
            .await
    }
}

/// Chooses what runs beside the API server. Made by [`ControlPlane::builder`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ControlPlaneBuilder {
    garbage_collector: bool,
    workloads: bool,
    scheduler: bool,
}

impl ControlPlaneBuilder {
    /// Runs kube-controller-manager's garbage collector, and the controller that empties deleted
    /// namespaces.
    ///
    /// The collector looks for new kinds every 30 seconds. Until it has found a CRD it is late, and
    /// may delete a child that was to be orphaned. `deploy` sees to it that it knows them all.
    pub fn garbage_collector(mut self, run: bool) -> Self {
        self.garbage_collector = run;
        self
    }

    /// Runs kube-controller-manager's controllers of Deployments, ReplicaSets, StatefulSets,
    /// DaemonSets and Jobs. There is no kubelet, so a test sets the status of their pods itself.
    pub fn workloads(mut self, run: bool) -> Self {
        self.workloads = run;
        self
    }

    /// Runs kube-scheduler.
    pub fn scheduler(mut self, run: bool) -> Self {
        self.scheduler = run;
        self
    }

    /// Starts the programs and waits until the API server is ready.
    pub async fn start(self) -> io::Result<ControlPlane> {
        // A missing program should not cost the seconds that the others take to start.
        let find_if = |wanted: bool, name| {
            if wanted {
                programs::find(name).map(Some)
            } else {
                Ok(None)
            }
        };
        let mut controllers = Vec::new();
        if self.garbage_collector {
            controllers.push("garbagecollector,namespace");
        }
        if self.workloads {
            controllers.push("deployment,replicaset,statefulset,daemonset,job");
        }
        let manager = find_if(!controllers.is_empty(), CONTROLLER_MANAGER)?;
        let controller_manager = manager.map(|program| ControllerManager {
            program,
            controllers: controllers.join(","),
        });
        let scheduler = find_if(self.scheduler, "kube-scheduler")?;
        let etcd = programs::find("etcd")?;
        let api_server = programs::find(API_SERVER)?;

        let (servers, access) = Servers::start(&etcd, &api_server).await?;
        if let Some(manager) = &controller_manager {
            manager.start(&servers, &access).await?;
        }
        if let Some(program) = scheduler {
            servers
                .start_component("kube-scheduler", &program, &access, &[])
                .await?;
        }
        Ok(ControlPlane {
            servers,
            access,
            controller_manager,
        })
    }
}

impl ControlPlane {
    /// Starts etcd and kube-apiserver, and waits until they are ready.
    pub async fn start() -> io::Result<Self> {
        Self::builder().start().await
    }

    /// Starts from the defaults: no controllers and no scheduler.
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    /// Finds a program such as `kubectl` or `kube-scheduler`.
    ///
    /// It takes the file named by the program's own variable (`TEST_ASSET_ETCD`,
    /// `TEST_ASSET_KUBE_APISERVER` and so on, as in envtest), or else looks in the folder
    /// `KUBEBUILDER_ASSETS` and then along `PATH`.
    pub fn program(name: &str) -> io::Result<PathBuf> {
        programs::find(name)
    }

    /// A client with the administrator's rights.
    pub fn client(&self) -> Client {
        self.access.client.clone()
    }

    /// The administrator's configuration. Set `auth_info.impersonate` or `auth_info.token` to act
    /// as someone else.
    pub fn config(&self) -> Config {
        self.access.config.clone()
    }

    /// The administrator's kubeconfig file, for other programs.
    pub fn kubeconfig(&self) -> &Path {
        &self.access.kubeconfig
    }

    /// Applies the CRD of `K` and waits until the kind is in discovery and can be listed.
    pub async fn install<K: CustomResourceExt>(&self) -> io::Result<()> {
        let name = K::crd_name();
        Api::<CustomResourceDefinition>::all(self.client())
            .patch(
                name,
                &PatchParams::apply("trimtab-testing").force(),
                &Patch::Apply(K::crd()),
            )
            .await
            .map_err(|error| io::Error::other(format!("cannot install the CRD {name}: {error}")))?;

        let kind = K::api_resource();
        let served = || check_served(&self.access.client, &kind);
        self.servers
            .processes
            .wait_until(API_SERVER, &format!("serve {name}"), served)
            .await
    }

    /// Makes the garbage collector, if there is one, follow every kind that is served now. A restart
    /// is much quicker than its next look at discovery.
    #[cfg_attr(not(feature = "trimtab"), expect(dead_code))]
    pub(crate) async fn refresh_garbage_collector(&self) -> io::Result<()> {
        let manager = self.controller_manager.as_ref();
        let Some(manager) = manager.filter(|it| it.controllers.contains("garbagecollector")) else {
            return Ok(());
        };
        let processes = &self.servers.processes;
        processes.kill(CONTROLLER_MANAGER);
        manager.start(&self.servers, &self.access).await?;
        processes
            .wait_for_log(CONTROLLER_MANAGER, "Proceeding to collect garbage")
            .await
    }

    /// Ends kube-apiserver with SIGKILL, if it runs. etcd keeps the data.
    pub fn kill_api_server(&self) {
        self.servers.processes.kill(API_SERVER);
    }

    /// Starts kube-apiserver again after [`kill_api_server`](Self::kill_api_server), and waits
    /// until it is ready.
    ///
    /// The port, the certificate and the tokens are the same, so existing clients carry on.
    pub async fn start_api_server(&self) -> io::Result<()> {
        self.servers.restart_api_server(&self.access).await
    }

    /// Starts a proxy to the API server whose watches run `lag` behind.
    pub async fn proxy(&self, lag: Duration) -> io::Result<Proxy> {
        Proxy::start(self.config(), lag, self.servers.processes.folder()).await
    }
}

/// Fails unless `kind` is in discovery and can be listed.
pub(crate) async fn check_served(client: &Client, kind: &ApiResource) -> io::Result<()> {
    let group = client.list_api_group_resources(&kind.api_version).await;
    let resources = group.map_err(io::Error::other)?.resources;
    if !resources
        .iter()
        .any(|resource| resource.name == kind.plural)
    {
        return Err(io::Error::other("discovery does not list it"));
    }
    // Without a limit, the list is refused until the kind's watch cache is up, as a watch would be.
    let objects = Api::<DynamicObject>::all_with(client.clone(), kind);
    objects
        .list(&ListParams::default())
        .await
        .map_err(io::Error::other)?;
    Ok(())
}

impl fmt::Debug for ControlPlane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControlPlane")
            .field("kubeconfig", &self.kubeconfig())
            .finish_non_exhaustive()
    }
}
