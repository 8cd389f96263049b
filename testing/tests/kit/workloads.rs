//! The controllers of Deployments, ReplicaSets, StatefulSets, DaemonSets and Jobs.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet},
    batch::v1::Job,
    core::v1::{Node, PersistentVolumeClaim, Pod},
};
use kube::{Resource, ResourceExt};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, from_value, json};
use tokio::time::sleep;
use trimtab_testing::{FakeCluster, Nodes};

use crate::rest::*;

trait Kind: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static> Kind
    for K
{
}

fn image(name: &str) -> Value {
    json!({"template": {"spec": {"containers": [{"name": "main", "image": name}]}}})
}

/// A cluster with one workload, called `web`.
fn start<K: Kind>(spec: Value) -> (FakeCluster, Nodes) {
    let cluster = FakeCluster::new();
    let nodes = cluster.run_workloads();
    let base = match &*K::kind(&()) {
        "Job" => json!({"template": {"spec": {"restartPolicy": "Never"}}}),
        _ => {
            json!({"selector": {"matchLabels": {"app": "web"}}, "template": {"metadata": {"labels": {"app": "web"}}}})
        }
    };
    let spec = with(&with(&base, image("app:1")), spec);
    cluster
        .create::<K>(&from_value(json!({"metadata": {"name": "web"}, "spec": spec})).unwrap())
        .unwrap();
    (cluster, nodes)
}

async fn change<K: Kind>(cluster: &FakeCluster, spec: Value) {
    cluster
        .patch::<K>("default", "web", json!({"spec": spec}))
        .unwrap();
    cluster.settle().await.unwrap();
}

fn status<K: Kind>(cluster: &FakeCluster) -> Value {
    json!(*cluster.get::<K>("default", "web").unwrap())["status"].take()
}

fn condition(status: &Value, name: &str) -> Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions
        .find(|condition| condition["type"] == name)
        .cloned()
        .unwrap_or_default()
}

/// Each status that `web` has from now on.
fn history<K: Kind>(cluster: &FakeCluster) -> Arc<Mutex<Vec<Value>>> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let shared = seen.clone();
    cluster.on_write(move |cluster| shared.lock().unwrap().push(status::<K>(cluster)));
    seen
}

fn distinct(history: &Mutex<Vec<Value>>, view: impl Fn(&Value) -> Value) -> Value {
    let mut seen: Vec<_> = history.lock().unwrap().iter().map(view).collect();
    seen.dedup();
    seen.into()
}

fn names_of<K: Kind>(cluster: &FakeCluster) -> Vec<String> {
    cluster
        .list::<K>()
        .iter()
        .map(|object| object.name_any())
        .collect()
}

fn image_of(pod: &Pod) -> String {
    pod.spec.as_ref().unwrap().containers[0]
        .image
        .clone()
        .unwrap()
}

fn images(cluster: &FakeCluster) -> Vec<String> {
    cluster
        .list::<Pod>()
        .iter()
        .map(|pod| image_of(pod))
        .collect()
}

