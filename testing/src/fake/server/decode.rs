//! Turns a submitted object into the stored form: checks its type and identity, prunes it, and fills in defaults.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{CRDS, Form, Kind, Write, builtin::through};
use crate::fake::{
    failure::Failure,
    json::{Json, join},
    rules,
};

/// What to do about unknown fields.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Validation {
    Ignore,
    Warn,
    Strict,
}

impl Write {
    pub(super) fn decode(&mut self, value: Value) -> Result<Value, Failure> {
        let kind = &*self.kind;
        let malformed = |why: String| {
            let (name, version) = (&kind.kind, &kind.version);
            Failure::new(
                400,
                format!("{name} in version {version:?} cannot be handled as a {name}: {why}"),
            )
        };
        check_type(kind, &value, kind.is_custom())?;
        rules::check_time_formats(kind, &value).map_err(malformed)?;
        let (mut value, unknown) = prune(kind, value, true).map_err(malformed)?;
        let complaints = unknown.iter().map(|path| format!("unknown field {path:?}"));
        match self.validation {
            Validation::Strict if !unknown.is_empty() => {
                return Err(malformed(format!(
                    "strict decoding error: {}",
                    complaints.collect::<Vec<_>>().join(", ")
                )));
            }
            Validation::Warn => self.warnings.extend(complaints.take(20)),
            _ => {}
        }
        rules::set_defaults(kind, &mut value).map_err(malformed)?;
        self.check_identity(value.at("metadata"))?;
        Ok(value)
    }

    pub(super) fn check_identity(&self, metadata: &mut Value) -> Result<(), Failure> {
        let (name, namespace) = (metadata["name"].text(), metadata["namespace"].text());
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
            let why = "the namespace of the provided object does not match the namespace sent on the request";
            return Err(Failure::new(400, why));
        }
        Ok(())
    }
}

pub(super) fn check_type(kind: &Kind, value: &Value, required: bool) -> Result<(), Failure> {
    if !value.is_object() {
        return Err(Failure::new(400, "the request body must be an object"));
    }
    for (key, expected) in [("apiVersion", &kind.api_version), ("kind", &kind.kind)] {
        if value[key] != *expected && (required || !value[key].is_null()) {
            return Err(Failure::new(
                400,
                format!("{key} is {}, but {expected:?} is expected here", value[key]),
            ));
        }
    }
    Ok(())
}

/// Returns the stored form of `value`, and the paths of the fields that its kind does not have.
pub(super) fn prune(
    kind: &Kind,
    mut value: Value,
    drop_nulls: bool,
) -> Result<(Value, Vec<String>), String> {
    let mut unknown = Vec::new();
    value.unset("apiVersion");
    value.unset("kind");
    match &kind.form {
        Form::Builtin(through) => {
            let mut typed = through(&value)?;
            find_dropped(&value, &typed, &String::new, &mut unknown);
            typed.unset("apiVersion");
            typed.unset("kind");
            if kind.is(&CRDS) {
                // In a schema, an empty list can be a default and must stay.
                omit_empty(typed.at("metadata"));
                whole_numbers(&mut typed);
            } else {
                omit_empty(&mut typed);
            }
            value = kind.to_storage(typed);
        }
        Form::Custom(schema) => {
            let given = value
                .unset("metadata")
                .filter(|given| !given.is_null())
                .unwrap_or_else(|| json!({}));
            let mut metadata =
                through::<ObjectMeta>(&given).map_err(|why| format!("metadata: {why}"))?;
            find_dropped(&given, &metadata, &|| "metadata".into(), &mut unknown);
            omit_empty(&mut metadata);
            schema.prune(&mut value, &String::new, drop_nulls, &mut unknown);
            value.set("metadata", metadata);
        }
    }
    Ok((value, unknown))
}

fn find_dropped(given: &Value, kept: &Value, path: &dyn Fn() -> String, found: &mut Vec<String>) {
    for (key, value) in given.members().filter(|(_, value)| !value.is_null()) {
        match kept.get(key) {
            Some(kept) => find_dropped(value, kept, &|| join(&path(), key), found),
            None => found.push(join(&path(), key)),
        }
    }
    for (index, (given, kept)) in given.items().iter().zip(kept.items()).enumerate() {
        find_dropped(given, kept, &|| format!("{}[{index}]", path()), found);
    }
}

/// Go's `omitempty` drops empty lists and maps, but not empty structs. JSON alone cannot tell a map from a struct.
fn omit_empty(value: &mut Value) {
    const MAPS: [&str; 9] = [
        "labels",
        "annotations",
        "data",
        "binaryData",
        "stringData",
        "nodeSelector",
        "matchLabels",
        "limits",
        "requests",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(omit_empty),
        Value::Object(members) => members.retain(|key, member| {
            omit_empty(member);
            match member {
                Value::Array(items) => !items.is_empty(),
                Value::Object(map) => !map.is_empty() || !MAPS.contains(&key.as_str()),
                _ => true,
            }
        }),
        _ => {}
    }
}

/// Writes `1.0` as `1`, as Go does.
fn whole_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(whole_numbers),
        Value::Object(members) => members.values_mut().for_each(whole_numbers),
        _ => rules::make_whole(value),
    }
}
