//! What decoding into a Go type and encoding again does to JSON.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::fake::schema::make_whole;

/// Passes a value through the type `K`, which rejects wrong types and drops unknown fields.
pub(super) fn through<K: Serialize + DeserializeOwned>(value: &Value) -> Result<Value, String> {
    let typed: K = serde_path_to_error::deserialize(value).map_err(|error| error.to_string())?;
    serde_json::to_value(typed).map_err(|error| error.to_string())
}

/// Go's `omitempty` drops empty lists and maps, but not empty structs. JSON alone cannot tell a map
/// from a struct.
pub(super) fn omit_empty(value: &mut Value) {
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
        Value::Array(items) => {
            for item in items {
                omit_empty(item);
            }
        }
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
pub(super) fn whole_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                whole_numbers(item);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                whole_numbers(member);
            }
        }
        _ => make_whole(value),
    }
}
