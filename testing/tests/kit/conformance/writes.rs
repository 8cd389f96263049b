//! Create, update and the patches other than apply.

use serde_json::json;

use crate::rest::*;

cases! {
    create_sets_identity_and_refuses_a_second,
    generated_names_keep_58_characters,
    malformed_requests_are_refused,
    bad_metadata_is_invalid,
    stale_version_is_an_optimistic_lock_conflict,
    update_without_version_or_object_depends_on_the_kind,
    wrong_uid_conflicts_on_update_and_is_invalid_in_a_patch,
    status_patch_of_a_custom_resource_ignores_the_uid,
    write_that_changes_nothing_keeps_the_version,
    dry_run_stores_nothing,
    generation_follows_the_spec,
    status_and_spec_are_written_apart,
    unknown_fields_warn_or_fail,
    json_patch_is_atomic,
    strategic_patch_merges_lists_by_key,
    sizes_are_limited,
}

const OTHER_UID: &str = "11111111-1111-1111-1111-111111111111";

async fn create_sets_identity_and_refuses_a_second(c: &Scope) {
    for api in c.both() {
        let made = api.add("a", json!({"metadata": {"uid": OTHER_UID}})).await;
        assert_ne!(made["metadata"]["uid"], OTHER_UID);
        assert_eq!(made["metadata"]["namespace"], c.namespace);
        assert_eq!(
            made["metadata"]["creationTimestamp"]
                .as_str()
                .unwrap()
                .len(),
            "2025-01-01T00:00:00Z".len()
        );
        assert_eq!(
            made["metadata"]["managedFields"][0]["manager"],
            if made["kind"] == "Widget" {
                json!("kit")
            } else {
                json!(null)
            }
        );
        assert_eq!(api.get("/a").await.is(200), made);
        assert_eq!(
            api.try_add("a", json!({}))
                .await
                .fails(409, "AlreadyExists")["details"]["name"],
            "a"
        );
    }
    let missing = c.widgets().get("/b").await.fails(404, "NotFound");
    assert_eq!(
        missing["message"],
        "widgets.kit.example.com \"b\" not found"
    );
    assert_eq!(
        missing["details"],
        json!({"name": "b", "group": "kit.example.com", "kind": "widgets"})
    );
}

async fn generated_names_keep_58_characters(c: &Scope) {
    let made = c
        .config_maps()
        .add("", json!({"metadata": {"generateName": "n".repeat(80)}}))
        .await;
    let name = made["metadata"]["name"].as_str().unwrap();
    assert_eq!((name.len(), &name[..58]), (63, &*"n".repeat(58)));
}

async fn malformed_requests_are_refused(c: &Scope) {
    for api in c.both() {
        api.send_bytes("POST", "", JSON, b"{\"a".into())
            .await
            .fails(400, "BadRequest");
        api.send_bytes("POST", "", "text/csv", b"a,b".into())
            .await
            .fails(415, "UnsupportedMediaType");
        api.try_add("a", json!({"metadata": {"namespace": "default"}}))
            .await
            .fails(400, "BadRequest");
        api.try_add("a", json!({"metadata": {"labels": {"k": 1}}}))
            .await
            .fails(400, "BadRequest");
        api.try_add("a", json!({"metadata": {"resourceVersion": "5"}}))
            .await
            .fails(500, "");
        let made = api.add("a", json!({})).await;
        api.put("/b", &made).await.fails(400, "BadRequest");
        api.merge("/a", json!({"metadata": {"name": "b"}}))
            .await
            .fails(400, "BadRequest");
        api.merge("/a", json!({"metadata": {"labels": {"k": 1}}}))
            .await
            .fails(422, "Invalid");
        api.merge("/b", json!({})).await.fails(404, "NotFound");
    }
    c.widgets()
        .send("PATCH", "/a", STRATEGIC, &json!({}))
        .await
        .fails(415, "UnsupportedMediaType");
}

