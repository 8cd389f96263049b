//! What the schema of a CRD says beyond types: the default of a status, and CEL rules.

use serde_json::{Value, json};

use crate::rest::*;

cases! { default_of_the_status_survives_a_create }

#[cfg(feature = "cel")]
cases! {
    failure_names_the_field_and_the_message,
    old_items_of_a_map_list_pair_by_key,
    unchanged_value_passes_a_tightened_rule,
    rule_that_cannot_work_is_refused_with_its_crd,
    deep_rules_and_text_beyond_ascii_work,
}

fn crds(c: &Scope) -> Rest {
    c.of("apiextensions.k8s.io/v1", "CustomResourceDefinition")
}

fn definition(c: &Scope, properties: Value) -> Value {
    let group = format!("{}.example.com", c.namespace);
    let version = json!({
        "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
    });
    let names = json!({"kind": "Thing", "plural": "things"});
    let spec =
        json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    crds(c).object(&format!("things.{group}"), json!({"spec": spec}))
}

async fn define(c: &Scope, properties: Value) -> Rest {
    install(c, &definition(c, properties)).await
}

async fn install(c: &Scope, crd: &Value) -> Rest {
    crds(c).post("", crd).await.is(201);
    let things = c.of(&format!("{}.example.com/v1", c.namespace), "Thing");
    eventually("it is served", async || things.get("").await.code == 200).await;
    things
}

fn ruled(schema: Value, rule: Value) -> Value {
    with(&schema, json!({"x-kubernetes-validations": [rule]}))
}

async fn default_of_the_status_survives_a_create(c: &Scope) {
    let status = json!({"type": "object", "default": {"phase": "New"}, "properties": {"phase": {"type": "string"}}});
    let things = define(c, json!({"status": status})).await;
    things.add("a", json!({"status": {"phase": "Done"}})).await;
    assert_eq!(
        things.get("/a").await.is(200)["status"],
        json!({"phase": "New"})
    );
}

#[cfg(not(feature = "cel"))]
#[tokio::test(start_paused = true)]
async fn without_the_feature_a_crd_with_rules_gets_a_warning() {
    let c = &super::on_fake().await;
    let size = ruled(json!({"type": "integer"}), json!({"rule": "self > 0"}));
    let reply = crds(c)
        .post("", &definition(c, json!({"size": size})))
        .await;
    let warning = reply.headers["warning"].to_str().unwrap();
    assert!(
        warning.contains("are not checked") && warning.contains("`cel`"),
        "{warning}"
    );
}

#[cfg(feature = "cel")]
async fn failure_names_the_field_and_the_message(c: &Scope) {
    let bounds = json!({"min-size": {"type": "integer", "default": 2}, "max": {"type": "integer"}});
    let rule = json!({"rule": "self.min__dash__size <= self.max", "message": "too small", "fieldPath": ".max", "reason": "FieldValueForbidden"});
    let things = define(
        c,
        json!({"spec": ruled(json!({"type": "object", "properties": bounds}), rule)}),
    )
    .await;
    things.add("a", json!({"spec": {"max": 2}})).await;

    let refused = things.try_add("b", json!({"spec": {"max": 1}})).await;
    assert_eq!(refused.invalid(), ["spec.max Forbidden"]);
    assert!(refused.text.contains("too small"), "{refused:?}");
    let incomplete = things.try_add("b", json!({"spec": {}})).await;
    assert!(
        incomplete.text.contains("no such key: max evaluating rule"),
        "{incomplete:?}"
    );
}

#[cfg(feature = "cel")]
async fn old_items_of_a_map_list_pair_by_key(c: &Scope) {
    let fixed = |schema| ruled(schema, json!({"rule": "self == oldSelf"}));
    let item = json!({"name": {"type": "string", "maxLength": 9}, "size": fixed(json!({"type": "integer"}))});
    let parts = json!({
        "type": "array", "maxItems": 9, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": item},
    });
    let tags = fixed(
        json!({"type": "array", "maxItems": 9, "x-kubernetes-list-type": "set", "items": {"type": "integer"}}),
    );
    let things = define(c, json!({"parts": parts, "tags": tags})).await;
    let parts = |first: (&str, i32), second: (&str, i32)| json!([{"name": first.0, "size": first.1}, {"name": second.0, "size": second.1}]);
    things
        .add(
            "a",
            json!({"parts": parts(("a", 1), ("b", 2)), "tags": [1, 2]}),
        )
        .await;

    things
        .merge(
            "/a",
            json!({"parts": parts(("b", 2), ("a", 1)), "tags": [2, 1]}),
        )
        .await
        .is(200);
    let swapped = things
        .merge("/a", json!({"parts": parts(("a", 2), ("b", 1))}))
        .await;
    assert_eq!(
        swapped.invalid(),
        ["parts[0].size Invalid", "parts[1].size Invalid"]
    );
    assert_eq!(
        things.merge("/a", json!({"tags": [1, 3]})).await.invalid(),
        ["tags Invalid"]
    );
}

#[cfg(feature = "cel")]
async fn unchanged_value_passes_a_tightened_rule(c: &Scope) {
    let number = json!({"type": "integer"});
    let things = define(c, json!({"size": number, "other": number})).await;
    things.add("a", json!({"size": 9})).await;

    let size = ruled(number.clone(), json!({"rule": "self < 5"}));
    let tightened = definition(c, json!({"size": size, "other": number}));
    let name = format!("/{}", tightened["metadata"]["name"].as_str().unwrap());
    crds(c).merge(&name, tightened).await.is(200);
    eventually("the rule counts", async || {
        things.merge("/a?dryRun=All", json!({"size": 8})).await.code == 422
    })
    .await;
    things.merge("/a", json!({"other": 1})).await.is(200);
}

#[cfg(feature = "cel")]
async fn rule_that_cannot_work_is_refused_with_its_crd(c: &Scope) {
    let object = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let unknown_field = ruled(object.clone(), json!({"rule": "self.color > 0"}));
    let bad_syntax = ruled(object.clone(), json!({"rule": "self.size >"}));
    let unpaired = json!({"type": "array", "maxItems": 9, "items": ruled(object, json!({"rule": "self == oldSelf"}))});
    for spec in [unknown_field, bad_syntax, unpaired] {
        let causes = crds(c)
            .post("", &definition(c, json!({"spec": spec})))
            .await
            .invalid();
        assert!(
            causes[0].ends_with("x-kubernetes-validations[0].rule Invalid"),
            "{causes:?}"
        );
    }
}

#[cfg(feature = "cel")]
async fn deep_rules_and_text_beyond_ascii_work(c: &Scope) {
    let deep = format!(
        "{}{} > 0{}",
        "(".repeat(25),
        ["self"; 200].join("+"),
        ")".repeat(25)
    );
    let number = ruled(json!({"type": "integer"}), json!({"rule": deep}));
    let rule = json!({"rule": r"size(self) == 3 && self.size() == 3 && !self.matches('^\\w+$')"});
    let word = ruled(json!({"type": "string", "maxLength": 9}), rule);
    let mut crd = definition(c, json!({"number": number, "word": word}));
    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    *root = ruled(root.clone(), json!({"rule": "self.kind == 'Thing'"}));
    let things = install(c, &crd).await;

    things.add("a", json!({"number": 1, "word": "héé"})).await;
    let mut causes = things
        .try_add("b", json!({"number": 0, "word": "hee"}))
        .await
        .invalid();
    causes.sort();
    assert_eq!(causes, ["number Invalid", "word Invalid"]);
}
