//! The rules that hold for every kind, each completed by the kind's strategy.

use serde_json::Value;

use super::{Form, Kind, metadata};
use crate::fake::base::{Causes, Check, Failure, Json, lookup};

impl Kind {
    /// Fills in what the server decides.
    pub(crate) fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value) {
        self.strategy.prepare_for_storage(old, value);
        self.normalize(value);
    }

    pub(crate) fn raises_generation(&self, old: &Value, new: &Value) -> bool {
        let annotations_count = self.strategy.annotations_raise_generation()
            && old["metadata"]["annotations"] != new["metadata"]["annotations"];
        self.has_generation && (annotations_count || self.changes_spec(old, new))
    }

    /// Whether anything but the metadata and the status differs.
    fn changes_spec(&self, old: &Value, new: &Value) -> bool {
        let counts = |key: &str| match key {
            "metadata" => false,
            // Without the subresource, the status is a field like any other.
            "status" => !self.has_status,
            _ => true,
        };
        let added = |key: &str| counts(key) && old.get(key).is_none();
        new.members().any(|(key, _)| added(key))
            || old
                .members()
                .any(|(key, before)| counts(key) && new.get(key) != Some(before))
    }

    /// Reports all that is wrong with an object in one 422.
    pub(crate) fn validate(&self, old: Option<&Value>, new: &Value) -> Result<(), Failure> {
        self.check(new, |object, causes| {
            metadata::validate(
                &self.group,
                self.name_syntax,
                &object.get("metadata"),
                old.map(|old| &old["metadata"]),
            );
            if let Form::Custom(schema) = &self.form {
                schema.validate_resource(&self.api_version, &self.kind, new, old, causes);
                for path in self
                    .scale
                    .iter()
                    .flat_map(|paths| [&paths.wanted, &paths.actual])
                {
                    object
                        .renamed(&format!(".{path}"), lookup(new, path))
                        .within(0..=i32::MAX.into());
                }
            }
            if old.is_none_or(|old| self.changes_spec(old, new)) {
                if let Some(old) = old {
                    for path in self.immutable {
                        causes.immutable(path, lookup(old, path), lookup(new, path));
                    }
                }
                self.strategy.validate(object, old);
            }
        })
    }

    /// The further rules for a request to the `status` subresource.
    pub(crate) fn validate_status(&self, old: &Value, new: &Value) -> Result<(), Failure> {
        self.check(new, |object, _| self.strategy.validate_status(object, old))
    }

    /// Turns what `rules` find wrong with an object of this kind into a 422.
    pub(crate) fn check(
        &self,
        value: &Value,
        rules: impl FnOnce(&Check<'_>, &Causes),
    ) -> Result<(), Failure> {
        let causes = Causes::default();
        rules(&Check::new(value, &causes), &causes);
        if causes.is_empty() {
            return Ok(());
        }
        Err(causes.into_failure(&self.group, &self.kind, value["metadata"]["name"].text()))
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
