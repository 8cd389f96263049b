//! Watches and streaming lists.

use serde_json::json;
use trimtab_testing::{FakeCluster, StreamingLists};

use crate::rest::*;

cases! {
    watch_replays_and_then_follows,
    watch_from_zero_starts_with_the_state,
    selector_turns_changes_into_additions_and_deletions,
    version_from_before_the_kind_is_expired,
    future_version_is_met_with_silence,
    bad_options_are_refused,
    bookmark_precedes_the_timeout,
    streaming_list_is_served_or_refused_in_stream,
    watch_with_bookmarks_and_no_version_is_a_streaming_list,
    cache_of_a_quiet_kind_trails_only_on_an_old_etcd,
}

const STREAMING: &str =
    "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

async fn watch_replays_and_then_follows(c: &Scope) {
    for api in c.both() {
        let made = api.add("a", json!({})).await;
        let patched = api.merge("/a", labelled("v")).await.is(200);
        let mut watch = api.watch_after(&made).await;
        assert_eq!(watch.expect("MODIFIED a").await, patched);
        let next = api.add("b", json!({})).await;
        assert_eq!(watch.expect("ADDED b").await, next);
    }
}

async fn watch_from_zero_starts_with_the_state(c: &Scope) {
    let api = c.config_maps();
    api.add("a", json!({})).await;
    let latest = api.merge("/a", labelled("v")).await.is(200);
    eventually("the cache has it", async || {
        api.names("?resourceVersion=0&labelSelector=k").await == ["a"]
    })
    .await;
    let mut watch = api.watch("resourceVersion=0&timeoutSeconds=1").await;
    assert_eq!(watch.expect("ADDED a").await, latest);
    watch.expect_end().await;
}

async fn selector_turns_changes_into_additions_and_deletions(c: &Scope) {
    let api = c.widgets();
    let made = api.add("a", json!({})).await;
    let mut watch = api
        .watch(&format!(
            "resourceVersion={}&labelSelector=k=in",
            version(&made)
        ))
        .await;
    api.merge("/a", labelled("in")).await.is(200);
    let outside = api.merge("/a", labelled("out")).await.is(200);
    watch.expect("ADDED a").await;
    let left = watch.expect("DELETED a").await;
    assert_eq!(
        (version(&left), &left["metadata"]["labels"]["k"]),
        (version(&outside), &json!("in"))
    );
}

async fn version_from_before_the_kind_is_expired(c: &Scope) {
    let mut watch = c.widgets().watch("resourceVersion=1").await;
    let status = watch.expect("ERROR").await;
    assert_eq!(
        (&status["code"], &status["reason"], &status["details"]),
        (&json!(410), &json!("Expired"), &json!(null))
    );
    watch.expect_end().await;
}

async fn future_version_is_met_with_silence(c: &Scope) {
    let mut watch = c
        .config_maps()
        .watch("resourceVersion=999999999&allowWatchBookmarks=true&timeoutSeconds=4")
        .await;
    c.config_maps().add("a", json!({})).await;
    watch.expect_end().await;
}

async fn bad_options_are_refused(c: &Scope) {
    let api = c.config_maps();
    api.get("?watch=true&resourceVersion=soon")
        .await
        .fails(500, "");
    assert_eq!(
        api.get("?watch=true&sendInitialEvents=true")
            .await
            .invalid(),
        ["resourceVersionMatch Forbidden"]
    );
}

async fn bookmark_precedes_the_timeout(c: &Scope) {
    let api = c.pods();
    let made = api.add("a", json!({})).await;
    let mut watch = api
        .watch(&format!(
            "resourceVersion={}&allowWatchBookmarks=true&timeoutSeconds=6",
            version(&made)
        ))
        .await;
    // On an old etcd, a kind that stays quiet gets no bookmark.
    let next = api.add("b", json!({})).await;
    watch.expect("ADDED b").await;
    let bookmark = watch.expect("BOOKMARK").await;
    assert!(version(&bookmark) >= version(&next));
    assert_eq!(
        (&bookmark["kind"], &bookmark["spec"]),
        (&json!("Pod"), &json!({"containers": null}))
    );
}

