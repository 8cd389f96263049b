//! The admission plugins that run by default.

use serde_json::json;

use crate::rest::*;

cases! {
    pod_gets_its_priority_and_tolerations,
    limit_range_fills_in_and_bounds_resources,
    new_node_and_new_claim_are_marked,
}

async fn pod_gets_its_priority_and_tolerations(c: &Scope) {
    let classes = c.of("scheduling.k8s.io/v1", "PriorityClass");
    let of_class = json!({"spec": {"priorityClassName": c.namespace}});
    c.pods()
        .try_add("a", of_class.clone())
        .await
        .fails(403, "Forbidden");
    classes.add(&c.namespace, json!({"value": 7})).await;
    eventually("the class counts", async || {
        c.pods().try_add("a", of_class.clone()).await.code == 201
    })
    .await;

    let spec = &c.pods().get("/a").await.is(200)["spec"];
    assert_eq!(spec["priority"], 7);
    let tolerated = [0, 1].map(|index| &spec["tolerations"][index]["key"]);
    assert_eq!(
        tolerated,
        [
            "node.kubernetes.io/not-ready",
            "node.kubernetes.io/unreachable"
        ]
    );
}

async fn limit_range_fills_in_and_bounds_resources(c: &Scope) {
    let limit = json!({"type": "Container", "max": {"cpu": "2"}, "defaultRequest": {"cpu": "1"}});
    c.of("v1", "LimitRange")
        .add("a", json!({"spec": {"limits": [limit]}}))
        .await;
    let pod = c.pods().add("a", json!({})).await;
    assert_eq!(
        pod["spec"]["containers"][0]["resources"],
        json!({"limits": {"cpu": "2"}, "requests": {"cpu": "1"}})
    );

    let greedy = json!({"name": "main", "image": "app:1", "resources": {"limits": {"cpu": "3"}}});
    c.pods()
        .try_add("b", json!({"spec": {"containers": [greedy]}}))
        .await
        .fails(403, "Forbidden");
}

async fn new_node_and_new_claim_are_marked(c: &Scope) {
    let node = c.of("v1", "Node").add(&c.namespace, json!({})).await;
    assert_eq!(
        node["spec"]["taints"],
        json!([{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])
    );

    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = c
        .of("v1", "PersistentVolumeClaim")
        .add("a", json!({"spec": spec}))
        .await;
    assert_eq!(
        claim["metadata"]["finalizers"],
        json!(["kubernetes.io/pvc-protection"])
    );
}
