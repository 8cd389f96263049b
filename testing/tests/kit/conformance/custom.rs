//! Custom resources and their definitions.

use serde_json::{Value, json};

use crate::rest::*;

cases! {
    schema_prunes_and_defaults,
    schema_validates,
    kind_is_discovered,
    bad_definitions_are_invalid,
    versions_share_their_objects,
    deleting_the_definition_deletes_its_objects_and_ends_watches,
    changing_the_schema_ends_watches_and_spares_old_values,
}

async fn schema_prunes_and_defaults(c: &Scope) {
    let spec = json!({"size": 2.0, "typo": 1, "parts": [{"name": "gear", "typo": 1}]});
    let mut object = c.widgets().object(
        "a",
        json!({"spec": spec, "extra": 1, "metadata": {"typo": 1}}),
    );
    (
        object["spec"]["args"],
        object["spec"]["color"],
        object["spec"]["note"],
    ) = (json!(null), json!(null), json!(null));
    let made = c.widgets().post("", &object).await.is(201);
    assert_eq!(
        made["spec"],
        json!({"size": 2, "color": "red", "note": null, "parts": [{"name": "gear"}]})
    );
    assert!(made["extra"].is_null() && made["metadata"]["typo"].is_null());
}

async fn schema_validates(c: &Scope) {
    for (spec, cause) in [
        (json!({"size": null}), "spec.size Required"),
        (json!({"size": 65}), "spec.size Invalid"),
        (json!({"size": "big"}), "spec.size TypeInvalid"),
        (json!({"color": "Red"}), "spec.color Invalid"),
        (json!({"color": "ultramarine"}), "spec.color TooLong"),
        (json!({"args": [1]}), "spec.args[0] TypeInvalid"),
        (json!({"tags": {"k": 1}}), "spec.tags.k TypeInvalid"),
        (
            json!({"parts": [{"name": "x"}, {"name": "x"}]}),
            "spec.parts[1] Duplicate",
        ),
    ] {
        assert_eq!(
            c.widgets()
                .try_add("a", json!({"spec": spec}))
                .await
                .invalid(),
            [cause]
        );
    }
    c.widgets().add("a", json!({})).await;
    assert_eq!(
        c.widgets()
            .merge("/a", json!({"spec": {"size": 0}}))
            .await
            .fails(422, "Invalid")["message"],
        "Widget.kit.example.com \"a\" is invalid: spec.size: Invalid value: 0: spec.size in body should be greater \
         than or equal to 1"
    );
    c.widgets()
        .merge("/a/status", json!({"status": {"ready": "yes"}}))
        .await
        .fails(422, "Invalid");
}

async fn kind_is_discovered(c: &Scope) {
    let group = kube::discovery::group(&c.client, "kit.example.com")
        .await
        .unwrap();
    let (resource, capabilities) = group.recommended_kind("Widget").unwrap();
    assert_eq!((&*resource.plural, &*resource.version), ("widgets", "v1"));
    assert_eq!(capabilities.scope, kube::discovery::Scope::Namespaced);
    assert_eq!(capabilities.subresources[0].0.plural, "status");

    let missing = c.of("absent.example.com/v1", "Thing").get("").await;
    assert_eq!(
        (missing.code, &*missing.text),
        (404, "404 page not found\n")
    );
    c.of("apps/v1", "Thing")
        .get("")
        .await
        .fails(404, "NotFound");
}

fn version_with(name: &str, size: Value) -> Value {
    let schema =
        json!({"type": "object", "properties": {"size": size, "note": {"type": "string"}}});
    json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
}

