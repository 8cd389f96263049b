//! The task that drives the scheduler, the kubelets and the workload controllers. It wakes when
//! something that they watch changes, or a task of their agenda is due.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use tokio::{task::JoinHandle, time::timeout_at};

use super::{
    FakeCluster,
    base::Failure,
    controllers::{Agenda, Task, kubelet},
    feed::Feed,
    helpers::seed,
    kinds::{
        NODES, PODS,
        pod::{is_finished, node_of},
    },
    server::{Server, Validation},
    storage::Scope,
};
use crate::Result;

/// A simulated scheduler and the kubelets of all Nodes. They stop when this is dropped.
///
/// | a pod that is | after | is |
/// | --- | --- | --- |
/// | unbound | 10 ms | bound to the first Node that it fits, or `Unschedulable` until one does |
/// | bound | 100 ms | `Running`, until [`finish`](Self::finish) is called |
/// | deleted | 100 ms | `Failed` if it had not finished, and 100 ms later removed |
/// | bound to a Node that does not exist | 100 ms | removed, or `Failed` if a finalizer keeps it. A workload's pod that never ran has 40 s |
///
/// A pod fits by its node selector, required node affinity, tolerations and resource requests, and
/// never on a cordoned Node. A Node is unlimited in `cpu`, `memory` or `pods` unless it lists them
/// as allocatable.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> trimtab_testing::Result<()> {
/// let cluster = trimtab_testing::FakeCluster::new();
/// let nodes = cluster.run_nodes();
/// cluster.load_yaml("
/// {apiVersion: v1, kind: Node, metadata: {name: a}}
/// ---
/// {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: main, image: app}]}}
/// ")?;
/// let phase = || cluster.get::<Pod>("default", "p")?.status.clone()?.phase;
///
/// cluster.settle().await?;
/// assert_eq!(phase().as_deref(), Some("Running"));
/// nodes.finish("default", "p", true)?;
/// assert_eq!(phase().as_deref(), Some("Succeeded"));
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "the simulated nodes stop when this is dropped"]
pub struct Nodes {
    cluster: FakeCluster,
    feed: Arc<Feed>,
    task: JoinHandle<()>,
}

impl FakeCluster {
    /// Starts the simulated scheduler and kubelets. They make no Nodes: create those yourself.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn run_nodes(&self) -> Nodes {
        Nodes::start(self, false)
    }

    /// Like [`run_nodes`](Self::run_nodes), with the controllers of Deployments, ReplicaSets,
    /// StatefulSets, DaemonSets and Jobs. If the cluster has no Node, it gets one called `node`.
    ///
    /// A controller acts 50 ms after a change, and takes one step at a time. So a status is stale
    /// for a while, and a rollout passes through the states of a real one.
    ///
    /// ```
    /// use k8s_openapi::api::apps::v1::Deployment;
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> trimtab_testing::Result<()> {
    /// let cluster = trimtab_testing::FakeCluster::new();
    /// let nodes = cluster.run_workloads();
    /// nodes.hold(|_| true);
    /// cluster.load_yaml("
    /// apiVersion: apps/v1
    /// kind: Deployment
    /// metadata: {name: web}
    /// spec:
    ///   replicas: 2
    ///   selector: {matchLabels: {app: web}}
    ///   template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: app}]}}
    /// ")?;
    /// let ready = || cluster.get::<Deployment>("default", "web")?.status.clone()?.ready_replicas;
    ///
    /// cluster.settle().await?;
    /// assert_eq!(ready(), None);
    /// nodes.release();
    /// cluster.settle().await?;
    /// assert_eq!(ready(), Some(2));
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn run_workloads(&self) -> Nodes {
        self.transact(|state| {
            if state
                .server
                .storage
                .list(&NODES.collection, Scope::All)
                .next()
                .is_none()
            {
                let node = json!({
                    "apiVersion": "v1",
                    "kind": "Node",
                    "metadata": {
                        "name": "node",
                        "labels": {"kubernetes.io/hostname": "node", "kubernetes.io/os": "linux"},
                    },
                    "status": {"conditions": [{"type": "Ready", "status": "True"}]},
                });
                seed(&mut state.server, &NODES, node, Validation::Strict)
                    .expect("a fixed Node is valid");
            }
        });
        Nodes::start(self, true)
    }
}

