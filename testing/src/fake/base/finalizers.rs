//! The finalizers that the control plane itself acts on, and edits to a list of finalizers.

use serde_json::Value;

use super::Json;

pub(crate) const ORPHAN: &str = "orphan";
pub(crate) const FOREGROUND: &str = "foregroundDeletion";
pub(crate) const CRD_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";
pub(crate) const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub(crate) const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";
pub(crate) const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
/// Unlike the others, this one is in the `spec` of a Namespace.
pub(crate) const NAMESPACE_CLEANUP: &str = "kubernetes";

/// Appends `name` to `parent.finalizers`, unless it is there.
pub(crate) fn add(parent: &mut Value, name: &str) {
    let mut finalizers = parent["finalizers"].items().to_vec();
    if !finalizers.iter().any(|finalizer| finalizer == name) {
        finalizers.push(name.into());
    }
    parent.set("finalizers", finalizers);
}

/// Removes `name` from `parent.finalizers`, and the list too if it is then empty.
pub(crate) fn remove(parent: &mut Value, name: &str) {
    let mut finalizers = parent["finalizers"].items().to_vec();
    finalizers.retain(|finalizer| finalizer != name);
    if finalizers.is_empty() {
        parent.unset("finalizers");
    } else {
        parent.set("finalizers", finalizers);
    }
}
