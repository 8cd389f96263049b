//! Lists, selectors, pages and the other views.

use serde_json::json;

use crate::rest::*;

cases! {
    list_layout_depends_on_the_kind,
    label_selectors,
    field_selectors,
    pages_share_one_snapshot,
    versions_select_a_snapshot,
    future_version_times_out,
    metadata_only,
    table_has_the_printer_columns,
}

async fn list_layout_depends_on_the_kind(c: &Scope) {
    for api in c.both() {
        assert_eq!(api.get("").await.is(200)["items"], json!([]));
        api.add("b", json!({})).await;
        api.add("a", json!({})).await;
        assert_eq!(api.names("").await, ["a", "b"]);
    }
    let (builtin, custom) = (c.config_maps().get("").await, c.widgets().get("").await);
    assert!(builtin.text.starts_with(
        r#"{"kind":"ConfigMapList","apiVersion":"v1","metadata":{"resourceVersion":""#
    ));
    assert!(
        custom
            .text
            .starts_with(r#"{"apiVersion":"kit.example.com/v1","items":[{"#)
    );
    assert!(
        custom
            .text
            .contains(r#"}],"kind":"WidgetList","metadata":{"continue":"","resourceVersion":""#)
    );
    assert_eq!(
        (
            &builtin.is(200)["items"][0]["kind"],
            &custom.is(200)["items"][0]["kind"]
        ),
        (&json!(null), &json!("Widget"))
    );
}

async fn label_selectors(c: &Scope) {
    let api = c.config_maps();
    api.add("a", labelled("1")).await;
    api.add("b", labelled("2")).await;
    api.add("c", json!({})).await;
    for (selector, expected) in [
        ("k=1", "a"),
        ("k==2", "b"),
        ("k!=1", "bc"),
        ("k", "ab"),
        ("!k", "c"),
        ("k+in+(1,+2)", "ab"),
        ("k+notin+(1),k", "b"),
        ("k%3E1", "b"),
    ] {
        assert_eq!(
            api.names(&format!("?labelSelector={selector}"))
                .await
                .concat(),
            expected,
            "{selector}"
        );
    }
    for selector in ["k+in+1", "k=a+b", "=v", "k=1,"] {
        api.get(&format!("?labelSelector={selector}"))
            .await
            .fails(400, "BadRequest");
    }
}

async fn field_selectors(c: &Scope) {
    c.pods().add("a", json!({"spec": {"nodeName": "n"}})).await;
    c.pods().add("b", json!({})).await;
    for (selector, expected) in [
        ("spec.nodeName=n", "a"),
        ("spec.nodeName=", "b"),
        ("status.phase!=Failed,metadata.name=b", "b"),
    ] {
        assert_eq!(
            c.pods()
                .names(&format!("?fieldSelector={selector}"))
                .await
                .concat(),
            expected,
            "{selector}"
        );
    }
    c.widgets()
        .add("a", json!({"spec": {"color": "blue"}}))
        .await;
    c.widgets().add("b", json!({})).await;
    assert_eq!(
        c.widgets().names("?fieldSelector=spec.color=red").await,
        ["b"]
    );
    c.widgets()
        .get("?fieldSelector=spec.size=1")
        .await
        .fails(400, "BadRequest");
}

async fn pages_share_one_snapshot(c: &Scope) {
    for api in c.both() {
        for name in ["a", "b", "c"] {
            api.add(name, labelled("old")).await;
        }
        let first = api.get("?limit=1").await.is(200);
        assert_eq!(
            (
                names(&first).concat(),
                &first["metadata"]["remainingItemCount"]
            ),
            ("a".into(), &json!(2))
        );
        assert!(
            api.get("?limit=1&labelSelector=k").await.is(200)["metadata"]["remainingItemCount"]
                .is_null()
        );
        api.delete("/b", json!(null)).await.is(200);
        api.merge("/c", labelled("new")).await.is(200);
        api.add("bb", json!({})).await;

        let next = format!(
            "?limit=5&continue={}",
            first["metadata"]["continue"].as_str().unwrap()
        );
        let rest = api.get(&next).await.is(200);
        assert_eq!(
            (names(&rest).concat(), version(&rest)),
            ("bc".into(), version(&first))
        );
        assert_eq!(rest["items"][1]["metadata"]["labels"]["k"], "old");
        assert_eq!(
            rest["metadata"]["continue"].as_str().unwrap_or_default(),
            ""
        );
        api.get(&format!("{next}&resourceVersion={}", version(&first)))
            .await
            .fails(400, "BadRequest");
        api.get("?limit=1&continue=junk")
            .await
            .fails(400, "BadRequest");
    }
}

async fn versions_select_a_snapshot(c: &Scope) {
    let api = c.config_maps();
    let at = version(&api.add("a", json!({})).await);
    api.add("b", json!({})).await;
    assert_eq!(
        api.names(&format!("?resourceVersion={at}&resourceVersionMatch=Exact"))
            .await,
        ["a"]
    );
    assert_eq!(
        api.names(&format!("?resourceVersion={at}&limit=5")).await,
        ["a"]
    );
    eventually("version 0 ignores the limit", async || {
        api.names("?resourceVersion=0&limit=1").await == ["a", "b"]
    })
    .await;
    api.get("?resourceVersion=soon")
        .await
        .fails(400, "BadRequest");
    assert_eq!(
        api.get("?resourceVersionMatch=Exact").await.invalid(),
        ["resourceVersionMatch Forbidden"]
    );
}

async fn future_version_times_out(c: &Scope) {
    let reply = c.config_maps().get("?resourceVersion=999999999").await;
    assert_eq!(
        causes(&reply.fails(504, "Timeout")),
        ["ResourceVersionTooLarge"]
    );
    assert_eq!(reply.headers["retry-after"], "1");
}

async fn metadata_only(c: &Scope) {
    let (one, many) = (
        c.widgets().viewed_as("PartialObjectMetadata"),
        c.widgets().viewed_as("PartialObjectMetadataList"),
    );
    assert!(many.get("").await.text.contains(r#""items":null"#));
    let made = c.widgets().add("a", json!({})).await;
    let partial = json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": made["metadata"]});
    assert_eq!(one.get("/a").await.is(200), partial);
    assert_eq!(many.get("").await.is(200)["items"], json!([partial]));
    one.get("").await.fails(406, "NotAcceptable");
    let mut watch = one.watch_after(&made).await;
    let patched = one.merge("/a", labelled("v")).await.is(200);
    assert_eq!(watch.expect("MODIFIED a").await, patched);
}

async fn table_has_the_printer_columns(c: &Scope) {
    c.widgets()
        .add(
            "a",
            json!({"spec": {"size": 3, "parts": [{"name": "belt"}, {"name": "gear", "count": 7}]}}),
        )
        .await;
    c.widgets().add("b", json!({})).await;
    let table = c.widgets().viewed_as("Table").get("").await.is(200);
    let columns: Vec<_> = table["columnDefinitions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|column| &column["name"])
        .collect();
    assert_eq!(columns, ["Name", "Size", "Gear"]);
    assert_eq!(
        (&table["rows"][0]["cells"], &table["rows"][1]["cells"]),
        (&json!(["a", 3, 7]), &json!(["b", 1, null]))
    );
    assert_eq!(table["rows"][0]["object"]["kind"], "PartialObjectMetadata");
}
