//! The rules of single built-in kinds.

use serde_json::{Value, json};

use crate::rest::*;

cases! {
    deployment_gets_its_defaults,
    deployment_selector_is_checked_and_fixed,
    quantities_are_respelled,
    bad_gpu_quantities_are_refused,
    pod_spec_is_checked_and_fixed,
    pod_is_bound_once_and_evicted,
    service_keeps_its_address,
    secret_and_immutable_config_map,
    lease_times_need_microseconds,
    both_event_apis_show_the_same_events,
}

fn asking(resources: Value) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "app:1", "resources": resources}]}})
}

fn gpus(amount: Value) -> Value {
    json!({"nvidia.com/gpu": amount})
}

async fn deployment_gets_its_defaults(c: &Scope) {
    let made = c.deployments().add("a", json!({})).await;
    let pod = json!({
        "containers": [{
            "name": "main", "image": "app:1", "imagePullPolicy": "IfNotPresent", "resources": {},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        }],
        "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
        "securityContext": {}, "terminationGracePeriodSeconds": 30,
    });
    let expected = json!({
        "replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod},
    });
    assert_eq!((&made["spec"], &made["status"]), (&expected, &json!({})));
}

async fn deployment_selector_is_checked_and_fixed(c: &Scope) {
    let (api, labels) = (c.deployments(), json!({"app": "other"}));
    let selecting = json!({"spec": {"selector": {"matchLabels": labels}}});
    assert_eq!(
        api.try_add("a", selecting.clone()).await.invalid(),
        ["spec.template.metadata.labels Invalid"]
    );
    api.add("a", json!({})).await;
    let moved = with(
        &selecting,
        json!({"spec": {"template": {"metadata": {"labels": labels}}}}),
    );
    assert_eq!(
        api.merge("/a", moved).await.invalid(),
        ["spec.selector Invalid"]
    );
}

async fn quantities_are_respelled(c: &Scope) {
    let spellings = json!([
        ["nvidia.com/gpu", 1, "1"],
        ["nvidia.com/gpu", "1.0", "1"],
        ["nvidia.com/gpu", "1000m", "1"],
        ["nvidia.com/gpu", 1000, "1k"],
        ["nvidia.com/gpu", "1024", "1024"],
        ["nvidia.com/gpu", "1Ki", "1Ki"],
        ["nvidia.com/gpu", "1e3", "1e3"],
        ["cpu", 0.5, "500m"],
        ["memory", "1.5Gi", "1536Mi"],
    ]);
    for spelling in spellings.as_array().unwrap() {
        let name = spelling[0].as_str().unwrap();
        let pod = c
            .pods()
            .object("a", asking(json!({"limits": {name: spelling[1]}})));
        let made = c.pods().post("?dryRun=All", &pod).await.is(201);
        let stored = json!({name: spelling[2]});
        assert_eq!(
            made["spec"]["containers"][0]["resources"],
            json!({"limits": stored, "requests": stored})
        );
    }
    let template = json!({"spec": {"template": asking(json!({"limits": gpus(json!(2))}))}});
    let made = c.deployments().add("a", template).await;
    assert_eq!(
        made["spec"]["template"]["spec"]["containers"][0]["resources"],
        json!({"limits": gpus(json!("2"))})
    );
}

async fn bad_gpu_quantities_are_refused(c: &Scope) {
    for resources in [
        json!({"limits": gpus(json!("500m"))}),
        json!({"limits": gpus(json!(-1))}),
        json!({"requests": gpus(json!(1))}),
        json!({"requests": gpus(json!(1)), "limits": gpus(json!(2))}),
    ] {
        c.pods()
            .try_add("a", asking(resources))
            .await
            .fails(422, "Invalid");
    }
    c.pods()
        .try_add("a", asking(json!({"limits": gpus(json!("many"))})))
        .await
        .fails(400, "BadRequest");
}

async fn pod_spec_is_checked_and_fixed(c: &Scope) {
    let api = c.pods();
    assert_eq!(
        api.try_add("a", json!({"spec": {"containers": []}}))
            .await
            .invalid(),
        ["spec.containers Required"]
    );
    assert_eq!(
        api.try_add("a", json!({"spec": {"hostname": "a.b"}}))
            .await
            .invalid(),
        ["spec.hostname Invalid"]
    );
    let made = api.add("a", json!({"status": {"phase": "Running"}})).await;
    assert_eq!(
        made["status"],
        json!({"phase": "Pending", "qosClass": "BestEffort"})
    );
    assert_eq!(
        api.merge("/a", json!({"spec": {"hostname": "b"}}))
            .await
            .invalid(),
        ["spec Forbidden"]
    );
    let image = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "app:2"}]);
    api.send("PATCH", "/a", JSON_PATCH, &image).await.is(200);
}

