//! CustomResourceDefinitions themselves. The kinds that they define are in `custom`.

use serde_json::{Value, json};

use super::{
    go_json::{omit_empty, whole_numbers},
    strategy::Strategy,
};
use crate::fake::base::{Causes, Json, Reason, finalizers, names, set_condition};

pub(super) struct CustomResourceDefinition;

impl Strategy for CustomResourceDefinition {
    fn normalize(&self, value: &mut Value) {
        // In a schema, an empty list can be a default and must stay.
        omit_empty(value.at("metadata"));
        whole_numbers(value);
    }

    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        let names = spec.at("names");
        let kind = names["kind"].text().to_owned();
        names.set_default("singular", kind.to_lowercase());
        names.set_default("listKind", kind + "List");
        spec.set_default("conversion", json!({"strategy": "None"}));
        Ok(())
    }

    fn update_needs_resource_version(&self) -> bool {
        true
    }

    fn prepare_for_storage(&self, _old: Option<&Value>, value: &mut Value, _serial: u64) {
        establish(value);
    }

    fn immutable_fields(&self) -> &'static [&'static str] {
        &[
            "spec.group",
            "spec.scope",
            "spec.names.plural",
            "spec.names.kind",
        ]
    }

    fn validate_spec(&self, _old: Option<&Value>, new: &Value, causes: &mut Causes) {
        validate_definition(new, causes);
    }

    fn begin_deletion(&self, metadata: &mut Value, _grace_seconds: i64) {
        // It waits for its objects, and gets neither a grace period nor a new generation.
        finalizers::add(metadata, finalizers::CRD_CLEANUP);
    }
}

/// A real server takes a moment to accept a CRD. Here it is served at once.
fn establish(crd: &mut Value) {
    let names = crd["spec"]["names"].clone();
    let since = crd["metadata"]["creationTimestamp"].clone();
    let mut stored = crd["status"]["storedVersions"].items().to_vec();
    let versions = crd["spec"]["versions"].items();
    if let Some(current) = versions.iter().find(|version| version["storage"] == true)
        && !stored.contains(&current["name"])
    {
        stored.push(current["name"].clone());
    }
    let status = crd.at("status");
    status.set("acceptedNames", names);
    status.set("storedVersions", stored);
    let holds = |name: &str, reason: &str| {
        json!({
            "type": name, "status": "True", "reason": reason, "lastTransitionTime": since,
        })
    };
    set_condition(status, holds("NamesAccepted", "NoConflicts"));
    set_condition(status, holds("Established", "InitialNamesAccepted"));
}

fn validate_definition(crd: &Value, causes: &mut Causes) {
    let spec = &crd["spec"];
    let name = &crd["metadata"]["name"];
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
    validate_versions(spec["versions"].items(), causes);
}

fn validate_versions(versions: &[Value], causes: &mut Causes) {
    let stored = versions.iter().filter(|version| version["storage"] == true);
    if stored.count() != 1 {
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
    if let Some(pattern) = schema["pattern"].as_str()
        && regex::Regex::new(pattern).is_err()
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
    for key in ["items", "additionalProperties"] {
        if schema[key].is_object() {
            check_structure(&schema[key], &format!("{path}.{key}"), causes);
        }
    }
}
