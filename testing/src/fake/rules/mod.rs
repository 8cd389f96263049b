//! What differs from kind to kind: defaults, fields that the server fills in, and validation.

pub(crate) mod crd;
mod defaults;
mod metadata;
pub(crate) mod names;
pub(crate) mod pod;
pub(crate) mod quantity;
mod schema;
mod schema_validation;
mod validation;

use serde_json::Value;

pub(crate) use self::{
    defaults::{prepare, set_defaults},
    schema::{Schema, make_whole},
    validation::validate,
};
use super::{json::Json, server::Kind};

/// Whether a PUT of a missing object creates it.
pub(crate) fn update_creates(kind: &Kind) -> bool {
    matches!(kind.builtin(), "Lease" | "Event" | "Service") || kind.group == "rbac.authorization.k8s.io"
}

/// Whether a PUT must say which version it replaces.
pub(crate) fn update_needs_version(kind: &Kind) -> bool {
    kind.is_custom() || matches!(kind.builtin(), "Lease" | "CustomResourceDefinition" | "PodDisruptionBudget")
}

/// Whether a DELETE that removes the object at once answers with it, and not with a Status.
pub(crate) fn delete_returns_object(kind: &Kind) -> bool {
    matches!(kind.builtin(), "Pod" | "Service" | "ServiceAccount" | "PersistentVolume" | "PersistentVolumeClaim")
}

pub(crate) fn raises_generation(kind: &Kind, old: &Value, new: &Value) -> bool {
    let counts = |key: &str| key != "metadata" && (key != "status" || !kind.has_status);
    let mut keys = old.members().chain(new.members()).map(|(key, _)| key);
    kind.has_generation
        && (keys.any(|key| counts(key) && old.get(key) != new.get(key))
            || (kind.builtin() == "Deployment" && old["metadata"]["annotations"] != new["metadata"]["annotations"]))
}

/// Adds a condition to a status, or replaces the one of its type.
pub(crate) fn set_condition(status: &mut Value, condition: Value) {
    let mut conditions = status["conditions"].items().to_vec();
    match conditions.iter_mut().find(|existing| existing["type"] == condition["type"]) {
        Some(existing) => *existing = condition,
        None => conditions.push(condition),
    }
    status.set("conditions", conditions);
}