impl Nodes {
    fn start(cluster: &FakeCluster, runs_workloads: bool) -> Self {
        let feed = Arc::new(Feed::default());
        feed.send(|news| news.is_reset = true);
        cluster.lock().feeds.push(Arc::downgrade(&feed));
        let driver = Driver {
            feed: feed.clone(),
            agenda: Agenda::default(),
            runs_workloads,
        };
        Self {
            cluster: cluster.clone(),
            feed,
            task: tokio::spawn(driver.run(cluster.clone())),
        }
    }

    /// Keeps the pods for which `is_held` is true from starting, until [`release`](Self::release).
    /// They are bound and stay `Pending`, as when an image cannot be pulled. Running pods go on.
    pub fn hold(&self, is_held: impl Fn(&Pod) -> bool + Send + Sync + 'static) {
        self.feed.holds.lock().push(Arc::new(is_held));
    }

    /// Ends every [`hold`](Self::hold).
    pub fn release(&self) {
        // They are dropped outside the lock, because what they own may need it.
        let holds = std::mem::take(&mut *self.feed.holds.lock());
        drop(holds);
        for feed in self.cluster.lock().live_feeds() {
            feed.send(|news| news.is_released = true);
        }
    }

    /// Ends a pod as `Succeeded` or `Failed`, whatever its restart policy.
    ///
    /// # Errors
    ///
    /// If the pod does not exist, is not bound, or has already finished.
    pub fn finish(&self, namespace: &str, name: &str, succeeded: bool) -> Result<()> {
        self.cluster.transact(|state| {
            let pod = state.server.get(&PODS, namespace, name)?;
            if node_of(&pod.value).is_none() || is_finished(&pod.value) {
                let why = "only a bound, unfinished pod can finish";
                return Err(Failure::conflict(PODS.resource(), name, why).into());
            }
            let exit_code = if succeeded { 0 } else { 1 };
            kubelet::exit(&mut state.server, &pod, exit_code)?;
            Ok(())
        })
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Driver {
    feed: Arc<Feed>,
    agenda: Agenda,
    runs_workloads: bool,
}

impl Driver {
    async fn run(mut self, cluster: FakeCluster) {
        loop {
            self.catch_up(&mut cluster.lock().server);
            if let Some(task) = self.agenda.pop_due() {
                self.take(&cluster, task);
                // Requests must get through while a large workload keeps this task busy.
                tokio::task::consume_budget().await;
                continue;
            }
            let arrived = self.feed.arrived.notified();
            match self.agenda.next_due() {
                Some(at) => {
                    // News and a task that is due both call for another round.
                    let _ = timeout_at(at, arrived).await;
                }
                None => arrived.await,
            }
        }
    }

    fn catch_up(&mut self, server: &mut Server) {
        let news = self.feed.take();
        if news.is_reset {
            self.agenda = Agenda::new(server, self.runs_workloads);
        } else {
            for change in &news.changes {
                self.agenda.observe(server, change);
            }
        }
        if news.is_released {
            self.agenda.release();
        }
        for node in server.joining.drain(..) {
            self.agenda.welcome(node);
        }
    }

    fn take(&mut self, cluster: &FakeCluster, task: Task) {
        if is_held(cluster, &task) {
            return self.agenda.hold(task);
        }
        let outcome = cluster.transact(|state| {
            // A hold or another thread may have written meanwhile.
            self.catch_up(&mut state.server);
            self.agenda.take(&mut state.server, task)
        });
        if let Err(failure) = outcome {
            tracing::warn!(
                failure.code,
                failure.reason,
                "the simulated nodes cannot advance a pod"
            );
        }
    }
}

/// The holds of every `Nodes` count, so that a second one does not start what the first holds.
fn is_held(cluster: &FakeCluster, task: &Task) -> bool {
    let mut state = cluster.lock();
    let Some(pod) = task.starts(&state.server).cloned() else {
        return false;
    };
    let holds: Vec<_> = state
        .live_feeds()
        .flat_map(|feed| feed.holds.lock().clone())
        .collect();
    // A hold may use the cluster.
    drop(state);
    holds
        .iter()
        .any(|hold| pod.shared::<Pod>(&PODS).is_some_and(|pod| hold(&pod)))
}
