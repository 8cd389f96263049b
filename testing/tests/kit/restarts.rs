//! A server or a watch cache that starts anew.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use trimtab_testing::FakeCluster;

use crate::{rest::*, widget::Widget};

const SECOND: Duration = Duration::from_secs(1);

fn cluster() -> (FakeCluster, Scope) {
    let cluster = FakeCluster::new();
    cluster.install::<Widget>().unwrap();
    (cluster.clone(), Scope::new(cluster.client(), "default"))
}

#[tokio::test(start_paused = true)]
async fn restarted_server_asks_for_patience_until_its_kinds_and_caches_are_up() {
    let (cluster, scope) = cluster();
    let [maps, widgets] = scope.both();
    cluster.restart();
    let early = widgets.try_add("a", json!({})).await;
    assert_eq!(
        (early.code, early.headers["retry-after"].to_str().unwrap()),
        (503, "5")
    );
    maps.add("a", json!({})).await;

    sleep(SECOND).await;
    for api in [&maps, &widgets] {
        api.get("?watch=true").await.fails(429, "TooManyRequests");
        assert_eq!(api.get("").await.headers["retry-after"], "1");
        api.get("?limit=5").await.is(200);
    }
    sleep(SECOND).await;
    assert_eq!(maps.names("").await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn restart_breaks_watches_and_expires_their_versions_but_no_continue_token() {
    let (cluster, scope) = cluster();
    let maps = scope.config_maps();
    maps.add("a", json!({})).await;
    let last_of_its_kind = maps.add("b", json!({})).await;
    let (mut watch, page) = (
        maps.watch_after(&last_of_its_kind).await,
        maps.get("?limit=1").await.is(200),
    );
    let latest = scope.pods().add("p", json!({})).await;
    cluster.restart();
    assert!(watch.next().await.is_err());

    sleep(2 * SECOND).await;
    assert_eq!(
        maps.watch_after(&last_of_its_kind)
            .await
            .expect("ERROR")
            .await["code"],
        410
    );
    assert_eq!(
        maps.names(&format!(
            "?limit=1&continue={}",
            page["metadata"]["continue"].as_str().unwrap()
        ))
        .await,
        ["b"]
    );
    maps.add("c", json!({})).await;
    maps.watch_after(&latest).await.expect("ADDED c").await;
}

#[tokio::test(start_paused = true)]
async fn changed_definition_restarts_the_cache_of_that_kind_alone() {
    let (_cluster, scope) = cluster();
    let definitions = scope.of("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    definitions
        .merge(
            "/widgets.kit.example.com",
            json!({"spec": {"names": {"shortNames": ["w"]}}}),
        )
        .await
        .is(200);
    scope
        .widgets()
        .get("?watch=true")
        .await
        .fails(429, "TooManyRequests");
    scope.pods().get("").await.is(200);
    sleep(SECOND).await;
    scope.widgets().get("").await.is(200);
}