async fn bad_metadata_is_invalid(c: &Scope) {
    let api = c.config_maps();
    assert_eq!(
        api.try_add("", json!({})).await.invalid(),
        ["metadata.name Required"]
    );
    assert_eq!(
        api.try_add("Not_Valid", json!({})).await.invalid(),
        ["metadata.name Invalid"]
    );
    assert_eq!(
        api.try_add("a", labelled(&"v".repeat(64))).await.invalid(),
        ["metadata.labels Invalid"]
    );
    let bare = api
        .try_add("a", json!({"metadata": {"finalizers": ["bare"]}}))
        .await;
    assert_eq!(bare.fails(422, "Invalid")["details"]["kind"], "ConfigMap");
}

async fn stale_version_is_an_optimistic_lock_conflict(c: &Scope) {
    let api = c.widgets();
    let old = api.add("a", json!({})).await;
    api.put("/a", &with(&old, labelled("new"))).await.is(200);
    let stale = json!({"metadata": {"resourceVersion": version(&old).to_string()}});
    for reply in [
        api.put("/a", &old).await,
        api.put("/a/status", &old).await,
        api.merge("/a", stale.clone()).await,
        api.merge("/a/status", stale.clone()).await,
        api.apply("?fieldManager=one", stale.clone()).await,
        api.apply("/status?fieldManager=one", stale).await,
    ] {
        assert_eq!(
            reply.fails(409, "Conflict")["message"],
            "Operation cannot be fulfilled on widgets.kit.example.com \"a\": the object has been modified; please \
             apply your changes to the latest version and try again"
        );
    }
}

async fn update_without_version_or_object_depends_on_the_kind(c: &Scope) {
    let (maps, leases) = (c.config_maps(), c.of("coordination.k8s.io/v1", "Lease"));
    maps.put("/a", &maps.object("a", json!({})))
        .await
        .fails(404, "NotFound");
    leases
        .put("/a", &leases.object("a", json!({})))
        .await
        .is(201);
    maps.add("a", labelled("v")).await;
    assert!(
        maps.put("/a", &maps.object("a", json!({}))).await.is(200)["metadata"]["labels"].is_null()
    );
    c.widgets().add("a", json!({})).await;
    for api in [leases, c.widgets()] {
        assert_eq!(
            api.put("/a", &api.object("a", json!({}))).await.invalid(),
            ["metadata.resourceVersion Invalid"]
        );
    }
}

async fn wrong_uid_conflicts_on_update_and_is_invalid_in_a_patch(c: &Scope) {
    let other = json!({"metadata": {"uid": OTHER_UID}});
    for api in c.both() {
        let made = api.add("a", json!({})).await;
        api.put("/a", &with(&made, other.clone()))
            .await
            .fails(409, "Conflict");
        assert_eq!(
            api.merge("/a", other.clone()).await.invalid(),
            ["metadata.uid Invalid"]
        );
        assert_eq!(
            api.apply("?fieldManager=one", other.clone())
                .await
                .invalid(),
            ["metadata.uid Invalid"]
        );
        api.delete("/a", json!(null)).await.is(200);
        api.put("/a", &made).await.fails(404, "NotFound");
    }
    let leases = c.of("coordination.k8s.io/v1", "Lease");
    leases
        .put("/a", &leases.object("a", other))
        .await
        .fails(409, "Conflict");
}

async fn status_patch_of_a_custom_resource_ignores_the_uid(c: &Scope) {
    let patch = |phase| json!({"metadata": {"uid": OTHER_UID}, "status": {"phase": phase}});
    c.widgets().add("a", json!({})).await;
    assert_eq!(
        c.widgets().merge("/a/status", patch("One")).await.is(200)["status"]["phase"],
        "One"
    );
    let applied = c
        .widgets()
        .apply("/status?fieldManager=one&force=true", patch("Two"))
        .await;
    assert_eq!(applied.is(200)["status"]["phase"], "Two");
    c.pods().add("a", json!({})).await;
    assert_eq!(
        c.pods()
            .merge("/a/status", patch("Running"))
            .await
            .invalid(),
        ["metadata.uid Invalid"]
    );
}

