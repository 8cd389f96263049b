//! The rules that hold for every kind, each completed by the kind's strategy.

use serde_json::{Value, json};

use super::{Kind, metadata};
use crate::fake::base::{Causes, Failure, Json, lookup};

impl Kind {
    /// Go reads a `MicroTime` only with exactly six decimals, whereas the Rust types take any
    /// number.
    pub(crate) fn check_time_formats(&self, submitted: &Value) -> Result<(), String> {
        for path in self.strategy.micro_time_fields() {
            if let Some(time) = lookup(submitted, path).as_str()
                && decimals(time) != 6
            {
                return Err(format!(
                    "{path}: a time here must have microseconds, as in 2025-01-01T00:00:00.000000Z"
                ));
            }
        }
        Ok(())
    }

    /// Fills in what the server decides. `serial` is a number that no earlier write had.
    pub(crate) fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value, serial: u64) {
        // The status of a built-in kind is a Go struct, which is written even if it is empty.
        if self.has_status && !self.is_custom() {
            value.set_default("status", json!({}));
        }
        self.strategy.prepare_for_storage(old, value, serial);
        self.normalize_zero_values(value);
    }

    /// Gives a stored form the zero values that Go would, and no others. Without that, JSON and
    /// protobuf would show it differently.
    pub(crate) fn normalize_zero_values(&self, value: &mut Value) {
        let stored_as = match self.renames {
            [] => self.go_type(),
            _ => trimtab_protobuf::Kind::find("v1", &self.kind),
        };
        if let Some(go_type) = stored_as {
            go_type.normalize(value);
        }
    }

    pub(crate) fn raises_generation(&self, old: &Value, new: &Value) -> bool {
        if !self.has_generation {
            return false;
        }
        let counts = |key: &str| match key {
            "metadata" => false,
            // Without the subresource, the status is a field like any other.
            "status" => !self.has_status,
            _ => true,
        };
        let mut keys = old.members().chain(new.members()).map(|(key, _)| key);
        if keys.any(|key| counts(key) && old.get(key) != new.get(key)) {
            return true;
        }
        self.strategy.annotations_raise_generation()
            && old["metadata"]["annotations"] != new["metadata"]["annotations"]
    }

    /// Reports all that is wrong with the object called `name` in one 422.
    pub(crate) fn validate(
        &self,
        name: &str,
        old: Option<&Value>,
        new: &Value,
    ) -> Result<(), Failure> {
        let mut causes = Causes::default();
        let old_metadata = old.map(|old| &old["metadata"]);
        metadata::validate(self, old_metadata, &new["metadata"], &mut causes);
        if let Some(old) = old {
            for path in self.strategy.immutable_fields() {
                causes.immutable(path, lookup(old, path), lookup(new, path));
            }
        }
        self.strategy.validate(old, new, &mut causes);
        if old.is_none_or(|old| old["spec"] != new["spec"]) {
            self.strategy.validate_spec(old, new, &mut causes);
        }
        if causes.is_empty() {
            Ok(())
        } else {
            Err(causes.into_failure(&self.group, &self.kind, name))
        }
    }

    /// Whether finalizers or a grace period keep a deleted object in storage.
    pub(crate) fn is_held(&self, value: &Value) -> bool {
        let metadata = &value["metadata"];
        let grace_seconds = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
        !metadata["finalizers"].items().is_empty()
            || grace_seconds > 0
            || self.strategy.holds_deletion(value)
    }
}

/// The number of digits after the point.
fn decimals(time: &str) -> usize {
    let fraction = time.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).count()
}