async fn pod_is_bound_once_and_evicted(c: &Scope) {
    let api = c.pods();
    api.add("a", json!({})).await;
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "a"}, "target": {"name": "n"}});
    assert_eq!(
        api.post("/a/binding", &binding).await.is(201)["status"],
        "Success"
    );
    api.post("/a/binding", &binding)
        .await
        .fails(409, "Conflict");
    let bound = api.get("/a").await.is(200);
    assert_eq!(
        (
            &bound["spec"]["nodeName"],
            &bound["status"]["conditions"][0]["type"]
        ),
        (&json!("n"), &json!("PodScheduled"))
    );
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}});
    assert_eq!(
        api.post("/a/eviction", &eviction).await.is(201)["status"],
        "Success"
    );
    assert_eq!(
        api.get("/a").await.is(200)["metadata"]["deletionGracePeriodSeconds"],
        30
    );
}

async fn service_keeps_its_address(c: &Scope) {
    let (api, spec) = (
        c.of("v1", "Service"),
        json!({"spec": {"ports": [{"port": 80}]}}),
    );
    assert_eq!(
        api.try_add("a", json!({"spec": {}})).await.invalid(),
        ["spec.ports Required"]
    );
    assert_eq!(
        api.try_add("1a", spec.clone()).await.invalid(),
        ["metadata.name Invalid"]
    );
    let made = api.add("a", spec.clone()).await;
    assert_eq!(
        made["spec"]["ports"],
        json!([{"port": 80, "protocol": "TCP", "targetPort": 80}])
    );
    assert_eq!(
        api.put("/a", &api.object("a", spec)).await.is(200)["spec"],
        made["spec"]
    );
    api.merge("/a", json!({"spec": {"clusterIP": "None"}}))
        .await
        .fails(422, "Invalid");
    assert_eq!(
        api.delete("/a", json!(null)).await.is(200)["kind"],
        "Service"
    );
}

async fn secret_and_immutable_config_map(c: &Scope) {
    let secret = c
        .of("v1", "Secret")
        .add("a", json!({"stringData": {"k": "hi"}}))
        .await;
    assert_eq!(
        (&secret["data"], &secret["type"], &secret["stringData"]),
        (&json!({"k": "aGk="}), &json!("Opaque"), &json!(null))
    );
    c.config_maps().add("a", json!({"immutable": true})).await;
    assert_eq!(
        c.config_maps()
            .merge("/a", json!({"data": {"k": "v"}}))
            .await
            .invalid(),
        ["data Forbidden"]
    );
    c.config_maps().merge("/a", labelled("v")).await.is(200);
}

async fn lease_times_need_microseconds(c: &Scope) {
    let api = c.of("coordination.k8s.io/v1", "Lease");
    api.try_add("a", json!({"spec": {"renewTime": "2025-06-01T10:00:00Z"}}))
        .await
        .fails(400, "BadRequest");
    let spec = json!({"renewTime": "2025-06-01T10:00:00.250000Z"});
    assert_eq!(api.add("a", json!({"spec": spec})).await["spec"], spec);
}

async fn both_event_apis_show_the_same_events(c: &Scope) {
    let api = c.of("events.k8s.io/v1", "Event");
    let event = json!({
        "eventTime": "2025-06-01T10:00:00.000000Z", "type": "Normal", "action": "Place", "reason": "Placed",
        "note": "on n1", "reportingController": "kit.example.com/test", "reportingInstance": "one",
        "regarding": {"kind": "Pod", "namespace": c.namespace, "name": "p"},
    });
    assert_eq!(
        api.try_add("a", with(&event, json!({"action": null})))
            .await
            .invalid(),
        ["action Required"]
    );
    api.try_add("a", with(&event, json!({"note": "x".repeat(1025)})))
        .await
        .fails(422, "Invalid");
    assert_eq!(api.add("a", event).await["note"], "on n1");
    let series = json!({"series": {"count": 2, "lastObservedTime": "2025-06-01T10:01:00.000000Z"}});
    assert_eq!(
        api.merge("/a", series).await.is(200)["regarding"]["name"],
        "p"
    );
    api.merge("/a", json!({"note": "on n2"}))
        .await
        .fails(422, "Invalid");
    let core = c
        .of("v1", "Event")
        .get("?fieldSelector=involvedObject.name=p")
        .await
        .is(200);
    assert_eq!(
        (
            &core["items"][0]["message"],
            &core["items"][0]["series"]["count"]
        ),
        (&json!("on n1"), &json!(2))
    );
}
