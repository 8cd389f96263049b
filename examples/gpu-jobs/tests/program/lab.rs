//! The controller on the fake and the paused clock, with what a user can do to it.

use std::{sync::Arc, time::Duration};

use gpu_jobs::{
    Phase, TrainingJob, TrainingJobSpec, TrainingJobStatus, TrainingJobs, demo::gpu_node,
};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use trimtab_testing::{FakeCluster, Nodes, TestManager};

pub(crate) struct Lab {
    pub(crate) cluster: FakeCluster,
    pub(crate) nodes: Option<Nodes>,
    pub(crate) manager: TestManager,
}

/// The controller has only the permissions of its manifests.
pub(crate) fn start(cluster: &FakeCluster) -> TestManager {
    let link = cluster
        .link("controller")
        .impersonating("system:serviceaccount:gpu-jobs:gpu-jobs");
    TestManager::start(link.manager().controller(TrainingJobs::default()))
}

pub(crate) async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

impl Lab {
    pub(crate) fn new(nodes: &[(&str, i64)]) -> Self {
        let cluster = FakeCluster::new();
        cluster
            .load_yaml(&gpu_jobs::manifests("gpu-jobs").unwrap())
            .unwrap();
        for (name, gpus) in nodes {
            cluster.create(&gpu_node(name, *gpus).unwrap()).unwrap();
        }
        Self {
            nodes: Some(cluster.run_nodes()),
            manager: start(&cluster),
            cluster,
        }
    }

    pub(crate) async fn submit(&self, name: &str, workers: i32, gpus: i32) {
        self.cluster
            .create(&TrainingJob::new(
                name,
                TrainingJobSpec::new("train", workers, gpus),
            ))
            .unwrap();
        wait(5).await;
    }

    pub(crate) async fn edit(&self, name: &str, spec: Value) {
        self.cluster
            .patch::<TrainingJob>("default", name, json!({"spec": spec}))
            .unwrap();
        wait(5).await;
    }

    pub(crate) async fn finish(&self, name: &str, succeeded: bool) {
        for pod in self.pods(name) {
            self.nodes
                .as_ref()
                .unwrap()
                .finish("default", &pod.name_any(), succeeded)
                .unwrap();
        }
        wait(5).await;
    }

    pub(crate) fn status(&self, name: &str) -> TrainingJobStatus {
        self.cluster
            .get::<TrainingJob>("default", name)
            .unwrap()
            .status
            .clone()
            .unwrap()
    }

    /// Its phase, GPUs and restarts.
    pub(crate) fn state(&self, name: &str) -> (Phase, i64, i32) {
        let status = self.status(name);
        (status.phase, status.gpus, status.restarts)
    }

    pub(crate) fn pods(&self, name: &str) -> Vec<Arc<Pod>> {
        self.cluster
            .list::<Pod>()
            .into_iter()
            .filter(|pod| {
                pod.owner_references()
                    .iter()
                    .any(|owner| owner.name == name)
            })
            .collect()
    }

    pub(crate) fn reconciles(&self) -> f64 {
        self.manager
            .metric("controller_runtime_reconcile_total", &[])
    }
}
