//! Objects as earlier releases stored them.

use gpu_jobs::{Phase::*, TrainingJob};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use serde_json::json;

use crate::lab::{Lab, wait};

/// What a cluster holds from the first release. Later ones must carry on from exactly this.
#[tokio::test(start_paused = true)]
async fn a_stored_job_is_carried_on() {
    let lab = Lab::new(&[("a", 8)]);
    lab.cluster
        .load_yaml(include_str!("stored-job.yaml"))
        .unwrap();
    wait(5).await;
    let pod = lab.pods("llama").remove(0);
    assert_eq!(
        (lab.state("llama"), lab.status("llama").attempts),
        ((Running, 2, 1), 2)
    );
    assert_eq!(
        (pod.name_any(), lab.cluster.list::<Service>()[0].name_any()),
        (
            "llama-h7orqh2pel-1".into(),
            "llama-h7orqh2pel-workers".into()
        )
    );
    let labels = ["attempt", "job-uid", "rank"].map(|name| format!("training.example.com/{name}"));
    assert!(
        pod.labels().keys().eq(&labels)
            && pod
                .managed_fields()
                .iter()
                .any(|entry| entry.manager.as_deref() == Some("gpu-jobs"))
    );
    assert_eq!(
        lab.cluster
            .get::<TrainingJob>("default", "llama")
            .unwrap()
            .finalizers()
            .len(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn pods_without_shared_memory_run_on_and_the_queue_moves() {
    let lab = Lab::new(&[("a", 8)]);
    lab.cluster
        .load_yaml(include_str!("stored-cluster.yaml"))
        .unwrap();
    let stored = lab.cluster.list::<Pod>();
    assert_eq!(stored.len(), 3);
    wait(600).await;
    assert_eq!(lab.cluster.list::<Pod>(), stored);
    for request in lab.cluster.requests() {
        assert!(
            !request.is_write() || request.name == "waiting",
            "{request}"
        );
    }
    assert_eq!(
        ["llama", "plain", "waiting"].map(|name| lab.state(name)),
        [(Running, 4, 0), (Running, 1, 0), (Pending, 0, 0)]
    );

    lab.finish("plain", true).await;
    assert_eq!(lab.state("waiting"), (Running, 4, 0));
}

/// Clusters store this hash too, so no later release may compute another.
#[tokio::test(start_paused = true)]
async fn the_fingerprint_of_volumes_and_resources_stays_the_same() {
    let lab = Lab::new(&[("a", 8)]);
    lab.submit("job", 1, 1).await;
    let fields = json!({
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "resources": {"requests": {"cpu": 4}, "limits": {"memory": "8Gi"}},
    });
    lab.edit("job", fields).await;
    assert_eq!(
        lab.status("job").placement.unwrap().fingerprint,
        "9f4c4a7477212f95"
    );
}
