//! Bounded memory, loud refusals, and no panic whatever a client sends.

use proptest::prelude::*;
use serde_json::{Value, json};
use tower::ServiceExt;
use trimtab_testing::FakeCluster;

use crate::{rest::*, widget::Widget};

fn scope() -> Scope {
    Scope::new(FakeCluster::new().client(), "default")
}

#[tokio::test(start_paused = true)]
async fn history_keeps_a_thousand_changes_of_each_kind() {
    let (scope, mut versions) = (scope(), Vec::new());
    let pod = scope.pods().add("p", json!({})).await;
    let api = scope.config_maps();
    for index in 0..1002 {
        versions.push(api.add(&format!("m{index}"), json!({})).await);
    }
    assert_eq!(
        api.watch_after(&versions[0]).await.expect("ERROR").await["code"],
        410
    );
    api.watch_after(&versions[1]).await.expect("ADDED m2").await;
    scope
        .pods()
        .watch_after(&pod)
        .await
        .expect_silence(10)
        .await;
}

#[tokio::test(start_paused = true)]
async fn old_change_is_dropped_once_its_kind_has_more_than_a_hundred() {
    let api = scope().config_maps();
    let (first, second) = (
        api.add("first", json!({})).await,
        api.add("second", json!({})).await,
    );
    tokio::time::sleep(std::time::Duration::from_secs(80)).await;
    for index in 0..99 {
        api.add(&format!("m{index}"), json!({})).await;
    }
    api.watch_after(&first).await.expect("ADDED second").await;
    api.add("last", json!({})).await;
    assert_eq!(
        api.watch_after(&first).await.expect("ERROR").await["code"],
        410
    );
    api.watch_after(&second).await.expect("ADDED m0").await;
}

#[tokio::test(start_paused = true)]
async fn unread_watch_is_ended_cleanly_and_resumes_without_loss() {
    let api = scope().config_maps();
    let mut watch = api.watch("").await;
    for index in 0..103 {
        api.add(
            &format!("m{index}"),
            json!({"data": {"k": "x".repeat(85_000)}}),
        )
        .await;
    }
    let mut last = Value::Null;
    for index in 0..101 {
        last = watch.expect(&format!("ADDED m{index}")).await;
    }
    watch.expect_end().await;
    api.watch_after(&last).await.expect("ADDED m101").await;
}

#[tokio::test(start_paused = true)]
async fn log_keeps_the_last_hundred_thousand_requests() {
    let cluster = FakeCluster::new();
    let link = cluster.link("test");
    for index in 0..=100_000 {
        link.clone()
            .oneshot(
                http::Request::get(format!("/{index}"))
                    .body(String::new())
                    .unwrap(),
            )
            .await
            .unwrap();
    }
    let log = cluster.requests();
    assert_eq!((log.len(), &*log[0].path), (100_000, "/1"));
}

#[tokio::test(start_paused = true)]
async fn json_patch_cannot_grow_or_nest_without_bound() {
    let api = scope().config_maps();
    api.add("a", json!({"data": {"k": "v"}})).await;
    let doubling: Value = (0..60)
        .map(|n| json!({"op": "copy", "from": "/data", "path": format!("/data/{n}")}))
        .collect();
    let nesting: Value = (0..5000)
        .map(|_| json!({"op": "copy", "from": "/data", "path": "/data/k"}))
        .collect();
    for patch in [doubling, nesting] {
        assert!(
            api.send("PATCH", "/a", JSON_PATCH, &patch)
                .await
                .invalid()
                .is_empty()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_not_supported_fails_loudly() {
    let scope = scope();
    let cbor = scope
        .config_maps()
        .send_bytes("POST", "", "application/cbor", b"\xa0".into())
        .await;
    cbor.fails(415, "UnsupportedMediaType");
    scope.pods().add("a", json!({})).await;
    scope.pods().get("/a/log").await.fails(404, "NotFound");
    let mut crd = json!(<Widget as kube::CustomResourceExt>::crd());
    let mut second = crd["spec"]["versions"][0].clone();
    second["name"] = "v2".into();
    second["storage"] = false.into();
    crd["spec"]["versions"].as_array_mut().unwrap().push(second);
    let webhook =
        json!({"clientConfig": {"url": "https://127.0.0.1:1"}, "conversionReviewVersions": ["v1"]});
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    let crds = scope.of("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    crds.post("", &crd).await.is(201);
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    let refused = scope
        .of("kit.example.com/v2", "Widget")
        .get("")
        .await
        .is(500);
    assert!(
        refused["message"]
            .as_str()
            .unwrap()
            .contains("calls only the webhooks of its own managers")
    );
}

fn one_of(words: &'static str) -> impl Strategy<Value = &'static str> {
    prop::sample::select(words.split(' ').collect::<Vec<_>>())
}

/// JSON made of the keys that the server looks at, in any arrangement and with any types.
fn any_json() -> impl Strategy<Value = Value> {
    let key = || {
        one_of(
            "metadata spec status name uid labels finalizers ownerReferences managedFields resourceVersion containers \
             resources limits parts size template data deletionTimestamp generateName gracePeriodSeconds $patch \
             $retainKeys $setElementOrder/containers op path value",
        )
    };
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        one_of("a é  delete replace add /spec 1e999999999 -1 Orphan").prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 3, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            4 => prop::collection::vec((key(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_request_gets_an_answer_and_leaves_the_store_readable(
        kind in 0..4usize,
        requests in prop::collection::vec(
            (
                one_of("POST PUT PATCH PATCH PATCH DELETE GET"),
                one_of(" /a /a /a /a/status /a/eviction /a/binding /%ff"),
                one_of("limit=-1 limit=1 continue=e30 labelSelector=(, fieldSelector=%5C \
                        gracePeriodSeconds=9223372036854775807 dryRun=All"),
                prop::sample::select(vec![MERGE, STRATEGIC, APPLY, JSON_PATCH]),
                any_json(),
                any::<bool>(),
            ),
            1..12,
        ),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let cluster = FakeCluster::new();
            cluster.install::<Widget>().unwrap();
            let scope = Scope::new(cluster.client(), "default");
            let api = &[scope.config_maps(), scope.widgets(), scope.pods(), scope.deployments()][kind];
            api.add("a", if kind == 2 { json!({"spec": {"nodeName": "n"}}) } else { json!({}) }).await;
            for (method, tail, query, media, body, nearly_valid) in requests {
                let body = if nearly_valid { api.object("a", body) } else { body };
                let media = if method == "PATCH" { media } else { JSON };
                let reply = api.send(method, &format!("{tail}?fieldManager=m&{query}"), media, &body).await;
                assert!(reply.is(reply.code)["kind"].is_string());
            }
            assert!(api.names("").await.iter().all(|name| !name.is_empty()));
        });
    }
}
