//! What a handler reads.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::PostParams};
use serde_json::json;
use trimtab::{
    Manager,
    webhook::{Admission, Denial, Validate, Webhooks},
};
use trimtab_testing::{FakeCluster, TestManager};

use super::notes::*;

#[tokio::test(start_paused = true)]
async fn a_handler_finds_an_object_that_its_cache_has_yet_to_see() {
    let cluster = FakeCluster::new();
    let link = cluster.link("operator");
    let _manager = TestManager::start(link.manager().webhooks(webhooks()));
    cluster.settle().await.unwrap();
    let api = Api::<Note>::default_namespaced(cluster.client());
    let create = async || api.create(&PostParams::default(), &note("a", 888)).await;
    create().await.unwrap_err();

    link.lag("configmaps", Duration::from_secs(1));
    cluster
        .load_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: long-notes}}")
        .unwrap();
    create().await.unwrap();
}

/// Each ConfigMap names a key, which the handler looks up.
struct Lookup;

impl Validate<ConfigMap> for Lookup {
    async fn validate(
        &self,
        new: &ConfigMap,
        _: Option<&ConfigMap>,
        cx: &Admission,
    ) -> Result<(), Denial> {
        let data = new.data.as_ref().unwrap();
        let key = trimtab::Key::new(&data["namespace"], &data["name"]);
        assert!(cx.get::<ConfigMap>(key).await?.is_none());
        Ok(())
    }
}

fn lookup(manager: Manager) -> Manager {
    let webhooks = Webhooks::new("lookup").validate(Lookup);
    let webhooks = webhooks.shutdown_delay(Duration::ZERO);
    manager.webhooks(webhooks.reads(trimtab::Watch::<ConfigMap>::new()))
}

#[tokio::test(start_paused = true)]
async fn many_misses_at_once_are_each_asked_by_name() {
    let cluster = FakeCluster::new();
    let _manager = cluster.deploy("lookup", lookup).unwrap();
    cluster.settle().await.unwrap();
    cluster.clear_requests();
    let maps = Api::<ConfigMap>::default_namespaced(cluster.client());
    let create = async |number: usize| {
        let data = json!({"namespace": format!("n{number}"), "name": "a"});
        let map = json!({"metadata": {"generateName": "m"}, "data": data});
        let map = serde_json::from_value(map).unwrap();
        maps.create(&PostParams::default(), &map).await.unwrap();
    };
    futures::future::join_all((0..50).map(create)).await;

    let mut lists = cluster.requests();
    lists.retain(|request| request.verb == "list");
    assert_eq!(lists.len(), 50);
    assert!(lists.iter().all(|list| list.path.contains("metadata.name")));
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn no_name_that_a_user_sends_makes_a_cache_list_again() {
    let plane = trimtab_testing::ControlPlane::start().await.unwrap();
    let manager = plane.deploy("lookup", lookup).await.unwrap();
    let lists = || manager.metric("trimtab_informer_lists_total", &[]);
    let before = lists();
    let maps = Api::<ConfigMap>::default_namespaced(plane.client());
    let long = "é".repeat(500);
    let longer = "a".repeat(100_000);
    for text in [
        "", ".", "..", "a/b", "%", "a,b=c", "a\\", " a ", "a\nb", "a\0", "#?", &long, &longer,
    ] {
        for (namespace, name) in [("default", text), (&format!("x{text}"), "a")] {
            let data = json!({"namespace": namespace, "name": name});
            let map = json!({"metadata": {"generateName": "m"}, "data": data});
            let map = serde_json::from_value(map).unwrap();
            maps.create(&PostParams::default(), &map).await.unwrap();
        }
    }
    assert_eq!(lists(), before);
}