async fn write_that_changes_nothing_keeps_the_version(c: &Scope) {
    for api in [c.config_maps(), c.widgets(), c.deployments()] {
        let made = api.add("a", labelled("v")).await;
        assert_eq!(api.put("/a", &made).await.is(200), made);
        assert_eq!(api.merge("/a", labelled("v")).await.is(200), made);
        assert_eq!(
            api.merge("/a", json!({"unknown": 1, "metadata": {"finalizers": []}}))
                .await
                .is(200),
            made
        );
        assert_eq!(
            api.merge("/a", json!({"status": {"replicas": 1, "phase": "Up"}}))
                .await
                .is(200),
            made
        );
    }
}

async fn dry_run_stores_nothing(c: &Scope) {
    for api in c.both() {
        let tried = api
            .post("?dryRun=All", &api.object("a", json!({})))
            .await
            .is(201);
        assert!(
            tried["metadata"]["uid"].is_string() && tried["metadata"]["resourceVersion"].is_null()
        );
        let made = api.add("a", json!({})).await;
        let tried = api.merge("/a?dryRun=All", labelled("v")).await.is(200);
        assert_eq!(
            (version(&tried), &tried["metadata"]["labels"]["k"]),
            (version(&made), &json!("v"))
        );
        api.delete("/a?dryRun=All", json!(null)).await.is(200);
        api.delete("/a", json!({"dryRun": ["All"]})).await.is(200);
        assert_eq!(api.get("/a").await.is(200), made);
        api.delete("/a?dryRun=All", json!({"gracePeriodSeconds": 0}))
            .await
            .is(200);
        api.get("/a").await.fails(404, "NotFound");
    }
}

async fn generation_follows_the_spec(c: &Scope) {
    let annotated = json!({"metadata": {"annotations": {"k": "v"}}});
    for (api, spec, expected) in [
        (
            c.widgets(),
            json!({"spec": {"size": 2}}),
            json!([1, 1, 1, 2]),
        ),
        (
            c.deployments(),
            json!({"spec": {"replicas": 2}}),
            json!([1, 1, 2, 3]),
        ),
        (
            c.pods(),
            json!({"spec": {"activeDeadlineSeconds": 9}}),
            json!([1, 1, 1, 2]),
        ),
        (
            c.config_maps(),
            json!({"data": {"k": "v"}}),
            json!([null, null, null, null]),
        ),
    ] {
        let mut seen = vec![api.add("a", json!({})).await["metadata"]["generation"].take()];
        for patch in [labelled("v"), annotated.clone(), spec] {
            seen.push(api.merge("/a", patch).await.is(200)["metadata"]["generation"].take());
        }
        assert_eq!(json!(seen), expected);
    }
}

async fn status_and_spec_are_written_apart(c: &Scope) {
    let made = c
        .widgets()
        .add("a", json!({"status": {"phase": "Early"}}))
        .await;
    assert!(made["status"].is_null());
    let edited = with(
        &with(&made, labelled("v")),
        json!({"spec": {"size": 2}, "status": {"phase": "Up"}}),
    );
    let stored = c.widgets().put("/a/status", &edited).await.is(200);
    assert_eq!(
        (&stored["spec"], &stored["status"]),
        (&made["spec"], &edited["status"])
    );
    assert_eq!(
        (
            &stored["metadata"]["labels"],
            &stored["metadata"]["generation"]
        ),
        (&json!(null), &json!(1))
    );
    c.config_maps().add("a", json!({})).await;
    c.config_maps()
        .get("/a/status")
        .await
        .fails(404, "NotFound");
}

async fn unknown_fields_warn_or_fail(c: &Scope) {
    for api in [c.deployments(), c.widgets()] {
        let object = api.object("a", json!({"spec": {"typo": 1}}));
        api.post("?fieldValidation=Strict", &object)
            .await
            .fails(400, "BadRequest");
        let reply = api.post("", &object).await;
        assert!(reply.is(201)["spec"]["typo"].is_null());
        assert_eq!(
            reply.headers["warning"],
            r#"299 - "unknown field \"spec.typo\"""#
        );
    }
}

