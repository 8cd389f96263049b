//! CustomResourceDefinitions: their own rules, and the kinds that they define.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Schema, names, set_condition};
use crate::fake::{
    failure::{Causes, Reason},
    json::Json,
    server::{Column, Form, Kind},
};

pub(super) fn set_defaults(spec: &mut Value) {
    let names = spec.at("names");
    let kind = names["kind"].text().to_owned();
    names.set_default("singular", kind.to_lowercase());
    names.set_default("listKind", kind + "List");
    spec.set_default("conversion", json!({"strategy": "None"}));
}

/// A real server takes a moment to accept a CRD. Here it is served at once.
pub(super) fn establish(crd: &mut Value) {
    let (names, since) = (
        crd["spec"]["names"].clone(),
        crd["metadata"]["creationTimestamp"].clone(),
    );
    let mut stored = crd["status"]["storedVersions"].items().to_vec();
    let current = crd["spec"]["versions"]
        .items()
        .iter()
        .find(|version| version["storage"] == true);
    stored.extend(
        current
            .map(|version| version["name"].clone())
            .filter(|name| !stored.contains(name)),
    );
    let status = crd.at("status");
    status.set("acceptedNames", names);
    status.set("storedVersions", stored);
    for (name, reason) in [
        ("NamesAccepted", "NoConflicts"),
        ("Established", "InitialNamesAccepted"),
    ] {
        set_condition(
            status,
            json!({"type": name, "status": "True", "reason": reason, "lastTransitionTime": since}),
        );
    }
}

pub(super) fn validate(crd: &Value, causes: &mut Causes) {
    let (spec, name) = (&crd["spec"], &crd["metadata"]["name"]);
    let group = spec["group"].text();
    if name.text() != format!("{}.{group}", spec["names"]["plural"].text()) {
        causes.invalid(
            "metadata.name",
            name,
            "must be spec.names.plural+\".\"+spec.group",
        );
    }
    if !group.contains('.') {
        causes.invalid(
            "spec.group",
            &spec["group"],
            "should be a domain with at least one dot",
        );
    }
    for key in ["plural", "singular", "kind"] {
        if !names::is_identifier(&spec["names"][key].text().to_ascii_lowercase()) {
            causes.invalid(
                &format!("spec.names.{key}"),
                &spec["names"][key],
                names::LABEL,
            );
        }
    }
    if !matches!(spec["scope"].text(), "Namespaced" | "Cluster") {
        causes.add(Reason::NotSupported, "spec.scope", &spec["scope"]);
    }
    if spec["conversion"]["strategy"] != "None" {
        causes.add(
            Reason::Forbidden,
            "spec.conversion.strategy",
            "the fake API server calls no webhooks",
        );
    }
    let versions = spec["versions"].items();
    if versions
        .iter()
        .filter(|version| version["storage"] == true)
        .count()
        != 1
    {
        causes.add(
            Reason::Invalid,
            "spec.versions",
            "must have exactly one version marked as storage version",
        );
    }
    for (index, version) in versions.iter().enumerate() {
        if !names::is_identifier(version["name"].text()) {
            causes.invalid(
                &format!("spec.versions[{index}].name"),
                &version["name"],
                names::LABEL,
            );
        }
        let path = format!("spec.versions[{index}].schema.openAPIV3Schema");
        match &version["schema"]["openAPIV3Schema"] {
            Value::Null => causes.required(&path),
            schema => check_structure(schema, &path, causes),
        }
    }
}

/// Every node must say its type, or pruning could not know what to keep.
fn check_structure(schema: &Value, path: &str, causes: &mut Causes) {
    let open = schema["x-kubernetes-int-or-string"] == true
        || schema["x-kubernetes-preserve-unknown-fields"] == true;
    if schema["type"].text().is_empty() && !open {
        causes.required(&format!("{path}.type"));
    }
    if schema["type"] == "array" && !schema["items"].is_object() {
        causes.required(&format!("{path}.items"));
    }
    if !schema["$ref"].is_null() {
        causes.add(
            Reason::Forbidden,
            &format!("{path}.$ref"),
            "$ref is not supported",
        );
    }
    if schema["uniqueItems"] == true {
        causes.add(
            Reason::Forbidden,
            &format!("{path}.uniqueItems"),
            "uniqueItems cannot be set to true",
        );
    }
    if schema["pattern"]
        .as_str()
        .is_some_and(|pattern| regex::Regex::new(pattern).is_err())
    {
        causes.invalid(
            &format!("{path}.pattern"),
            &schema["pattern"],
            "must be a valid regular expression",
        );
    }
    for (name, property) in schema["properties"].members() {
        check_structure(property, &format!("{path}.properties[{name}]"), causes);
    }
    for key in ["items", "additionalProperties"]
        .into_iter()
        .filter(|key| schema[key].is_object())
    {
        check_structure(&schema[key], &format!("{path}.{key}"), causes);
    }
}

/// One kind for each served version.
pub(crate) fn kinds(crd: &Value) -> impl Iterator<Item = Arc<Kind>> {
    let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
    let strings = |list: &Value| {
        list.items()
            .iter()
            .map(|item| item.text().to_owned())
            .collect()
    };
    spec["versions"]
        .items()
        .iter()
        .filter(|version| version["served"] == true)
        .map(move |version| {
            let selectable = version["selectableFields"].items().iter();
            let selectable =
                selectable.map(|field| field["jsonPath"].text().trim_start_matches('.'));
            let columns = version["additionalPrinterColumns"].items();
            let column = |column: &Value| Column {
                priority: column["priority"].as_i64().unwrap_or(0),
                ..Column::new(
                    column["name"].text(),
                    column["type"].text(),
                    column["jsonPath"].text(),
                )
            };
            Arc::new(Kind {
                group: spec["group"].text().into(),
                version: version["name"].text().into(),
                api_version: format!("{}/{}", spec["group"].text(), version["name"].text()),
                kind: names["kind"].text().into(),
                plural: names["plural"].text().into(),
                singular: names["singular"].text().into(),
                short_names: strings(&names["shortNames"]),
                categories: strings(&names["categories"]),
                namespaced: spec["scope"] == "Namespaced",
                has_status: version["subresources"]["status"].is_object(),
                has_generation: true,
                deprecation: deprecation(spec, version),
                collection: crd["metadata"]["name"].text().into(),
                renames: &[],
                selectable: selectable.map(|path| (path.into(), path.into())).collect(),
                columns: if columns.is_empty() {
                    vec![Column::age()]
                } else {
                    columns.iter().map(column).collect()
                },
                form: Form::Custom(Box::new(Schema::compile(
                    &version["schema"]["openAPIV3Schema"],
                ))),
            })
        })
}

fn deprecation(spec: &Value, version: &Value) -> Option<String> {
    if version["deprecated"] != true {
        return None;
    }
    if let Some(warning) = version["deprecationWarning"].as_str() {
        return Some(warning.to_owned());
    }
    let api_version = format!("{}/{}", spec["group"].text(), version["name"].text());
    Some(format!(
        "{api_version} {} is deprecated",
        spec["names"]["kind"].text()
    ))
}
