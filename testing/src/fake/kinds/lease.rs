//! Leases, on which leader election runs.

use serde_json::{Value, json};

use super::strategy::Strategy;
use crate::fake::base::{Causes, Json};

pub(super) struct Lease;

impl Strategy for Lease {
    fn micro_time_fields(&self) -> &'static [&'static str] {
        &["spec.acquireTime", "spec.renewTime"]
    }

    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        value.set_default("spec", json!({}));
        Ok(())
    }

    fn update_creates(&self) -> bool {
        true
    }

    fn update_needs_resource_version(&self) -> bool {
        true
    }

    fn validate_spec(&self, _old: Option<&Value>, new: &Value, causes: &mut Causes) {
        let duration = &new["spec"]["leaseDurationSeconds"];
        if duration.as_i64().is_some_and(|seconds| seconds <= 0) {
            causes.invalid(
                "spec.leaseDurationSeconds",
                duration,
                "must be greater than 0",
            );
        }
    }
}