fn gadgets_in(group: &str, versions: Value) -> Value {
    let names = json!({"plural": "gadgets", "kind": "Gadget"});
    json!({"spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions}})
}

fn definitions(c: &Scope) -> Rest {
    c.of("apiextensions.k8s.io/v1", "CustomResourceDefinition")
}

/// Defines Gadget in a group of the case's own. Returns that group, and the collection in `v1`.
async fn define(c: &Scope, versions: &[&str]) -> (String, Rest) {
    let group = format!("{}.example.com", c.namespace);
    let versions = versions
        .iter()
        .map(|name| version_with(name, json!({"type": "integer"})))
        .collect();
    definitions(c)
        .add(&format!("gadgets.{group}"), gadgets_in(&group, versions))
        .await;
    let gadgets = c.of(&format!("{group}/v1"), "Gadget");
    eventually("the kind is served", async || {
        gadgets.get("").await.code == 200
    })
    .await;
    (group, gadgets)
}

async fn bad_definitions_are_invalid(c: &Scope) {
    let typed = gadgets_in(
        "bad.example.com",
        json!([version_with("v1", json!({"type": "integer"}))]),
    );
    assert_eq!(
        definitions(c)
            .try_add("other.bad.example.com", typed)
            .await
            .invalid(),
        ["metadata.name Invalid"]
    );
    let untyped = gadgets_in("bad.example.com", json!([version_with("v1", json!({}))]));
    let causes = definitions(c)
        .try_add("gadgets.bad.example.com", untyped)
        .await
        .invalid();
    assert!(
        causes[0].ends_with("openAPIV3Schema.properties[size].type Required"),
        "{causes:?}"
    );
}

async fn versions_share_their_objects(c: &Scope) {
    let (group, gadgets) = define(c, &["v1", "v2"]).await;
    let made = gadgets.add("a", json!({"size": 1})).await;
    let api_version = format!("{group}/v2");
    assert_eq!(
        c.of(&api_version, "Gadget").get("/a").await.is(200),
        with(&made, json!({"apiVersion": api_version}))
    );
}

async fn deleting_the_definition_deletes_its_objects_and_ends_watches(c: &Scope) {
    let (group, gadgets) = define(c, &["v1"]).await;
    let mut watch = gadgets
        .watch_after(
            &gadgets
                .add("a", json!({"metadata": {"finalizers": [HOLD]}}))
                .await,
        )
        .await;
    definitions(c)
        .delete(&format!("/gadgets.{group}"), json!(null))
        .await
        .is(200);
    watch.expect("MODIFIED a").await;
    let another = gadgets.object("b", json!({}));
    eventually("creates are refused", async || {
        gadgets.post("?dryRun=All", &another).await.code == 403
    })
    .await;
    gadgets
        .merge("/a", json!({"metadata": {"finalizers": null}}))
        .await
        .is(200);
    watch.expect("DELETED a").await;
    watch.expect_end().await;
    eventually("the kind is gone", async || {
        gadgets.get("").await.code == 404
    })
    .await;
}

async fn changing_the_schema_ends_watches_and_spares_old_values(c: &Scope) {
    let (group, gadgets) = define(c, &["v1"]).await;
    let made = gadgets.add("a", json!({"size": 9})).await;
    let mut watch = gadgets.watch_after(&made).await;
    let stricter = json!([version_with("v1", json!({"type": "integer", "maximum": 5}))]);
    definitions(c)
        .merge(&format!("/gadgets.{group}"), gadgets_in(&group, stricter))
        .await
        .is(200);
    watch.expect_end().await;
    // How soon the new cache is up is a matter of timing on a real server.
    let early = gadgets.get("").await;
    assert!(
        early.code == 200 || early.code == 429 && early.headers["retry-after"] == "1",
        "{early:?}"
    );
    eventually("the kind is served again", async || {
        gadgets.get("").await.code == 200
    })
    .await;
    assert_eq!(
        gadgets.watch_after(&made).await.expect("ERROR").await["code"],
        410
    );
    gadgets.merge("/a", json!({"note": "n"})).await.is(200);
    assert_eq!(
        gadgets.merge("/a", json!({"size": 8})).await.invalid(),
        ["size Invalid"]
    );
}
