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
use super::{
    json::{Json, lookup},
    server::Kind,
};

/// Whether a PUT of a missing object creates it.
pub(crate) fn update_creates(kind: &Kind) -> bool {
    matches!(kind.builtin(), "Lease" | "Event" | "Service")
        || kind.group == "rbac.authorization.k8s.io"
}

/// Whether an update must say which `resourceVersion` it replaces. A patch need not, but may not
/// clear it.
pub(crate) fn update_needs_version(kind: &Kind) -> bool {
    kind.is_custom()
        || matches!(
            kind.builtin(),
            "Lease" | "CustomResourceDefinition" | "PodDisruptionBudget"
        )
}

/// Whether a DELETE that removes the object at once answers with it, and not with a Status.
pub(crate) fn delete_returns_object(kind: &Kind) -> bool {
    matches!(
        kind.builtin(),
        "Pod" | "Service" | "ServiceAccount" | "PersistentVolume" | "PersistentVolumeClaim"
    )
}

pub(crate) fn raises_generation(kind: &Kind, old: &Value, new: &Value) -> bool {
    let counts = |key: &str| key != "metadata" && (key != "status" || !kind.has_status);
    let mut keys = old.members().chain(new.members()).map(|(key, _)| key);
    kind.has_generation
        && (keys.any(|key| counts(key) && old.get(key) != new.get(key))
            || (kind.builtin() == "Deployment"
                && old["metadata"]["annotations"] != new["metadata"]["annotations"]))
}

/// Go reads a `MicroTime` only with exactly six decimals, whereas the Rust types take any number.
pub(crate) fn check_time_formats(kind: &Kind, submitted: &Value) -> Result<(), String> {
    let paths: &[&str] = match kind.builtin() {
        "Lease" => &["spec.acquireTime", "spec.renewTime"],
        "Event" => &["eventTime", "series.lastObservedTime"],
        _ => &[],
    };
    let decimals = |time: &str| {
        time.bytes()
            .skip_while(|byte| *byte != b'.')
            .skip(1)
            .take_while(u8::is_ascii_digit)
            .count()
    };
    match paths.iter().find(|path| {
        lookup(submitted, path)
            .as_str()
            .is_some_and(|time| decimals(time) != 6)
    }) {
        Some(path) => Err(format!(
            "{path}: a time here must have microseconds, as in 2025-01-01T00:00:00.000000Z"
        )),
        None => Ok(()),
    }
}

/// Adds a condition to a status, or replaces the one of its type.
pub(crate) fn set_condition(status: &mut Value, condition: Value) {
    let mut conditions = status["conditions"].items().to_vec();
    match conditions
        .iter_mut()
        .find(|existing| existing["type"] == condition["type"])
    {
        Some(existing) => *existing = condition,
        None => conditions.push(condition),
    }
    status.set("conditions", conditions);
}
