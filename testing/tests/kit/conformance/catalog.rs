//! The kinds that the two servers serve, and the objects that they start with.

use std::collections::BTreeSet;

use kube::Client;
use serde_json::{Value, json};
use trimtab_testing::FakeCluster;

use super::on_real;

const BOOTSTRAP_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/fake/server/bootstrap.txt");

async fn get(client: &Client, path: &str) -> Value {
    let request = http::Request::get(path).body(Vec::new()).unwrap();
    client.request(request).await.unwrap()
}

fn items<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap()
}

/// In the format of the fake's own file. The roles of kube-controller-manager's parts are left out.
async fn bootstrap_objects(client: &Client) -> String {
    let rbac = ["clusterroles", "clusterrolebindings", "roles", "rolebindings"].map(|plural| {
        (plural, format!("/apis/rbac.authorization.k8s.io/v1/{plural}?labelSelector=kubernetes.io/bootstrapping"))
    });
    let classes = (
        "priorityclasses",
        "/apis/scheduling.k8s.io/v1/priorityclasses".to_owned(),
    );
    let mut text = String::new();
    for (plural, path) in rbac.into_iter().chain([classes]) {
        for mut object in items(&get(client, &path).await, "items").iter().cloned() {
            let name = object["metadata"]["name"].as_str().unwrap();
            if name.starts_with("system:controller:") || name.starts_with("case-") {
                continue;
            }
            let own = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null});
            json_patch::merge(&mut object["metadata"], &own);
            object.sort_all_objects();
            text += &format!("{plural} {object}\n");
        }
    }
    text
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn both_start_with_the_same_roles_and_classes() {
    let real = bootstrap_objects(&on_real().await.client).await;
    if std::env::var_os("TRIMTAB_BLESS").is_some() {
        return std::fs::write(BOOTSTRAP_FILE, real).unwrap();
    }
    assert_eq!(bootstrap_objects(&FakeCluster::new().client()).await, real);
}

/// Each built-in resource, with its status and scale.
async fn resources(client: &Client) -> BTreeSet<String> {
    let mut paths = vec!["/api/v1".to_owned()];
    for group in items(&get(client, "/apis").await, "groups") {
        let versions = items(group, "versions").iter();
        paths.extend(
            versions.map(|version| format!("/apis/{}", version["groupVersion"].as_str().unwrap())),
        );
    }
    let mut found = BTreeSet::new();
    for path in paths.iter().filter(|path| !path.contains("example.com")) {
        for resource in items(&get(client, path).await, "resources") {
            let name = resource["name"].as_str().unwrap();
            if name.contains('/') && !name.ends_with("/status") && !name.ends_with("/scale") {
                continue;
            }
            let verbs: BTreeSet<_> = items(resource, "verbs")
                .iter()
                .map(Value::to_string)
                .collect();
            let Value::Object(resource) = resource else {
                unreachable!()
            };
            let facts = [
                "kind",
                "namespaced",
                "singularName",
                "shortNames",
                "categories",
            ]
            .map(|key| resource.get(key));
            found.insert(format!(
                "{path}/{name} {} {}",
                json!(facts),
                Vec::from_iter(verbs).concat()
            ));
        }
    }
    found
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn both_serve_the_same_kinds() {
    let real = resources(&on_real().await.client).await;
    let fake = resources(&FakeCluster::new().client()).await;
    assert!(
        real == fake,
        "only real: {:#?}\nonly fake: {:#?}",
        real.difference(&fake).collect::<Vec<_>>(),
        fake.difference(&real).collect::<Vec<_>>()
    );
}
