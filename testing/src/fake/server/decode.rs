//! Reads a submitted object: checks its type and identity, prunes it, and fills in defaults.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Validation, Write};
use crate::fake::{
    base::{Failure, Json},
    kinds::Kind,
    schema::Nulls,
};

const MAX_WARNINGS: usize = 20;

/// Whether a body must have `apiVersion` and `kind`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TypeMeta {
    Required,
    Optional,
}

impl Write {
    pub(super) fn decode(&mut self, mut value: Value) -> Result<Value, Failure> {
        let kind = &*self.kind;
        let malformed = |why: String| {
            let message = format!(
                "{name} in version {:?} cannot be handled as a {name}: {why}",
                kind.version,
                name = kind.kind
            );
            Failure::new(400, message)
        };
        let type_meta = if kind.is_custom() {
            TypeMeta::Required
        } else {
            TypeMeta::Optional
        };
        check_type(kind, &value, type_meta)?;
        self.empty_binary_data = value["binaryData"] == json!({});
        let unknown = kind.prune(&mut value, Nulls::Drop).map_err(malformed)?;

        let complaints = unknown.iter().map(|path| format!("unknown field {path:?}"));
        match self.validation {
            Validation::Strict if !unknown.is_empty() => {
                let all = complaints.collect::<Vec<_>>().join(", ");
                return Err(malformed(format!("strict decoding error: {all}")));
            }
            Validation::Warn => self.warnings.extend(complaints.take(MAX_WARNINGS)),
            Validation::Strict | Validation::Ignore => {}
        }
        self.complete(&mut value)?;
        Ok(value)
    }

    /// Gives a pruned object its defaults and its namespace.
    pub(super) fn complete(&mut self, value: &mut Value) -> Result<(), Failure> {
        self.unlabelled = value["metadata"]["labels"].is_null();
        self.kind.set_defaults(value);
        self.check_identity(value.at("metadata"))
    }

    /// Drops the owner references that repeat an earlier one exactly.
    pub(super) fn drop_repeated_owners(&mut self, value: &mut Value) {
        let Some(Value::Array(owners)) = value.at("metadata").get_mut("ownerReferences") else {
            return;
        };
        let count = owners.len();
        let mut seen = BTreeSet::new();
        owners.retain(|owner| count == 1 || seen.insert(owner.to_string()));
        if owners.len() < count {
            self.warnings
                .push(".metadata.ownerReferences contains duplicate entries".into());
        }
    }

    /// Checks the name and the namespace against the URL, from which a missing namespace is taken.
    pub(super) fn check_identity(&self, metadata: &mut Value) -> Result<(), Failure> {
        let name = metadata["name"].text();
        let namespace = metadata["namespace"].text();
        if !self.name.is_empty() && name != self.name {
            let why = format!(
                "the name of the object ({name}) does not match the name on the URL ({})",
                self.name
            );
            return Err(Failure::new(400, why));
        }
        if !self.kind.namespaced {
            metadata.unset("namespace");
        } else if namespace.is_empty() {
            metadata.set("namespace", self.namespace.as_str());
        } else if namespace != self.namespace {
            let why = "the namespace of the provided object does not match \
                the namespace sent on the request";
            return Err(Failure::new(400, why));
        }
        Ok(())
    }
}

pub(super) fn check_type(kind: &Kind, value: &Value, type_meta: TypeMeta) -> Result<(), Failure> {
    if !value.is_object() {
        return Err(Failure::new(400, "the request body must be an object"));
    }
    for (key, expected) in [("apiVersion", &kind.api_version), ("kind", &kind.kind)] {
        if value[key].is_null() && type_meta == TypeMeta::Optional {
            continue;
        }
        if value[key] != *expected {
            return Err(Failure::new(
                400,
                format!("{key} is {}, but {expected:?} is expected here", value[key]),
            ));
        }
    }
    Ok(())
}
