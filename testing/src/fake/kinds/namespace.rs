//! Namespaces, which a finalizer in their spec keeps until they are empty.

use serde_json::{Value, json};

use super::strategy::Strategy;
use crate::fake::base::{Json, finalizers};

pub(super) struct Namespace;

impl Strategy for Namespace {
    fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value) {
        // Its default label cannot have named it before the name was generated.
        let name = value["metadata"]["name"].clone();
        value
            .at("metadata")
            .at("labels")
            .set("kubernetes.io/metadata.name", name);
        value.at("status").set_default("phase", "Active");
        // The spec holds only the finalizer, which no write may change.
        let spec = match old {
            Some(old) => old["spec"].clone(),
            None => json!({"finalizers": [finalizers::NAMESPACE_CLEANUP]}),
        };
        value.set("spec", spec);
    }

    fn check_deletable(&self, name: &str) -> Result<(), &'static str> {
        match name {
            "default" | "kube-system" | "kube-public" => Err("this namespace may not be deleted"),
            _ => Ok(()),
        }
    }

    fn prepare_for_delete(&self, value: &mut Value) {
        value.at("status").set("phase", "Terminating");
    }

    fn begin_deletion(&self, _metadata: &mut Value, _grace_seconds: i64) {
        // A Namespace gets no `deletionGracePeriodSeconds`.
    }

    fn holds_deletion(&self, value: &Value) -> bool {
        !value["spec"]["finalizers"].items().is_empty()
    }

    fn allows_delete_collection(&self) -> bool {
        false
    }
}