/// Ends the first pod that is running.
async fn finish_one(cluster: &FakeCluster, nodes: &Nodes, succeeded: bool) {
    cluster.settle().await.unwrap();
    let mut pods = cluster.list::<Pod>().into_iter();
    let running = pods
        .find(|pod| json!(pod.status)["phase"] == "Running")
        .unwrap();
    nodes
        .finish("default", &running.name_any(), succeeded)
        .unwrap();
    cluster.settle().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn rollout_passes_through_the_states_that_fool_a_readiness_check() {
    let (cluster, _nodes) = start::<Deployment>(json!({"replicas": 2}));
    let seen = history::<Deployment>(&cluster);
    assert_eq!(status::<Deployment>(&cluster), json!({}));
    cluster.settle().await.unwrap();
    let reasons = distinct(&seen, |status| {
        condition(status, "Progressing")["reason"].take()
    });
    assert_eq!(
        reasons,
        json!([
            "NewReplicaSetCreated",
            "ReplicaSetUpdated",
            "NewReplicaSetAvailable"
        ])
    );

    let before = status::<Deployment>(&cluster);
    seen.lock().unwrap().clear();
    change::<Deployment>(&cluster, image("app:2")).await;
    assert_eq!(seen.lock().unwrap()[0], before);
    assert_eq!(
        distinct(&seen, |status| condition(status, "Available")["status"]
            .take()),
        json!(["True"])
    );
    let counts = distinct(&seen, |status| {
        json!([status["replicas"], status["updatedReplicas"]])
    });
    assert_eq!(
        counts,
        json!([[2, 2], [2, null], [3, 1], [2, 1], [3, 2], [2, 2]])
    );

    assert_eq!(images(&cluster), ["app:2", "app:2"]);
    let pod = &cluster.list::<Pod>()[0];
    assert_eq!(
        pod.owner_references()[0].name,
        format!("web-{}", pod.labels()["pod-template-hash"])
    );
}

#[tokio::test(start_paused = true)]
async fn held_rollout_times_out_and_can_be_rolled_back() {
    let (cluster, nodes) = start::<Deployment>(json!({"replicas": 4}));
    cluster.settle().await.unwrap();
    nodes.hold(|pod| image_of(pod) == "app:2");
    change::<Deployment>(&cluster, image("app:2")).await;
    let stuck = status::<Deployment>(&cluster);
    assert_eq!(
        ["replicas", "updatedReplicas", "availableReplicas"].map(|key| &stuck[key]),
        [5, 2, 3]
    );

    sleep(Duration::from_secs(602)).await;
    assert_eq!(
        condition(&status::<Deployment>(&cluster), "Progressing")["reason"],
        "ProgressDeadlineExceeded"
    );

    change::<Deployment>(&cluster, image("app:1")).await;
    assert_eq!(images(&cluster), ["app:1"; 4]);
    assert_eq!(cluster.list::<ReplicaSet>().len(), 2);
    let deployment = cluster.get::<Deployment>("default", "web").unwrap();
    assert_eq!(
        deployment.annotations()["deployment.kubernetes.io/revision"],
        "3"
    );
    assert_eq!(deployment.metadata.generation, Some(3));
    assert_eq!(
        conditions(&status::<Deployment>(&cluster)),
        json!(["Available", "Progressing"])
    );
}

#[tokio::test(start_paused = true)]
async fn recreate_never_mixes_versions_and_old_sets_are_pruned() {
    let spec = json!({"replicas": 2, "strategy": {"type": "Recreate"}, "revisionHistoryLimit": 1});
    let (cluster, _nodes) = start::<Deployment>(spec);
    let mixed = Arc::new(Mutex::new(false));
    let shared = mixed.clone();
    cluster.on_write(move |cluster| {
        let mut running = cluster.list::<Pod>();
        running.retain(|pod| json!(pod.status)["phase"] != "Failed");
        *shared.lock().unwrap() |= running
            .iter()
            .any(|pod| image_of(pod) != image_of(&running[0]));
    });
    for name in ["app:1", "app:2", "app:3"] {
        change::<Deployment>(&cluster, image(name)).await;
    }
    assert!(!*mixed.lock().unwrap());
    assert_eq!(images(&cluster), ["app:3"; 2]);
    assert_eq!(cluster.list::<ReplicaSet>().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn replica_set_replaces_a_failed_pod_and_waits_for_min_ready_seconds() {
    let (cluster, nodes) = start::<ReplicaSet>(json!({"replicas": 1, "minReadySeconds": 30}));
    finish_one(&cluster, &nodes, false).await;
    assert_eq!(cluster.list::<Pod>().len(), 2);
    let counts = || {
        ["readyReplicas", "availableReplicas"]
            .map(|key| status::<ReplicaSet>(&cluster)[key].as_i64())
    };
    assert_eq!(counts(), [Some(1), None]);
    sleep(Duration::from_secs(31)).await;
    assert_eq!(counts(), [Some(1), Some(1)]);
}

#[tokio::test(start_paused = true)]
async fn replica_set_lets_go_of_a_relabelled_pod_and_adopts_it_again() {
    let (cluster, _nodes) = start::<ReplicaSet>(json!({"replicas": 1}));
    cluster.settle().await.unwrap();
    let name = names_of::<Pod>(&cluster).remove(0);
    for (label, pods, owners) in [("debug", 2, 0), ("web", 1, 1)] {
        cluster
            .patch::<Pod>(
                "default",
                &name,
                json!({"metadata": {"labels": {"app": label}}}),
            )
            .unwrap();
        cluster.settle().await.unwrap();
        assert_eq!(cluster.list::<Pod>().len(), pods);
        assert_eq!(
            cluster
                .get::<Pod>("default", &name)
                .unwrap()
                .owner_references()
                .len(),
            owners
        );
    }
}

#[tokio::test(start_paused = true)]
async fn refused_pods_show_in_a_condition() {
    let (cluster, _nodes) =
        start::<Deployment>(json!({"template": {"spec": {"priorityClassName": "high"}}}));
    cluster.settle().await.unwrap();
    assert_eq!(
        condition(&status::<Deployment>(&cluster), "ReplicaFailure")["reason"],
        "FailedCreate"
    );

    cluster.load_yaml("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1}").unwrap();
    sleep(Duration::from_secs(10)).await;
    assert_eq!(
        condition(&status::<Deployment>(&cluster), "ReplicaFailure"),
        Value::Null
    );
    assert_eq!(status::<Deployment>(&cluster)["readyReplicas"], 1);
}

#[tokio::test(start_paused = true)]
async fn stateful_set_starts_in_order_and_updates_down_to_its_partition() {
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let (cluster, nodes) =
        start::<StatefulSet>(json!({"replicas": 3, "volumeClaimTemplates": claims}));
    nodes.hold(|pod| pod.name_any() == "web-1");
    cluster.settle().await.unwrap();
    assert_eq!(names_of::<Pod>(&cluster), ["web-0", "web-1"]);
    nodes.release();
    cluster.settle().await.unwrap();
    assert_eq!(
        names_of::<PersistentVolumeClaim>(&cluster),
        ["data-web-0", "data-web-1", "data-web-2"]
    );

    let partition =
        |ordinal: i32| json!({"updateStrategy": {"rollingUpdate": {"partition": ordinal}}});
    change::<StatefulSet>(&cluster, with(&image("app:2"), partition(2))).await;
    finish_one(&cluster, &nodes, false).await;
    assert_eq!(images(&cluster), ["app:1", "app:1", "app:2"]);
    let half = status::<StatefulSet>(&cluster);
    assert_eq!([&half["currentReplicas"], &half["updatedReplicas"]], [2, 1]);

    change::<StatefulSet>(&cluster, partition(0)).await;
    let done = status::<StatefulSet>(&cluster);
    assert_eq!(done["currentRevision"], half["updateRevision"]);
    assert_eq!(
        done["currentRevision"],
        cluster.list::<Pod>()[0].labels()["controller-revision-hash"]
    );
    assert_eq!(cluster.list::<ControllerRevision>().len(), 2);

    // A claim stays for as long as a pod uses it.
    cluster
        .delete::<PersistentVolumeClaim>("default", "data-web-2")
        .unwrap();
    assert_eq!(cluster.list::<PersistentVolumeClaim>().len(), 3);
    change::<StatefulSet>(&cluster, json!({"replicas": 1})).await;
    assert_eq!(names_of::<Pod>(&cluster), ["web-0"]);
    assert_eq!(
        names_of::<PersistentVolumeClaim>(&cluster),
        ["data-web-0", "data-web-1"]
    );
}

#[tokio::test(start_paused = true)]
async fn daemon_set_follows_the_nodes_and_rolls_one_at_a_time() {
    let (cluster, _nodes) = start::<DaemonSet>(json!({}));
    let nodes = Scope::new(cluster.client(), "").of("v1", "Node");
    nodes
        .add("cordoned", json!({"spec": {"unschedulable": true}}))
        .await;
    nodes
        .add(
            "tainted",
            json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}),
        )
        .await;
    cluster.settle().await.unwrap();
    assert_eq!(status::<DaemonSet>(&cluster)["numberReady"], 2);

    let seen = history::<DaemonSet>(&cluster);
    change::<DaemonSet>(&cluster, image("app:2")).await;
    assert_eq!(
        distinct(&seen, |status| status["numberReady"].clone()),
        json!([2, 1, 2, 1, 2])
    );
    assert_eq!(images(&cluster), ["app:2"; 2]);

    cluster.delete::<Node>("", "cordoned").unwrap();
    cluster.settle().await.unwrap();
    assert_eq!(status::<DaemonSet>(&cluster)["desiredNumberScheduled"], 1);
    assert_eq!(cluster.list::<Pod>().len(), 1);
}

fn conditions(status: &Value) -> Value {
    let all = status["conditions"].as_array().into_iter().flatten();
    all.map(|condition| condition["type"].clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn indexed_job_completes_and_expires() {
    let spec = json!({"completions": 3, "parallelism": 2, "completionMode": "Indexed", "ttlSecondsAfterFinished": 60});
    let (cluster, nodes) = start::<Job>(spec);
    cluster.settle().await.unwrap();
    assert_eq!(
        cluster.list::<Pod>()[1].finalizers(),
        ["batch.kubernetes.io/job-tracking"]
    );
    assert_eq!(status::<Job>(&cluster)["active"], 2);

    finish_one(&cluster, &nodes, true).await;
    finish_one(&cluster, &nodes, true).await;
    nodes
        .finish("default", &names_of::<Pod>(&cluster)[2], true)
        .unwrap();
    sleep(Duration::from_millis(75)).await;
    assert_eq!(
        conditions(&status::<Job>(&cluster)),
        json!(["SuccessCriteriaMet"])
    );
    cluster.settle().await.unwrap();
    assert_eq!(
        conditions(&status::<Job>(&cluster)),
        json!(["SuccessCriteriaMet", "Complete"])
    );
    assert_eq!(status::<Job>(&cluster)["completedIndexes"], "0-2");

    sleep(Duration::from_secs(61)).await;
    assert!(cluster.list::<Job>().is_empty() && cluster.list::<Pod>().is_empty());
}

#[tokio::test(start_paused = true)]
async fn job_backs_off_and_then_fails() {
    let (cluster, nodes) = start::<Job>(json!({"backoffLimit": 1}));
    let seen = history::<Job>(&cluster);
    finish_one(&cluster, &nodes, false).await;
    assert_eq!(cluster.list::<Pod>().len(), 1);
    sleep(Duration::from_secs(10)).await;
    finish_one(&cluster, &nodes, false).await;
    assert_eq!(
        distinct(&seen, conditions),
        json!([[], ["FailureTarget"], ["FailureTarget", "Failed"]])
    );
    assert_eq!(status::<Job>(&cluster)["failed"], 2);
}

#[tokio::test(start_paused = true)]
async fn suspended_job_stops_its_pods_and_its_deadline() {
    let (cluster, _nodes) = start::<Job>(json!({"activeDeadlineSeconds": 60}));
    cluster.settle().await.unwrap();
    change::<Job>(&cluster, json!({"suspend": true})).await;
    sleep(Duration::from_secs(100)).await;
    assert!(cluster.list::<Pod>().is_empty());

    change::<Job>(&cluster, json!({"suspend": false})).await;
    assert_eq!(status::<Job>(&cluster)["active"], 1);
    sleep(Duration::from_secs(61)).await;
    assert_eq!(
        condition(&status::<Job>(&cluster), "Failed")["reason"],
        "DeadlineExceeded"
    );
    assert!(cluster.list::<Pod>().is_empty());
}

#[tokio::test(start_paused = true)]
async fn pod_of_a_deleted_job_loses_its_finalizer() {
    let (cluster, _nodes) = start::<Job>(json!({}));
    cluster.settle().await.unwrap();
    cluster.delete::<Job>("default", "web").unwrap();
    cluster.settle().await.unwrap();
    assert!(cluster.list::<Pod>()[0].finalizers().is_empty());
}

#[tokio::test(start_paused = true)]
async fn controllers_go_on_after_a_restore() {
    let (cluster, _nodes) = start::<Deployment>(json!({"replicas": 2}));
    let snapshot = cluster.snapshot();
    change::<Deployment>(&cluster, json!({"replicas": 5})).await;
    cluster.restore(&snapshot);
    cluster.settle().await.unwrap();
    assert_eq!(status::<Deployment>(&cluster)["readyReplicas"], 2);
}

#[tokio::test(start_paused = true)]
async fn claims_follow_a_change_of_the_retention_policy() {
    let policy =
        |when: &str| json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": when}});
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]});
    for (first, then, left) in [("Delete", "Retain", 1), ("Retain", "Delete", 0)] {
        let (cluster, _nodes) = start::<StatefulSet>(with(&claims, policy(first)));
        cluster.settle().await.unwrap();
        change::<StatefulSet>(&cluster, policy(then)).await;
        cluster.delete::<StatefulSet>("default", "web").unwrap();
        cluster.settle().await.unwrap();
        assert_eq!(cluster.list::<PersistentVolumeClaim>().len(), left);
    }
}