async fn json_patch_is_atomic(c: &Scope) {
    for api in c.both() {
        let made = api.add("a", labelled("v")).await;
        let add = json!({"op": "add", "path": "/metadata/finalizers", "value": [HOLD]});
        let failing = json!([add, {"op": "test", "path": "/metadata/labels/k", "value": "w"}]);
        assert!(
            api.send("PATCH", "/a", JSON_PATCH, &failing)
                .await
                .invalid()
                .is_empty()
        );
        assert_eq!(api.get("/a").await.is(200), made);
        let passing = json!([
            {"op": "test", "path": "/metadata/finalizers", "value": null},
            {"op": "replace", "path": "/metadata/labels/new", "value": "w"},
            add,
        ]);
        let patched = api.send("PATCH", "/a", JSON_PATCH, &passing).await.is(200);
        assert_eq!(patched["metadata"]["finalizers"], json!([HOLD]));
        assert_eq!(patched["metadata"]["labels"], json!({"k": "v", "new": "w"}));
    }
}

async fn strategic_patch_merges_lists_by_key(c: &Scope) {
    let api = c.deployments();
    api.add("a", json!({})).await;
    let patch = async |spec| {
        let body = json!({"spec": {"template": {"spec": spec}}});
        let patched = api.send("PATCH", "/a", STRATEGIC, &body).await.is(200);
        let containers = patched["spec"]["template"]["spec"]["containers"]
            .as_array()
            .unwrap();
        containers
            .iter()
            .map(|container| container["image"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        patch(json!({"containers": [{"name": "side", "image": "side:1"}]})).await,
        ["side:1", "app:1"]
    );
    assert_eq!(
        patch(json!({"containers": [{"name": "main", "image": "app:2"}]})).await,
        ["side:1", "app:2"]
    );
    let order = json!({"$setElementOrder/containers": [{"name": "main"}, {"name": "side"}]});
    assert_eq!(patch(order).await, ["app:2", "side:1"]);
    assert_eq!(
        patch(json!({"containers": [{"name": "main", "$patch": "delete"}]})).await,
        ["side:1"]
    );

    let recreate = json!({"spec": {"strategy": {"$retainKeys": ["type"], "type": "Recreate"}}});
    assert_eq!(
        api.send("PATCH", "/a", STRATEGIC, &recreate).await.is(200)["spec"]["strategy"],
        json!({"type": "Recreate"})
    );
    api.send(
        "PATCH",
        "/a",
        STRATEGIC,
        &json!({"metadata": {"finalizers": [HOLD, "x.io/y"]}}),
    )
    .await
    .is(200);
    let removal = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [HOLD]}});
    assert_eq!(
        api.send("PATCH", "/a", STRATEGIC, &removal).await.is(200)["metadata"]["finalizers"],
        json!(["x.io/y"])
    );
}

async fn sizes_are_limited(c: &Scope) {
    let (maps, widgets) = (c.config_maps(), c.widgets());
    let full = maps
        .try_add("a", json!({"data": {"k": "<".repeat(1 << 20)}}))
        .await;
    assert!(full.code == 201 && full.text.len() > 6 << 20);
    maps.try_add("b", json!({"data": {"k": "x".repeat((1 << 20) + 1)}}))
        .await
        .fails(422, "Invalid");
    let annotated = json!({"metadata": {"annotations": {"k": "x".repeat(256 << 10)}}});
    assert_eq!(
        maps.try_add("b", annotated).await.invalid(),
        ["metadata.annotations TooLong"]
    );
    let noted = |kib: usize| json!({"spec": {"note": "x".repeat(kib << 10)}});
    widgets.add("a", noted(1534)).await;
    widgets.try_add("b", noted(1536)).await.fails(500, "");
    widgets
        .try_add("b", noted(3072))
        .await
        .fails(413, "RequestEntityTooLarge");
}
