//! An operator written the obvious way, on a real control plane under its generated RBAC.

use std::{process::Command, sync::Arc};

use k8s_openapi::api::{apps::v1::StatefulSet, policy::v1::PodDisruptionBudget};
use serde_json::{Value, from_value, json};
use trimtab::prelude::*;
use trimtab_testing::ControlPlane;

use crate::{server::*, world::*};

#[derive(Reconciler)]
#[reconciler(kind = Widget, owns(Gadget), owns(PodDisruptionBudget), owns(StatefulSet))]
struct Database;

impl Reconcile<Widget> for Database {
    async fn reconcile(&self, widget: Arc<Widget>, cx: &Context<Widget>) -> Outcome {
        let (name, size) = (cx.key().name(), widget.spec.size);
        let labels = json!({"app": name});
        let child = |spec: Value| json!({"metadata": {"name": name}, "spec": spec});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
        let selector = json!({"matchLabels": labels});

        cx.apply_owned::<Gadget>(from_value(child(json!({"replicas": size})))?)
            .await?;
        let budget = child(json!({"selector": selector, "minAvailable": size}));
        cx.apply_owned::<PodDisruptionBudget>(from_value(budget)?)
            .await?;
        let set = child(json!({"selector": selector, "template": template, "replicas": size}));
        cx.apply_owned::<StatefulSet>(from_value(set)?).await?;

        let mut status = noted(size);
        status.conditions = vec![cx.condition("Ready", true, "Applied", "")];
        cx.set_status(status).await?;
        cx.event("Applied", format!("size {size}")).await;
        Ok(Action::done())
    }
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn it_converges_follows_an_edit_survives_a_restart_and_keeps_its_orphans() {
    let server = Server::real().await.under_rbac(Database).await;
    let widgets = server.of::<Widget>();
    let kinds = [
        (server.of::<Gadget>(), "replicas"),
        (server.of::<PodDisruptionBudget>(), "minAvailable"),
        (server.of::<StatefulSet>(), "replicas"),
    ];
    let children_of_size = async |size: i64| {
        widgets
            .when("db", |widget| {
                widget["status"]["note"] == size.to_string().as_str()
            })
            .await;
        let mut uids = Vec::new();
        for (objects, field) in &kinds {
            let child = objects.get("db").await;
            assert_eq!(child["spec"][field], size);
            uids.push(child["metadata"]["uid"].clone());
        }
        uids
    };

    let manager = server.run(Database);
    server.put("db", 1).await;
    let uids = children_of_size(1).await;
    server.put("db", 2).await;
    assert_eq!(children_of_size(2).await, uids);
    assert_eq!(manager.errors(), 0.0);

    drop(manager);
    server.put("db", 3).await;
    let manager = server.run(Database);
    assert_eq!(children_of_size(3).await, uids);

    widgets.set_finalizers("db", &["example.com/theirs"]).await;
    let mut kubectl = Command::new(ControlPlane::program("kubectl").unwrap());
    let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("kubectl");
    kubectl
        .arg("--kubeconfig")
        .arg(control_plane().kubeconfig())
        .arg("--cache-dir")
        .arg(cache);
    kubectl.args([
        "-n",
        &server.namespace,
        "delete",
        "widget",
        "db",
        "--cascade=orphan",
        "--wait=false",
    ]);
    let status = tokio::task::spawn_blocking(move || kubectl.status()).await;
    assert!(status.unwrap().unwrap().success());
    widgets
        .when("db", |widget| {
            widget["metadata"]["finalizers"] == json!(["example.com/theirs"])
        })
        .await;
    server.settle().await;
    widgets.set_finalizers("db", &[]).await;
    widgets.gone("db").await;
    server.settle().await;

    for ((objects, _), uid) in kinds.iter().zip(uids) {
        let metadata = &objects.get("db").await["metadata"];
        assert_eq!(
            (&metadata["uid"], &metadata["ownerReferences"]),
            (&uid, &Value::Null)
        );
    }
    assert_eq!((manager.errors(), server.link.count(403)), (0.0, 0));
}
