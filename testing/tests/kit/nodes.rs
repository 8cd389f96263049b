//! The simulated scheduler and kubelets.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::{Value, from_value, json};
use trimtab_testing::FakeCluster;

use crate::rest::*;

fn add_node(cluster: &FakeCluster, name: &str, extra: Value) {
    let node =
        json!({"metadata": {"name": name}, "status": {"allocatable": {"nvidia.com/gpu": "4"}}});
    cluster
        .create::<Node>(&from_value(with(&node, extra)).unwrap())
        .unwrap();
}

fn container(name: &str, gpus: u32) -> Value {
    json!({"name": name, "image": "app:1", "resources": {"limits": {"nvidia.com/gpu": gpus.to_string()}}})
}

fn add_pod(cluster: &FakeCluster, name: &str, gpus: u32, spec: Value) {
    let pod = json!({"metadata": {"name": name}, "spec": with(&json!({"containers": [container("main", gpus)]}), spec)});
    cluster.create::<Pod>(&from_value(pod).unwrap()).unwrap();
}

/// Each pod as `name node phase`, once nothing moves.
async fn settled(cluster: &FakeCluster) -> Vec<String> {
    cluster.settle().await.unwrap();
    let line = |pod: Arc<Pod>| {
        let (node, phase) = (
            pod.spec.clone().unwrap().node_name,
            pod.status.clone().unwrap().phase,
        );
        format!(
            "{} {} {}",
            pod.name_any(),
            node.as_deref().unwrap_or("-"),
            phase.unwrap()
        )
    };
    cluster.list::<Pod>().into_iter().map(line).collect()
}

#[tokio::test(start_paused = true)]
async fn pod_waits_until_gpus_come_free_or_a_node_joins() {
    let cluster = FakeCluster::new();
    let nodes = cluster.run_nodes();
    add_node(&cluster, "n1", json!({}));
    add_pod(
        &cluster,
        "a",
        1,
        json!({"initContainers": [container("init", 3)]}),
    );
    add_pod(&cluster, "b", 2, json!({}));
    add_pod(&cluster, "c", 4, json!({}));
    assert_eq!(
        settled(&cluster).await,
        ["a n1 Running", "b - Pending", "c - Pending"]
    );
    let waiting = json!(*cluster.get::<Pod>("default", "b").unwrap());
    assert_eq!(
        waiting["status"]["conditions"][0]["reason"],
        "Unschedulable"
    );
    assert!(nodes.finish("default", "b", true).is_err());

    nodes.finish("default", "a", false).unwrap();
    assert_eq!(
        settled(&cluster).await,
        ["a n1 Failed", "b n1 Running", "c - Pending"]
    );
    assert!(nodes.finish("default", "a", true).is_err());
    add_node(&cluster, "n2", json!({}));
    assert_eq!(settled(&cluster).await[2], "c n2 Running");
}

#[tokio::test(start_paused = true)]
async fn scheduler_honours_the_constraints_of_pods_and_nodes() {
    let cluster = FakeCluster::new();
    let _nodes = cluster.run_nodes();
    add_node(&cluster, "n1", json!({"spec": {"unschedulable": true}}));
    add_node(
        &cluster,
        "n2",
        json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}),
    );
    add_node(
        &cluster,
        "n3",
        json!({"status": {"allocatable": {"pods": "1"}}}),
    );
    add_node(&cluster, "n4", json!({"status": null}));
    add_node(&cluster, "n5", labelled("fast"));
    add_node(&cluster, "n6", json!({}));
    let terms = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n6"]}]}]});
    add_pod(
        &cluster,
        "a",
        1,
        json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}),
    );
    add_pod(&cluster, "b", 0, json!({}));
    add_pod(&cluster, "c", 0, json!({}));
    add_pod(&cluster, "d", 1, json!({}));
    add_pod(&cluster, "e", 0, json!({"nodeSelector": {"k": "fast"}}));
    add_pod(
        &cluster,
        "f",
        0,
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}),
    );
    add_pod(&cluster, "g", 0, json!({"schedulerName": "other"}));
    let expected = [
        "a n2 Running",
        "b n3 Running",
        "c n4 Running",
        "d n5 Running",
        "e n5 Running",
        "f n6 Running",
        "g - Pending",
    ];
    assert_eq!(settled(&cluster).await, expected);
}

#[tokio::test(start_paused = true)]
async fn deleted_pod_fails_and_then_goes() {
    let cluster = FakeCluster::new();
    let _nodes = cluster.run_nodes();
    add_node(&cluster, "n1", json!({}));
    add_pod(&cluster, "a", 1, json!({}));
    assert_eq!(settled(&cluster).await, ["a n1 Running"]);
    let mut watch = Scope::new(cluster.client(), "default")
        .pods()
        .watch("")
        .await;
    cluster.delete::<Pod>("default", "a").unwrap();
    for (event, phase) in [
        ("ADDED a", "Running"),
        ("MODIFIED a", "Running"),
        ("MODIFIED a", "Failed"),
        ("MODIFIED a", "Failed"),
        ("DELETED a", "Failed"),
    ] {
        assert_eq!(watch.expect(event).await["status"]["phase"], phase);
    }
}

#[tokio::test(start_paused = true)]
async fn pods_of_a_deleted_node_go_unless_a_finalizer_holds_them() {
    let cluster = FakeCluster::new();
    let _nodes = cluster.run_nodes();
    add_node(&cluster, "n1", json!({}));
    add_pod(&cluster, "a", 1, json!({}));
    add_pod(&cluster, "b", 1, json!({}));
    cluster
        .patch::<Pod>("default", "b", json!({"metadata": {"finalizers": [HOLD]}}))
        .unwrap();
    assert_eq!(settled(&cluster).await.len(), 2);
    cluster.delete::<Node>("", "n1").unwrap();
    assert_eq!(settled(&cluster).await, ["b n1 Failed"]);
    cluster
        .patch::<Pod>("default", "b", json!({"metadata": {"finalizers": null}}))
        .unwrap();
    assert!(settled(&cluster).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn nothing_moves_once_the_guard_is_dropped() {
    let cluster = FakeCluster::new();
    drop(cluster.run_nodes());
    add_node(&cluster, "n1", json!({}));
    add_pod(&cluster, "a", 1, json!({}));
    assert_eq!(settled(&cluster).await, ["a - Pending"]);
}
