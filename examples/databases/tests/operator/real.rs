//! The program on a real control plane with kube-controller-manager, under its own manifests' RBAC.

use std::fs;

use databases::{Backup, Database, Phase, ServiceMonitor};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, Pod, Secret},
    rbac::v1::ClusterRoleBinding,
};
use kube::{Api, CustomResourceExt, ResourceExt};
use serde_json::json;
use tempfile::TempDir;
use trimtab_testing::ControlPlane;

use crate::{ORDERS, image, lab::*};

#[test]
fn the_commands_that_print_need_no_cluster() {
    let folder = TempDir::new().unwrap();
    let run = |arguments| output(command(PROGRAM, &folder.path().join("none"), arguments));
    let crds = run("crds").unwrap();
    assert_eq!(crds.matches("kind: CustomResourceDefinition").count(), 2);
    assert!(run("manifests --image i").unwrap().starts_with(&crds));
    let limited = run("manifests --image i --namespace shop").unwrap();
    assert!(limited.contains("--namespace=shop") && limited.contains("namespace: shop"));
    assert!(
        run("manifests --image=")
            .unwrap_err()
            .contains("is not an image")
    );
    assert!(
        run("manifests --image i --namespace Shop")
            .unwrap_err()
            .contains("not a valid namespace")
    );
    assert!(limited.contains("operator: In\n"));
    let sharded = run("manifests --image i --shard").unwrap();
    assert!(sharded.contains("--shard") && !limited.contains("--shard"));
    assert!(
        run("manifests --image i --webhook-url https://127.0.0.1:9443")
            .unwrap()
            .contains("replicas: 0")
    );
    assert!(
        limited.contains("name: databases-webhooks") && limited.contains("containerPort: 9443")
    );
    assert!(
        run("crds --webhook-url http://localhost")
            .unwrap_err()
            .contains("https://HOST:PORT")
    );
    assert!(run("run").unwrap_err().contains("KUBECONFIG"));
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn from_its_manifests_to_a_deletion() {
    let builder = ControlPlane::builder()
        .garbage_collector(true)
        .workloads(true);
    let lab = Lab::new(builder.start().await.unwrap());
    let url = webhook_url_flag();
    let manifests = output(command(
        PROGRAM,
        &lab.file("none"),
        &format!("manifests --image operator --shard {url}"),
    ));
    lab.apply(&manifests.unwrap()).unwrap();
    lab.kubectl("wait --for condition=Established crd --all")
        .unwrap();
    let operator = lab.run(
        "databases",
        &format!("run --metrics-addr 127.0.0.1:0 {url}"),
    );
    lab.until_admitting().await;
    assert!(
        lab.apply(&ORDERS.replace("orders", "a.b"))
            .unwrap_err()
            .contains("up to 52")
    );
    lab.apply(ORDERS).unwrap();
    lab.until_ready().await;
    let password = lab.all::<Secret>().await.remove(0);

    drop(operator);
    let _operator = lab.run(
        "databases",
        &format!("run --metrics-addr 127.0.0.1:0 --shard --log-format json {url}"),
    );
    lab.until_admitting().await;
    lab.edit(json!({"image": "postgres:18"})).await;
    assert_eq!(lab.until_ready().await, 1);
    let pods = lab.all::<Pod>().await;
    assert!(pods.len() == 3 && pods.iter().all(|pod| image(pod) == "postgres:18"));

    lab.edit(json!({"storage": "2Gi"})).await;
    assert_eq!(lab.until_ready().await, 0);
    let set = json!(lab.all::<StatefulSet>().await[0]);
    assert_eq!(
        set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );
    let uids = |pods: &[Pod]| pods.iter().map(ResourceExt::uid).collect::<Vec<_>>();
    assert_eq!(uids(&lab.all().await), uids(&pods));

    let refusal = lab.apply(ORDERS).unwrap_err();
    assert!(
        refusal.contains("\"orders\" is invalid: spec.storage: cannot shrink below 2Gi"),
        "{refusal}"
    );
    lab.kubectl("scale databases.v1alpha1.db.example.com orders --replicas 2")
        .unwrap();
    lab.until_ready().await;
    assert_eq!(lab.all::<ConfigMap>().await.len(), 2);

    lab.plane.install::<ServiceMonitor>().await.unwrap();
    lab.edit(json!({"backups": {"everyMinutes": 1440, "keep": 1}}))
        .await;
    lab.until("it is monitored and backed up", async || {
        let backups = lab.all::<Backup>().await;
        lab.all::<ServiceMonitor>().await.len() == 1
            && backups
                .iter()
                .any(|backup| backup.phase() == Phase::Succeeded)
    })
    .await;
    assert_eq!(lab.all::<Secret>().await, [password]);

    let bindings = Api::<ClusterRoleBinding>::all(lab.plane.client());
    bindings.get("databases:default:orders").await.unwrap();
    lab.kubectl("delete database orders").unwrap();
    assert!(
        bindings
            .get_opt("databases:default:orders")
            .await
            .unwrap()
            .is_none()
    );
    lab.until("its pods have gone", async || {
        lab.all::<Pod>().await.is_empty()
    })
    .await;
    let log = fs::read_to_string(lab.file("log")).unwrap();
    assert!(
        !log.contains("ERROR") && !log.contains("403 Forbidden"),
        "{log}"
    );

    // What the manual says to do before a release that has one version only.
    let one_version = json!(Database::crd()).to_string();
    let refusal = lab.apply(&one_version).unwrap_err();
    assert!(refusal.contains("spec.conversion"), "{refusal}");
    let name = Database::crd_name();
    let patch = r#"{"spec":{"conversion":{"strategy":"None","webhook":null}}}"#;
    lab.kubectl(&format!("patch crd {name} --type merge -p {patch}"))
        .unwrap();
    lab.apply(&one_version).unwrap();
}