#[tokio::test(start_paused = true)]
async fn paused_deployment_scales_but_does_not_roll() {
    let (cluster, _nodes) = start::<Deployment>(json!({}));
    cluster.settle().await.unwrap();
    change::<Deployment>(
        &cluster,
        with(&image("app:2"), json!({"paused": true, "replicas": 2})),
    )
    .await;
    assert_eq!(images(&cluster), ["app:1"; 2]);
    change::<Deployment>(&cluster, json!({"paused": false})).await;
    assert_eq!(images(&cluster), ["app:2"; 2]);
}

#[tokio::test(start_paused = true)]
async fn odd_deployments_come_to_rest() {
    let all = json!({"matchLabels": null, "matchExpressions": [{"key": "x", "operator": "DoesNotExist"}]});
    let unlabelled = json!({"selector": all, "template": {"metadata": null}});
    let lost = json!({"template": {"spec": {"nodeName": "nowhere"}}});
    for spec in [unlabelled, lost] {
        let (cluster, _nodes) = start::<Deployment>(spec);
        cluster.settle().await.unwrap();
        assert_eq!(cluster.list::<ReplicaSet>().len(), 1);
    }

    let (cluster, _nodes) = start::<Deployment>(json!({}));
    cluster.settle().await.unwrap();
    let mut twin = json!(*cluster.list::<ReplicaSet>()[0]);
    twin["metadata"]["name"] = "twin".into();
    cluster.insert_raw::<ReplicaSet>(twin).unwrap();
    for (name, replicas) in [("bare", 1), ("huge", i64::MAX)] {
        let labels = json!({"app": name});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        cluster
            .insert_raw::<Deployment>(
                json!({"metadata": {"name": name}, "spec": with(&spec, image("raw"))}),
            )
            .unwrap();
    }
    cluster.settle().await.unwrap();
    assert_eq!(images(&cluster), ["raw", "app:1"]);
}

