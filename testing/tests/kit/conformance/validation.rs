//! The defaults and the refusals of the built-in kinds that operators create.

use serde_json::{Value, json};

use crate::rest::*;

cases! {
    stateful_set_may_mount_its_claim_template,
    common_mistakes_are_refused,
    defaults_and_quantities_are_stored_in_their_usual_form,
    node_port_is_allocated_and_kept,
    apply_with_an_empty_resource_version_is_refused_the_second_time,
}

fn template(container: Value) -> Value {
    let container = with(&json!({"name": "main", "image": "app:1"}), container);
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}})
}

fn job_spec() -> Value {
    json!({"template": with(&template(json!({})), json!({"spec": {"restartPolicy": "Never"}}))})
}

async fn stateful_set_may_mount_its_claim_template(c: &Scope) {
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let spec = json!({
        "selector": {"matchLabels": {"app": "web"}},
        "template": template(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]})),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    let set = c
        .of("apps/v1", "StatefulSet")
        .add("a", json!({"spec": spec}))
        .await;
    assert_eq!(
        set["status"],
        json!({"replicas": 0, "availableReplicas": 0})
    );
}

async fn common_mistakes_are_refused(c: &Scope) {
    let services = c.of("v1", "Service");
    let ports = json!({"spec": {"ports": [{"name": "a", "port": 1}, {"name": "a", "port": 2}]}});
    assert_eq!(
        services.try_add("a", ports).await.invalid(),
        ["spec.ports[1].name Duplicate"]
    );
    let protocol = json!({"spec": {"ports": [{"port": 1, "protocol": "tcp"}]}});
    assert_eq!(
        services.try_add("a", protocol).await.invalid(),
        ["spec.ports[0].protocol NotSupported"]
    );

    let strategy =
        json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": {"maxSurge": 1}}}});
    assert_eq!(
        c.deployments().try_add("a", strategy).await.invalid(),
        ["spec.strategy.rollingUpdate Forbidden"]
    );

    let cron_jobs = c.of("batch/v1", "CronJob");
    let nightly = json!({"spec": {"schedule": "0 0 * * *", "jobTemplate": {"spec": job_spec()}}});
    cron_jobs.add(&"a".repeat(52), nightly.clone()).await;
    assert_eq!(
        cron_jobs.try_add(&"a".repeat(53), nightly).await.invalid(),
        ["metadata.name Invalid"]
    );
}

async fn defaults_and_quantities_are_stored_in_their_usual_form(c: &Scope) {
    let container = json!({"resources": {"requests": {"cpu": "2.5m"}}, "readinessProbe": {"httpGet": {"port": 80}}});
    let pod = c.pods().add("a", template(container)).await;
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["resources"]["requests"]["cpu"], "3m");
    let probe = json!({
        "httpGet": {"path": "/", "port": 80, "scheme": "HTTP"},
        "timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3,
    });
    assert_eq!(container["readinessProbe"], probe);

    let job = c
        .of("batch/v1", "Job")
        .add("a", json!({"spec": job_spec()}))
        .await;
    let counts = ["completions", "parallelism", "backoffLimit"].map(|key| &job["spec"][key]);
    assert_eq!(counts, [1, 1, 6]);
    assert_eq!(
        job["spec"]["selector"]["matchLabels"]["batch.kubernetes.io/controller-uid"],
        job["metadata"]["uid"]
    );
}

async fn node_port_is_allocated_and_kept(c: &Scope) {
    let services = c.of("v1", "Service");
    let open = |port: Value| json!({"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]}});
    let port = services.add("a", open(Value::Null)).await["spec"]["ports"][0]["nodePort"].clone();
    assert!((30_000..=32_767).contains(&port.as_i64().unwrap()));

    let again = services
        .put("/a", &services.object("a", open(Value::Null)))
        .await
        .is(200);
    assert_eq!(again["spec"]["ports"][0]["nodePort"], port);
    assert_eq!(
        services.try_add("b", open(port)).await.invalid(),
        ["spec.ports[0].nodePort Invalid"]
    );
}

async fn apply_with_an_empty_resource_version_is_refused_the_second_time(c: &Scope) {
    let kinds = [
        (c.widgets(), json!({"size": 1})),
        (
            c.of("policy/v1", "PodDisruptionBudget"),
            json!({"minAvailable": 1}),
        ),
        (
            c.of("coordination.k8s.io/v1", "Lease"),
            json!({"holderIdentity": "a"}),
        ),
    ];
    for (kind, spec) in kinds {
        let fields = json!({"metadata": {"resourceVersion": ""}, "spec": spec});
        kind.apply("?fieldManager=one", fields.clone())
            .await
            .is(201);
        let again = kind.apply("?fieldManager=one", fields).await;
        assert_eq!(again.invalid(), ["metadata.resourceVersion Invalid"]);
    }
}
