//! Server-side apply and field ownership.

use serde_json::{Value, json};

use crate::rest::*;

cases! {
    ownership_is_recorded,
    applying_again_changes_nothing,
    what_is_left_out_is_removed_unless_shared,
    conflicts_name_the_field_until_forced,
    lists_merge_as_their_schema_says,
    containers_merge_by_name,
    status_has_its_own_manager,
    nulls_and_empty_lists,
    only_a_uid_keeps_a_deleted_object_from_returning,
    bad_configurations_are_refused,
    ownership_can_be_cleared,
    an_object_without_managers_is_untracked_until_it_is_applied,
    a_stored_item_without_its_key_stops_applies,
    applying_without_the_last_finalizer_deletes,
    emptied_object_becomes_null_and_emptied_list_goes,
    owner_references_merge_by_uid,
    a_patch_may_not_clear_a_resource_version_that_updates_need,
    json_is_read_as_yaml,
    every_repeated_key_is_named,
    an_emptied_object_of_a_custom_resource_is_refused,
    a_field_that_the_server_copies_outlives_its_source,
}

const ONE: &str = "?fieldManager=one";
const TWO: &str = "?fieldManager=two";

fn owned(object: &Value) -> Value {
    let entries = object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let id = |entry: &Value| {
        let parts = ["manager", "operation", "subresource"]
            .map(|key| entry[key].as_str().unwrap_or_default());
        parts.join(" ").trim().to_owned()
    };
    entries
        .map(|entry| (id(entry), entry["fieldsV1"].clone()))
        .collect()
}