#[tokio::test(start_paused = true)]
async fn job_that_waits_for_its_pods_to_end_gets_on() {
    let (cluster, _nodes) =
        start::<Job>(json!({"podReplacementPolicy": "Failed", "activeDeadlineSeconds": 60}));
    cluster.settle().await.unwrap();
    // The first pod loses its node, and the second never gets one.
    cluster.delete::<Node>("", "node").unwrap();
    sleep(Duration::from_secs(62)).await;
    assert_eq!(
        conditions(&status::<Job>(&cluster)),
        json!(["FailureTarget", "Failed"])
    );
    assert_eq!(status::<Job>(&cluster)["failed"], 2);
}

#[tokio::test(start_paused = true)]
async fn indexed_job_is_scaled_down_by_its_highest_indexes() {
    let (cluster, nodes) =
        start::<Job>(json!({"completions": 4, "parallelism": 4, "completionMode": "Indexed"}));
    cluster.settle().await.unwrap();
    nodes
        .finish("default", &names_of::<Pod>(&cluster)[3], true)
        .unwrap();
    cluster.settle().await.unwrap();
    change::<Job>(&cluster, json!({"completions": 2, "parallelism": 2})).await;
    finish_one(&cluster, &nodes, true).await;
    assert_eq!(conditions(&status::<Job>(&cluster)), json!([]));
    finish_one(&cluster, &nodes, true).await;
    assert_eq!(status::<Job>(&cluster)["completedIndexes"], "0,1");
}
