//! One digest for all the spellings of an apply that a server stores alike.

use std::num::NonZeroU64;

use kube::core::ApiResource;
use serde_json::{Value, json};

use crate::object::digest;

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Leaves out what says which object is meant, because no manager has those fields.
pub(crate) fn of_body(resource: &ApiResource, mut body: Value) -> Option<NonZeroU64> {
    let metadata = body.get_mut("metadata")?.as_object_mut()?;
    for field in ["name", "namespace", "uid", "resourceVersion"] {
        metadata.remove(field);
    }
    let has_metadata = !metadata.is_empty();
    let members = body.as_object_mut()?;
    members.remove("apiVersion");
    members.remove("kind");
    if !has_metadata {
        members.remove("metadata");
    }
    of_fields(resource, body)
}

pub(super) fn of_fields(resource: &ApiResource, mut fields: Value) -> Option<NonZeroU64> {
    if let Some(kind) = trimtab_protobuf::Kind::find(&resource.api_version, &resource.kind) {
        kind.canonicalize(&mut fields, &remove_defaults);
    }
    NonZeroU64::new(digest(fields))
}

/// The defaults that a server puts inside atomic values. They count as the applier's, so it makes no
/// difference whether it has spelled them out. A default that is missing here costs one request.
fn remove_defaults(field: &str, value: &mut Value) {
    match field {
        "fieldRef" => remove(value, "apiVersion", json!("v1")),
        "resourceFieldRef" => remove(value, "divisor", json!("0")),
        "roleRef" => remove(value, "apiGroup", json!(RBAC_GROUP)),
        "subjects" if value["kind"] == "ServiceAccount" => remove(value, "apiGroup", Value::Null),
        "subjects" => remove(value, "apiGroup", json!(RBAC_GROUP)),
        // Of a NetworkPolicy.
        "ingress" | "egress" => {
            let ports = value.get_mut("ports").and_then(Value::as_array_mut);
            for port in ports.into_iter().flatten() {
                remove(port, "protocol", json!("TCP"));
            }
        }
        "volumeClaimTemplates" => {
            remove(value, "apiVersion", json!("v1"));
            remove(value, "kind", json!("PersistentVolumeClaim"));
            remove(value, "status", json!({"phase": "Pending"}));
            if let Some(spec) = value.get_mut("spec") {
                remove(spec, "volumeMode", json!("Filesystem"));
            }
            if let Some(metadata) = value.get_mut("metadata") {
                remove(metadata, "creationTimestamp", Value::Null);
            }
        }
        _ => {}
    }
}

fn remove(object: &mut Value, member: &str, default: Value) {
    let is_default = object[member].is_null() || object[member] == "" || object[member] == default;
    if is_default && let Some(members) = object.as_object_mut() {
        members.remove(member);
    }
}
