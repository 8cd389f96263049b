//! Deletion, and what follows from it.

use serde_json::{Value, json};

use crate::rest::*;

cases! {
    plain_delete_answers_with_a_status,
    preconditions_are_checked,
    finalizers_hold_an_object,
    collection_delete_follows_the_selector,
    unbound_or_finished_pod_goes_at_once,
    bound_pod_has_a_grace_period,
    dependents_go_with_their_last_owner,
    owners_are_matched_by_uid,
    foreground_deletion_waits_and_orphans_stay,
    namespace_is_emptied_and_then_removed,
}

fn held() -> Value {
    json!({"metadata": {"finalizers": [HOLD]}})
}

fn released() -> Value {
    json!({"metadata": {"finalizers": null}})
}

fn owned_by(owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| {
        let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "blockOwnerDeletion": true})
    };
    json!({"metadata": {"ownerReferences": owners.iter().map(reference).collect::<Value>()}})
}

async fn plain_delete_answers_with_a_status(c: &Scope) {
    for api in c.both() {
        let made = api.add("a", json!({})).await;
        let mut watch = api.watch_after(&made).await;
        let status = api.delete("/a", json!(null)).await.is(200);
        assert_eq!(
            (&status["status"], &status["code"], &status["metadata"]),
            (&json!("Success"), &json!(null), &json!({}))
        );
        assert_eq!(status["details"]["uid"], made["metadata"]["uid"]);
        assert!(version(&watch.expect("DELETED a").await) > version(&made));
        api.delete("/a", json!(null)).await.fails(404, "NotFound");
    }
}

async fn preconditions_are_checked(c: &Scope) {
    let api = c.config_maps();
    let made = api.add("a", json!({})).await;
    for key in ["uid", "resourceVersion"] {
        let refused = api
            .delete("/a", json!({"preconditions": {key: "1"}}))
            .await
            .fails(409, "Conflict");
        assert!(
            !refused["message"]
                .as_str()
                .unwrap()
                .contains("the object has been modified;")
        );
    }
    api.delete(
        "/a",
        json!({"preconditions": {"uid": made["metadata"]["uid"]}}),
    )
    .await
    .is(200);
}

