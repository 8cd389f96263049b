//! The identity of an item in a list, on which merging and the check for duplicates agree.

use serde_json::Value;

use super::{ListType, Schema};

impl ListType {
    /// Names an item as `managedFields` does. `None` in an atomic list.
    pub(crate) fn item_id(&self, item: &Value, item_schema: Option<&Schema>) -> Option<String> {
        let keys = match self {
            Self::Atomic => return None,
            Self::Set => return Some(format!("v:{item}")),
            Self::Map(keys) => keys,
        };
        let mut members = Vec::new();
        for key in keys.iter() {
            let value = item.get(&**key).cloned();
            if let Some(value) = value.or_else(|| default_key(key, item_schema)) {
                members.push(format!("{}:{value}", Value::from(&**key)));
            }
        }
        members.sort();
        Some(format!("k:{{{}}}", members.join(",")))
    }
}

/// What a key that an item omits will be once the item has its defaults.
fn default_key(key: &str, item_schema: Option<&Schema>) -> Option<Value> {
    match item_schema {
        Some(schema) => schema.member(key)?.default.clone(),
        // Among the keys of built-in lists, only a port's protocol has a default.
        None if key == "protocol" => Some("TCP".into()),
        None => None,
    }
}