async fn ownership_is_recorded(c: &Scope) {
    let config = json!({"metadata": {"finalizers": [HOLD]}, "spec": {"size": 1, "parts": [{"name": "gear"}]}});
    c.widgets().apply(ONE, config).await.is(201);
    let patched = c
        .widgets()
        .merge("/a", json!({"spec": {"size": 2, "tags": {"k": "v"}}}))
        .await
        .is(200);
    let expected = json!({
        "one Apply": {
            "f:metadata": {"f:finalizers": {format!("v:{HOLD:?}"): {}}},
            "f:spec": {"f:parts": {r#"k:{"name":"gear"}"#: {".": {}, "f:name": {}}}},
        },
        "kit Update": {"f:spec": {"f:size": {}, "f:tags": {".": {}, "f:k": {}}}},
    });
    assert_eq!(owned(&patched), expected);
}

async fn applying_again_changes_nothing(c: &Scope) {
    let service =
        json!({"spec": {"clusterIP": "None", "ports": [{"port": 80}], "selector": {"app": "web"}}});
    let mut pod = c.pods().object("a", json!({}));
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": "1"}});
    for (api, config) in [
        (c.widgets(), json!({"spec": {"size": 1}})),
        (c.deployments(), c.deployments().object("a", json!({}))),
        (c.of("v1", "Service"), service),
        (c.pods(), pod),
    ] {
        let made = api.apply(ONE, config.clone()).await.is(201);
        assert_eq!(api.apply(ONE, config.clone()).await.is(200), made);
        assert!(version(&api.apply(TWO, config).await.is(200)) > version(&made));
    }
}

async fn what_is_left_out_is_removed_unless_shared(c: &Scope) {
    let api = c.widgets();
    let all = json!({"spec": {"size": 1, "color": "blue", "note": "n", "tags": {"own": "1", "shared": "1"}}});
    api.apply(ONE, with(&all, labelled("v"))).await.is(201);
    api.apply(TWO, json!({"spec": {"tags": {"shared": "1"}}}))
        .await
        .is(200);
    let rest = api.apply(ONE, json!({"spec": {"size": 1}})).await.is(200);
    assert_eq!(
        rest["spec"],
        json!({"size": 1, "color": "red", "tags": {"shared": "1"}})
    );
    assert!(rest["metadata"]["labels"].is_null());
    assert_eq!(
        api.apply(TWO, json!({})).await.is(200)["spec"],
        json!({"size": 1, "color": "red"})
    );
}

async fn conflicts_name_the_field_until_forced(c: &Scope) {
    let (api, data) = (c.config_maps(), |value| json!({"data": {"k": value}}));
    api.apply(ONE, data("1")).await.is(201);
    let refused = api.apply(TWO, data("2")).await.fails(409, "Conflict");
    assert_eq!(
        refused["message"],
        "Apply failed with 1 conflict: conflict with \"one\": .data.k"
    );
    assert_eq!(causes(&refused), [".data.k FieldManagerConflict"]);
    let forced = api
        .apply("?fieldManager=two&force=true", data("2"))
        .await
        .is(200);
    assert_eq!(
        owned(&forced),
        json!({"two Apply": {"f:data": {"f:k": {}}}})
    );
    api.merge(&format!("/a{TWO}"), data("3")).await.is(200);
    api.apply(TWO, data("2")).await.fails(409, "Conflict");
}

async fn lists_merge_as_their_schema_says(c: &Scope) {
    let (api, gear, belt) = (
        c.widgets(),
        json!({"name": "gear", "count": 1}),
        json!({"name": "belt"}),
    );
    api.apply(
        ONE,
        json!({"metadata": {"finalizers": ["x.io/1"]}, "spec": {"size": 1, "args": ["x"], "parts": [gear]}}),
    )
    .await
    .is(201);
    let both = api
        .apply(
            TWO,
            json!({"metadata": {"finalizers": ["x.io/2"]}, "spec": {"parts": [belt]}}),
        )
        .await
        .is(200);
    assert_eq!(both["spec"]["parts"], json!([gear, belt]));
    assert_eq!(both["metadata"]["finalizers"], json!(["x.io/1", "x.io/2"]));
    let clash = api
        .apply(
            TWO,
            json!({"spec": {"args": ["y"], "parts": [{"name": "gear", "count": 2}]}}),
        )
        .await;
    let expected = [
        ".spec.args FieldManagerConflict",
        ".spec.parts[name=\"gear\"].count FieldManagerConflict",
    ];
    assert_eq!(causes(&clash.fails(409, "Conflict")), expected);
    let rest = api.apply(ONE, json!({"spec": {"size": 1}})).await.is(200);
    assert_eq!(
        (&rest["spec"]["parts"], &rest["metadata"]["finalizers"]),
        (&json!([belt]), &json!(["x.io/2"]))
    );
}

async fn containers_merge_by_name(c: &Scope) {
    let api = c.deployments();
    api.apply(ONE, api.object("a", json!({}))).await.is(201);
    let container = json!({"name": "main", "env": [{"name": "K", "value": "v"}], "ports": [{"containerPort": 80}]});
    let merged = api
        .apply(
            TWO,
            json!({"spec": {"template": {"spec": {"containers": [container]}}}}),
        )
        .await
        .is(200);
    let main = &merged["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        (&main["image"], &main["env"]),
        (&json!("app:1"), &container["env"])
    );
    let claimed = &owned(&merged)["two Apply"]["f:spec"]["f:template"]["f:spec"]["f:containers"][r#"k:{"name":"main"}"#];
    assert_eq!(
        claimed["f:ports"],
        json!({r#"k:{"containerPort":80,"protocol":"TCP"}"#: {".": {}, "f:containerPort": {}}})
    );
    let rest = api.apply(TWO, json!({})).await.is(200);
    let main = &rest["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        (&main["image"], &main["env"], &main["ports"]),
        (&json!("app:1"), &json!(null), &json!(null))
    );
}

async fn status_has_its_own_manager(c: &Scope) {
    let (api, status) = (c.widgets(), "/status?fieldManager=one");
    let config = json!({"spec": {"size": 5}, "status": {"phase": "Up", "ready": 1}});
    api.apply(status, config.clone())
        .await
        .fails(404, "NotFound");
    assert!(
        api.apply(ONE, with(&config, json!({"spec": {"size": 1}})))
            .await
            .is(201)["status"]
            .is_null()
    );
    let applied = api.apply(status, config.clone()).await.is(200);
    assert_eq!(
        (&applied["spec"]["size"], &applied["status"]),
        (&json!(1), &config["status"])
    );
    assert_eq!(
        owned(&applied)["one Apply status"],
        json!({"f:status": {"f:phase": {}, "f:ready": {}}})
    );
    assert_eq!(
        api.apply(status, json!({"status": {"ready": 2}}))
            .await
            .is(200)["status"],
        json!({"ready": 2})
    );
}

async fn nulls_and_empty_lists(c: &Scope) {
    let api = c.widgets();
    let config = json!({"spec": {"size": 1, "note": null, "parts": [], "tags": {}}});
    let made = api.apply(ONE, config.clone()).await.is(201);
    assert_eq!(
        made["spec"],
        json!({"size": 1, "color": "red", "note": null, "parts": [], "tags": {}})
    );
    assert_eq!(api.apply(ONE, config).await.is(200), made);
    assert_eq!(
        api.apply(ONE, json!({"spec": {"size": null}}))
            .await
            .invalid()[0],
        "spec.size TypeInvalid"
    );
}

async fn only_a_uid_keeps_a_deleted_object_from_returning(c: &Scope) {
    for api in c.both() {
        let made = api.add("a", json!({})).await;
        api.delete("/a", json!(null)).await.is(200);
        let carrying =
            |key: &str| api.object("a", json!({"metadata": {key: made["metadata"][key]}}));
        api.apply(ONE, carrying("uid")).await.fails(409, "Conflict");
        assert_ne!(
            api.apply(ONE, carrying("resourceVersion")).await.is(201)["metadata"]["uid"],
            made["metadata"]["uid"]
        );
    }
}

async fn bad_configurations_are_refused(c: &Scope) {
    for api in [c.deployments(), c.widgets()] {
        assert_eq!(
            api.apply("", json!({})).await.invalid(),
            ["fieldManager Required"]
        );
        api.apply(ONE, json!({"spec": {"typo": 1}}))
            .await
            .fails(500, "");
        api.apply(ONE, json!({"spec": "text"})).await.fails(500, "");
        api.send(
            "PATCH",
            &format!("/a{ONE}"),
            APPLY,
            &json!({"metadata": {"name": "a"}}),
        )
        .await
        .fails(400, "BadRequest");
        let made = api.add("a", json!({})).await;
        api.apply(ONE, made).await.fails(400, "BadRequest");
    }
    c.widgets()
        .apply(
            ONE,
            json!({"spec": {"parts": [{"name": "x"}, {"name": "x"}]}}),
        )
        .await
        .fails(500, "");
    let yaml = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\ndata:\n  k: v\n";
    let applied = c
        .config_maps()
        .send_bytes("PATCH", &format!("/b{ONE}"), APPLY, yaml.into())
        .await;
    assert_eq!(applied.is(201)["data"]["k"], "v");
}

async fn ownership_can_be_cleared(c: &Scope) {
    let api = c.config_maps();
    api.add("a", json!({})).await;
    for nothing in [json!([]), json!([{}])] {
        api.apply(ONE, json!({"data": {"k": "1"}})).await.is(200);
        let kept = api
            .put("/a", &api.object("a", json!({"data": {"k": "1"}})))
            .await
            .is(200);
        assert!(owned(&kept)["one Apply"].is_object());
        assert_eq!(
            owned(
                &api.merge("/a", json!({"metadata": {"managedFields": nothing}}))
                    .await
                    .is(200)
            ),
            json!({})
        );
    }
}

async fn an_object_without_managers_is_untracked_until_it_is_applied(c: &Scope) {
    for (api, field) in [(c.config_maps(), "data"), (c.widgets(), "spec")] {
        let labels = |value| json!({"metadata": {"labels": {"k": value}}});
        api.add("a", json!({field: {}})).await;
        let clear = json!({"metadata": {"managedFields": [{}]}});
        api.merge("/a", clear).await.is(200);
        let updated = api.merge("/a", labels("1")).await.is(200);
        assert_eq!(owned(&updated), json!({}));

        let refused = api.apply(ONE, labels("2")).await.is(409);
        let message = refused["message"].as_str().unwrap();
        assert!(message.contains("\"before-first-apply\""), "{message}");
        let owners = owned(&api.apply(ONE, labels("1")).await.is(200));
        for owner in ["before-first-apply Update", "one Apply"] {
            assert_eq!(owners[owner]["f:metadata"]["f:labels"]["f:k"], json!({}));
        }
    }
}

async fn a_stored_item_without_its_key_stops_applies(c: &Scope) {
    let api = c.of("v1", "ServiceAccount");
    api.add("a", json!({"secrets": [{}]})).await;
    let refused = api.apply(ONE, json!({})).await.is(500);
    let message = refused["message"].as_str().unwrap();
    assert!(message.contains("an element that omits"), "{message}");

    let mended = json!({"secrets": [{"name": "b"}]});
    api.merge("/a", mended).await.is(200);
    api.apply(ONE, json!({})).await.is(200);
}

async fn applying_without_the_last_finalizer_deletes(c: &Scope) {
    let api = c.widgets();
    api.add("a", json!({})).await;
    api.apply(ONE, json!({"metadata": {"finalizers": [HOLD]}}))
        .await
        .is(200);
    let marked = api.delete("/a", json!(null)).await.is(200);
    assert_eq!(
        version(&api.apply(ONE, json!({})).await.is(200)),
        version(&marked)
    );
    api.get("/a").await.fails(404, "NotFound");
}

async fn emptied_object_becomes_null_and_emptied_list_goes(c: &Scope) {
    let (api, status) = (c.widgets(), "/status?fieldManager=one");
    api.apply(
        ONE,
        json!({"spec": {"size": 1, "tags": {"k": "v"}, "parts": [{"name": "gear"}]}}),
    )
    .await
    .is(201);
    assert_eq!(
        api.apply(ONE, json!({"spec": {"size": 1, "tags": {}}}))
            .await
            .invalid()[0],
        "spec.tags TypeInvalid"
    );
    let emptied = api
        .apply(ONE, json!({"spec": {"size": 1, "parts": []}}))
        .await
        .is(200);
    assert_eq!(emptied["spec"], json!({"size": 1, "color": "red"}));
    api.apply(status, json!({"status": {"phase": "Up"}}))
        .await
        .is(200);
    assert_eq!(
        api.apply(status, json!({"status": {}}))
            .await
            .is(200)
            .get("status"),
        Some(&Value::Null)
    );
}

async fn owner_references_merge_by_uid(c: &Scope) {
    let (api, mut references) = (c.config_maps(), Vec::new());
    for name in ["one", "two"] {
        let uid = api.add(name, json!({})).await["metadata"]["uid"].take();
        references.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "controller": true}));
    }
    let owned_by = |reference: &Value| json!({"metadata": {"ownerReferences": [reference]}});
    let made = api.apply(ONE, owned_by(&references[0])).await.is(201);
    let key = format!("k:{}", json!({"uid": references[0]["uid"]}));
    assert_eq!(
        owned(&made)["one Apply"],
        json!({"f:metadata": {"f:ownerReferences": {key: {}}}})
    );
    assert_eq!(
        api.apply(TWO, owned_by(&references[1])).await.invalid(),
        ["metadata.ownerReferences Invalid"]
    );
    assert_eq!(
        api.apply(ONE, owned_by(&references[1])).await.is(200)["metadata"]["ownerReferences"],
        json!([references[1]])
    );
}

async fn a_patch_may_not_clear_a_resource_version_that_updates_need(c: &Scope) {
    let cleared = json!({"metadata": {"resourceVersion": ""}});
    let leases = c.of("coordination.k8s.io/v1", "Lease");
    for api in [
        c.widgets(),
        leases,
        c.of("policy/v1", "PodDisruptionBudget"),
    ] {
        let config = api.object("a", cleared.clone());
        api.apply(ONE, config.clone()).await.is(201);
        let refusal = ["metadata.resourceVersion Invalid"];
        assert_eq!(api.apply(ONE, config).await.invalid(), refusal);
        assert_eq!(api.merge("/a", cleared.clone()).await.invalid(), refusal);
    }
    c.config_maps().apply(ONE, cleared.clone()).await.is(201);
    c.config_maps().apply(ONE, cleared).await.is(200);
}

async fn json_is_read_as_yaml(c: &Scope) {
    let api = c.widgets();
    let tagged = |key: &str, value: &str| json!({"spec": {"size": 1, "tags": {key: value}}});
    for (sent, stored) in [
        ("a\u{85}b \u{85} c\u{85}\u{85}d", "a b c\nd"),
        ("a \u{2028} b\u{2029}\u{85}c", "a\u{2028}b\u{2029}\nc"),
        ("\\\" \u{a0}\u{feff}", "\\\" \u{a0}\u{feff}"),
    ] {
        let reply = api.apply(ONE, tagged("k", sent)).await;
        assert_eq!(reply.is(reply.code)["spec"]["tags"]["k"], stored);
    }
    api.apply(ONE, tagged(&"é".repeat(1022), "")).await.is(200);
    for config in [
        tagged("k", "\u{7f}"),
        tagged("k", "\u{92}"),
        tagged("k", "\u{ffff}"),
        tagged("\u{2028}", ""),
        tagged(&"k".repeat(1023), ""),
    ] {
        api.apply(ONE, config).await.fails(400, "BadRequest");
    }
}

async fn every_repeated_key_is_named(c: &Scope) {
    let mut pod = c.pods().object("a", json!({}));
    let variables = ["A", "A", "B", "B"].map(|name| json!({"name": name}));
    pod["spec"]["containers"][0]["env"] = json!(variables);
    let refusal = c.pods().apply(ONE, pod).await.fails(500, "");
    let lines: Vec<_> = refusal["message"].as_str().unwrap().lines().collect();
    let line = |name| {
        format!(r#"  .spec.containers[name="main"].env: duplicate entries for key [name="{name}"]"#)
    };
    assert_eq!(lines[1..], [line("A"), line("B")]);
}

async fn an_emptied_object_of_a_custom_resource_is_refused(c: &Scope) {
    let tagged = |tags| json!({"spec": {"size": 1, "tags": tags}});
    c.widgets()
        .apply(ONE, tagged(json!({"k": "v"})))
        .await
        .is(201);
    let refusal = c.widgets().apply(ONE, tagged(json!({}))).await;
    assert_eq!(refusal.invalid(), ["spec.tags TypeInvalid"]);
}

async fn a_field_that_the_server_copies_outlives_its_source(c: &Scope) {
    let api = c.deployments();
    let with_account = json!({"spec": {"template": {"spec": {"serviceAccountName": "old"}}}});
    api.apply(ONE, api.object("a", with_account)).await.is(201);
    let stored = api.apply(ONE, api.object("a", json!({}))).await.is(200);
    let pod = &stored["spec"]["template"]["spec"];
    assert_eq!(
        [&pod["serviceAccountName"], &pod["serviceAccount"]],
        ["old"; 2]
    );
}
