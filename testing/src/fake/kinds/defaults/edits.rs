//! Ways to fill in a default that several groups have.

use serde_json::Value;

use crate::fake::base::Json;

/// For a field that Go writes even when it is unset.
pub(super) fn replace_zero(value: &mut Value, key: &str, default: impl Into<Value>) {
    if value[key].is_null() || value[key] == 0 || value[key] == "" {
        value.set(key, default);
    }
}

/// Gives the map `to` the entries of the map `from` that it lacks.
pub(super) fn inherit(value: &mut Value, from: &str, to: &str) {
    for (name, amount) in value[from].clone().members() {
        value.at(to).set_default(name, amount.clone());
    }
}

/// An object without labels gets those of its pods.
pub(super) fn inherit_labels(workload: &mut Value) {
    let labels = workload["spec"]["template"]["metadata"]["labels"].clone();
    if !labels.is_null() {
        workload.at("metadata").set_default("labels", labels);
    }
}
