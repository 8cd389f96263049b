//! What a cluster's other components do to pods: one task that wakes when a pod or node changes, or a step is due.

mod kubelet;
mod scheduler;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    task::JoinHandle,
    time::{Instant, timeout_at},
};

use super::{
    FakeCluster,
    failure::Failure,
    json::Json,
    rules::pod::is_finished,
    server::{NODES, Object, PODS, Server},
};
use crate::Result;

/// A simulated scheduler and the kubelets of all Nodes. They stop when this is dropped.
///
/// | a pod that is | after | is |
/// | --- | --- | --- |
/// | unbound | 10 ms | bound to the first Node that it fits, or marked `Unschedulable` until one does |
/// | bound | 100 ms | `Running`, until [`finish`](Self::finish) is called |
/// | deleted | 100 ms | `Failed` if it had not finished, and 100 ms later removed |
/// | bound to a Node that does not exist | 100 ms | removed |
///
/// A pod fits by its node selector, required node affinity, tolerations and resource requests, and never on a cordoned
/// Node. A Node is unlimited in `cpu`, `memory` or `pods` unless it lists them as allocatable.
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
    task: JoinHandle<()>,
}

impl FakeCluster {
    /// Starts the simulated scheduler and kubelets. They make no Nodes: create those yourself.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn run_nodes(&self) -> Nodes {
        let changed = Arc::new(Notify::new());
        self.lock().node_observers.push(Arc::downgrade(&changed));
        Nodes {
            cluster: self.clone(),
            task: tokio::spawn(run(self.clone(), changed)),
        }
    }
}

impl Nodes {
    /// Ends a pod as `Succeeded` or `Failed`, whatever its restart policy.
    ///
    /// # Errors
    ///
    /// If the pod does not exist, is not bound, or has already finished.
    pub fn finish(&self, namespace: &str, name: &str, succeeded: bool) -> Result<()> {
        self.cluster.transact(|state| {
            let pod = state.server.get(&PODS, namespace, name)?;
            if node_of(&pod).is_empty() || is_finished(&pod.value) {
                return Err(Failure::conflict(
                    &PODS,
                    name,
                    "only a bound, unfinished pod can finish",
                )
                .into());
            }
            Ok(kubelet::exit(
                &mut state.server,
                &pod,
                i32::from(!succeeded),
            )?)
        })
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Schedule,
    Start,
    Kill,
    Remove,
}

impl Step {
    fn next_for(pod: &Object, server: &Server) -> Option<Self> {
        let (spec, finished) = (&pod.value["spec"], is_finished(&pod.value));
        // With its grace period at zero, only finalizers keep a pod.
        let removable = pod.metadata()["deletionGracePeriodSeconds"] != 0;
        match node_of(pod) {
            "" => {
                let ours = spec["schedulerName"] == "default-scheduler"
                    && spec["schedulingGates"].is_null();
                (ours && !finished && !pod.is_terminating()).then_some(Self::Schedule)
            }
            node if server.storage.get(&NODES.collection, "", node).is_none() => {
                removable.then_some(Self::Remove)
            }
            _ if pod.is_terminating() && finished => removable.then_some(Self::Remove),
            _ if pod.is_terminating() => Some(Self::Kill),
            _ => (pod.value["status"]["phase"] == "Pending").then_some(Self::Start),
        }
    }

    fn delay(self) -> Duration {
        Duration::from_millis(if self == Self::Schedule { 10 } else { 100 })
    }

    fn take(
        self,
        server: &mut Server,
        pod: &Arc<Object>,
        usage: &mut scheduler::Usage,
    ) -> Result<(), Failure> {
        match self {
            Self::Schedule => scheduler::schedule(server, pod, usage),
            Self::Start => kubelet::start(server, pod),
            Self::Kill => kubelet::exit(server, pod, 143),
            Self::Remove => kubelet::remove(server, pod),
        }
    }
}

fn node_of(pod: &Object) -> &str {
    pod.value["spec"]["nodeName"].text()
}

async fn run(cluster: FakeCluster, changed: Arc<Notify>) {
    let mut due = BTreeMap::new();
    loop {
        let now = Instant::now();
        let mut usage = scheduler::Usage::default();
        let earlier = std::mem::take(&mut due);
        for (pod, step) in pending_steps(&cluster) {
            let key = (pod.uid().to_owned(), step);
            let at = earlier.get(&key).copied().unwrap_or(now + step.delay());
            due.insert(key, at);
            if at > now {
                continue;
            }
            // If a hook or another thread has changed the pod meanwhile, that wakes this task again.
            let outcome = cluster.transact(|state| {
                match state.server.get(&PODS, pod.namespace(), pod.name()) {
                    Ok(current) if Arc::ptr_eq(&current, &pod) => {
                        step.take(&mut state.server, &pod, &mut usage)
                    }
                    _ => Ok(()),
                }
            });
            if let Err(failure) = outcome {
                tracing::warn!(
                    pod = pod.name(),
                    failure.message,
                    "the simulated nodes cannot advance a pod"
                );
            }
        }
        match due.values().filter(|at| **at > now).min() {
            Some(at) => drop(timeout_at(*at, changed.notified()).await),
            None => changed.notified().await,
        }
    }
}

fn pending_steps(cluster: &FakeCluster) -> Vec<(Arc<Object>, Step)> {
    let server = &cluster.lock().server;
    let pods = server.storage.list(&PODS.collection, "");
    pods.filter_map(|pod| Step::next_for(pod, server).map(|step| (pod.clone(), step)))
        .collect()
}