async fn finalizers_hold_an_object(c: &Scope) {
    let api = c.widgets();
    let mut watch = api.watch_after(&api.add("a", held()).await).await;
    let marked = api.delete("/a", json!(null)).await.is(200);
    assert!(marked["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(marked["metadata"]["generation"], 2);
    assert_eq!(watch.expect("MODIFIED a").await, marked);
    assert_eq!(api.delete("/a", json!(null)).await.is(200), marked);
    let late = json!({"metadata": {"finalizers": [HOLD, "x.io/late"]}});
    assert_eq!(
        api.merge("/a", late).await.invalid(),
        ["metadata.finalizers Forbidden"]
    );

    let last = api.merge("/a", released()).await.is(200);
    assert_eq!(
        (version(&last), &last["metadata"]["finalizers"]),
        (version(&marked), &json!(null))
    );
    let deleted = watch.expect("DELETED a").await;
    assert!(version(&deleted) > version(&marked));
    assert_eq!(deleted["metadata"]["finalizers"], json!([HOLD]));
}

async fn collection_delete_follows_the_selector(c: &Scope) {
    for api in c.both() {
        for (name, label) in [("a", "x"), ("b", "y"), ("c", "x")] {
            api.add(name, labelled(label)).await;
        }
        assert_eq!(
            names(&api.delete("?labelSelector=k=x", json!(null)).await.is(200)),
            ["a", "c"]
        );
        assert_eq!(api.names("").await, ["b"]);
    }
}

async fn unbound_or_finished_pod_goes_at_once(c: &Scope) {
    let api = c.pods();
    api.add("unbound", json!({})).await;
    api.add("done", json!({"spec": {"nodeName": "n"}})).await;
    let done = api
        .merge("/done/status", json!({"status": {"phase": "Succeeded"}}))
        .await
        .is(200);
    let mut watch = api.watch_after(&done).await;
    for name in ["unbound", "done"] {
        let reply = api.delete(&format!("/{name}"), json!(null)).await.is(200);
        assert_eq!(reply["metadata"]["deletionGracePeriodSeconds"], 0);
        watch.expect(&format!("MODIFIED {name}")).await;
        assert_eq!(
            version(&watch.expect(&format!("DELETED {name}")).await),
            version(&reply)
        );
    }
}

async fn bound_pod_has_a_grace_period(c: &Scope) {
    let api = c.pods();
    let time = |pod: &Value, key: &str| {
        pod["metadata"][key]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_second()
    };
    api.add("a", json!({"spec": {"nodeName": "n"}})).await;
    let marked = api.delete("/a", json!(null)).await.is(200);
    assert!(time(&marked, "deletionTimestamp") >= time(&marked, "creationTimestamp") + 30);
    assert_eq!(
        api.delete("/a", json!({"gracePeriodSeconds": 99}))
            .await
            .is(200),
        marked
    );
    assert_eq!(
        api.delete("/a?gracePeriodSeconds=20", json!(null))
            .await
            .is(200)["metadata"]["deletionGracePeriodSeconds"],
        20
    );
    api.merge("/a/status", json!({"status": {"phase": "Failed"}}))
        .await
        .is(200);
    assert_eq!(api.names("").await, ["a"]);
    api.delete("/a", json!({"gracePeriodSeconds": 0}))
        .await
        .is(200);
    api.get("/a").await.fails(404, "NotFound");
}

async fn dependents_go_with_their_last_owner(c: &Scope) {
    let api = c.config_maps();
    let (one, two) = (
        api.add("one", json!({})).await,
        api.add("two", json!({})).await,
    );
    let child = api.add("child", owned_by(&[&one, &two])).await;
    api.add("grandchild", owned_by(&[&child])).await;
    api.delete("/one", json!(null)).await.is(200);
    let left = owned_by(&[&two])["metadata"]["ownerReferences"].take();
    eventually("one owner is left", async || {
        api.get("/child").await.is(200)["metadata"]["ownerReferences"] == left
    })
    .await;
    api.delete("/two", json!(null)).await.is(200);
    eventually("all are gone", async || api.names("").await.is_empty()).await;
}

async fn owners_are_matched_by_uid(c: &Scope) {
    let api = c.config_maps();
    let first = api.add("owner", json!({})).await;
    api.delete("/owner", json!(null)).await.is(200);
    api.add("owner", json!({})).await;
    api.add("child", owned_by(&[&first])).await;
    eventually("the child is gone", async || {
        api.names("").await == ["owner"]
    })
    .await;
}

async fn foreground_deletion_waits_and_orphans_stay(c: &Scope) {
    let api = c.config_maps();
    let (waiting, leaving) = (
        api.add("waiting", json!({})).await,
        api.add("leaving", json!({})).await,
    );
    api.add("blocker", with(&held(), owned_by(&[&waiting])))
        .await;
    api.add("orphan", owned_by(&[&leaving])).await;
    api.delete("/waiting", json!({"propagationPolicy": "Foreground"}))
        .await
        .is(200);
    api.delete("/leaving", json!({"propagationPolicy": "Orphan"}))
        .await
        .is(200);
    let marked =
        async || api.get("/blocker").await.is(200)["metadata"]["deletionTimestamp"].is_string();
    eventually("the blocker is being deleted", marked).await;
    assert_eq!(
        api.get("/waiting").await.is(200)["metadata"]["finalizers"],
        json!(["foregroundDeletion"])
    );
    api.merge("/blocker", released()).await.is(200);
    eventually("only the orphan is left", async || {
        api.names("").await == ["orphan"]
    })
    .await;
    assert!(api.get("/orphan").await.is(200)["metadata"]["ownerReferences"].is_null());
}

async fn namespace_is_emptied_and_then_removed(c: &Scope) {
    let (api, namespaces, own) = (
        c.config_maps(),
        c.of("v1", "Namespace"),
        format!("/{}", c.namespace),
    );
    api.add("held", held()).await;
    api.add("plain", json!({})).await;
    assert_eq!(
        namespaces.delete(&own, json!(null)).await.is(200)["status"]["phase"],
        "Terminating"
    );
    eventually("the plain one is gone", async || {
        api.names("").await == ["held"]
    })
    .await;
    let refused = api.try_add("late", json!({})).await.fails(403, "Forbidden");
    assert_eq!(
        causes(&refused),
        ["metadata.namespace NamespaceTerminating"]
    );
    api.merge("/held", released()).await.is(200);
    eventually("the namespace is gone", async || {
        namespaces.get(&own).await.code == 404
    })
    .await;
    eventually("creates find no namespace", async || {
        api.try_add("late", json!({})).await.code == 404
    })
    .await;
    namespaces
        .delete("/default", json!(null))
        .await
        .fails(403, "Forbidden");
}