/// Which of the two a real server does depends on its etcd.
async fn streaming_list_is_served_or_refused_in_stream(c: &Scope) {
    let api = c.config_maps();
    let made = api.add("a", json!({})).await;
    let mut watch = api.watch(STREAMING).await;
    let first = watch.next().await.unwrap().unwrap();
    if first["type"] == "ERROR" {
        assert_eq!(
            (&first["object"]["code"], &first["object"]["reason"]),
            (&json!(500), &json!("InternalError"))
        );
        assert!(
            first["object"]["message"]
                .as_str()
                .unwrap()
                .contains("RequestWatchProgress")
        );
        return watch.expect_end().await;
    }
    assert_eq!(first, json!({"type": "ADDED", "object": made}));
    let end = watch.expect("BOOKMARK").await;
    assert_eq!(
        end["metadata"]["annotations"],
        json!({"k8s.io/initial-events-end": "true"})
    );
    assert!(version(&end) >= version(&made));

    let mut unmarked = api
        .watch("sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=false&timeoutSeconds=2")
        .await;
    unmarked.expect("ADDED a").await;
    unmarked.expect_end().await;
    let mut early = api
        .watch(&format!("{STREAMING}&resourceVersion=999999999"))
        .await;
    assert_eq!(
        causes(&early.expect("ERROR").await),
        ["ResourceVersionTooLarge"]
    );
}

async fn watch_with_bookmarks_and_no_version_is_a_streaming_list(c: &Scope) {
    let first = async |query| {
        let event = c
            .config_maps()
            .watch(query)
            .await
            .next()
            .await
            .unwrap()
            .unwrap();
        (
            event["type"].clone(),
            event["object"]["code"].clone(),
            event["object"]["metadata"]["annotations"].clone(),
        )
    };
    let asked_for = first(STREAMING).await;
    assert_eq!(first("allowWatchBookmarks=true").await, asked_for);
    assert_eq!(
        first("allowWatchBookmarks=true&resourceVersion=0").await,
        asked_for
    );
}

async fn cache_of_a_quiet_kind_trails_only_on_an_old_etcd(c: &Scope) {
    // No other case writes this kind.
    let quiet = c.of("apps/v1", "DaemonSet");
    let old_etcd = quiet.watch(STREAMING).await.next().await.unwrap().unwrap()["type"] == "ERROR";
    c.config_maps().add("other", json!({})).await;
    let latest = version(&quiet.get("").await.is(200));
    let mut unversioned = quiet.watch("timeoutSeconds=5").await;
    if !old_etcd {
        return unversioned.expect_end().await;
    }
    assert_eq!(
        causes(&unversioned.expect("ERROR").await),
        ["ResourceVersionTooLarge"]
    );
    assert!(version(&quiet.get("?resourceVersion=0").await.is(200)) < latest);
    for tail in ["", "/a"] {
        quiet
            .get(&format!("{tail}?resourceVersion={latest}"))
            .await
            .fails(504, "Timeout");
    }
    let resumed = format!("resourceVersion={latest}&allowWatchBookmarks=true&timeoutSeconds=4");
    quiet.watch(&resumed).await.expect_end().await;
}

#[tokio::test(start_paused = true)]
async fn fake_serves_or_refuses_streaming_lists_as_told() {
    let scope = |mode| {
        Scope::new(
            FakeCluster::builder()
                .streaming_lists(mode)
                .build()
                .client(),
            "default",
        )
    };
    scope(StreamingLists::Served)
        .pods()
        .watch(STREAMING)
        .await
        .expect("BOOKMARK")
        .await;

    let old_etcd = scope(StreamingLists::RefusedInStream);
    old_etcd.pods().watch(STREAMING).await.expect("ERROR").await;
    watch_with_bookmarks_and_no_version_is_a_streaming_list(&old_etcd).await;
    streaming_list_is_served_or_refused_in_stream(&old_etcd).await;
    cache_of_a_quiet_kind_trails_only_on_an_old_etcd(&old_etcd).await;

    let refused = scope(StreamingLists::Refused)
        .pods()
        .get(&format!("?watch=true&{STREAMING}"))
        .await;
    assert_eq!(refused.invalid(), ["sendInitialEvents Forbidden"]);
    assert_eq!(refused.is(422)["details"]["kind"], "ListOptions");
}
