//! The task that drives the scheduler and the kubelets. It wakes when a pod or a node changes, or a
//! step is due.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{
    sync::Notify,
    task::JoinHandle,
    time::{Instant, timeout_at},
};

use super::{
    FakeCluster,
    base::Failure,
    controllers::{PodStep, Usage, kubelet},
    kinds::{
        PODS,
        pod::{is_finished, node_of},
    },
    storage::{Object, Scope},
};
use crate::Result;

/// A simulated scheduler and the kubelets of all Nodes. They stop when this is dropped.
///
/// | a pod that is | after | is |
/// | --- | --- | --- |
/// | unbound | 10 ms | bound to the first Node that it fits, or `Unschedulable` until one does |
/// | bound | 100 ms | `Running`, until [`finish`](Self::finish) is called |
/// | deleted | 100 ms | `Failed` if it had not finished, and 100 ms later removed |
/// | bound to a Node that does not exist | 100 ms | removed |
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

/// The next step of a pod, as the pod was when the step was chosen.
struct Pending {
    pod: Arc<Object>,
    step: PodStep,
}

async fn run(cluster: FakeCluster, changed: Arc<Notify>) {
    // When each pending step is due, by the pod's uid and the step.
    let mut due = BTreeMap::new();
    loop {
        let now = Instant::now();
        let mut usage = Usage::default();
        let earlier = std::mem::take(&mut due);
        for pending in pending_steps(&cluster) {
            let key = (pending.pod.uid().to_owned(), pending.step);
            // The delay counts from when the step was first seen.
            let at = earlier
                .get(&key)
                .copied()
                .unwrap_or(now + pending.step.delay());
            due.insert(key, at);
            if at <= now {
                take_step(&cluster, &pending, &mut usage);
            }
        }
        match due.values().filter(|at| **at > now).min() {
            Some(at) => {
                // A change and a step that is due both call for another round.
                let _ = timeout_at(*at, changed.notified()).await;
            }
            None => changed.notified().await,
        }
    }
}

fn take_step(cluster: &FakeCluster, pending: &Pending, usage: &mut Usage) {
    let Pending { pod, step } = pending;
    let outcome = cluster.transact(|state| {
        match state.server.get(&PODS, pod.namespace(), pod.name()) {
            Ok(current) if Arc::ptr_eq(&current, pod) => step.take(&mut state.server, pod, usage),
            // A hook or another thread has changed the pod meanwhile, which wakes the task again.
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

fn pending_steps(cluster: &FakeCluster) -> Vec<Pending> {
    let server = &cluster.lock().server;
    let mut pending = Vec::new();
    for pod in server.storage.list(&PODS.collection, Scope::All) {
        if let Some(step) = PodStep::next_for(pod, server) {
            pending.push(Pending {
                pod: pod.clone(),
                step,
            });
        }
    }
    pending
}
