//! What a schema changes in an object: it removes unknown fields, and fills in defaults.

use serde_json::Value;

use super::Schema;
use crate::fake::{
    base::{FieldPath, Json, join, make_whole},
    types::OBJECT_META,
};

/// What pruning does with a null in a field that is not nullable.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nulls {
    Drop,
    /// As for an apply, which leaves it for validation to refuse.
    Keep,
}

impl Schema {
    /// Prunes a whole object but for its metadata, which is built in whatever the schema says of it.
    pub(crate) fn prune_resource(
        &self,
        value: &mut Value,
        nulls: Nulls,
        unknown: &mut Vec<String>,
    ) {
        let metadata = value.unset("metadata").unwrap_or_default();
        self.prune(value, &String::new, nulls, unknown);
        value.set("metadata", metadata);
    }

    /// Removes the fields that the schema does not have, and adds their paths to `unknown`.
    pub(crate) fn prune(
        &self,
        value: &mut Value,
        path: FieldPath<'_>,
        nulls: Nulls,
        unknown: &mut Vec<String>,
    ) {
        // A value of the wrong type is left as it is, for validation to report.
        if !self.admits(value) {
            return;
        }
        match (value, &self.items) {
            (Value::Object(members), _) => members.retain(|key, member| {
                if self.embedded && matches!(key.as_str(), "apiVersion" | "kind" | "metadata") {
                    if key == "metadata" {
                        unknown.extend(
                            OBJECT_META
                                .decode(member, &|| join(&path(), key))
                                .unwrap_or_default(),
                        );
                    }
                    return true;
                }
                match self.member(key) {
                    Some(schema) => {
                        schema.prune(member, &|| join(&path(), key), nulls, unknown);
                        // A default takes the place of a null.
                        !member.is_null()
                            || schema.nullable
                            || schema.default.is_some()
                            || nulls == Nulls::Keep
                    }
                    None if self.keeps_unknown => true,
                    // An apply may put anything in an object without properties. It is still pruned.
                    None if nulls == Nulls::Keep && self.properties.is_empty() => false,
                    None => {
                        unknown.push(join(&path(), key));
                        false
                    }
                }
            }),
            (Value::Array(items), Some(schema)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    schema.prune(item, &|| format!("{}[{index}]", path()), nulls, unknown);
                }
            }
            (value, _) => make_whole(value),
        }
    }

    pub(crate) fn fill_defaults(&self, value: &mut Value) {
        if value.is_null()
            && !self.nullable
            && let Some(default) = &self.default
        {
            *value = default.clone();
        }
        match (value, &self.items) {
            (Value::Object(members), _) => {
                for (key, schema) in &self.properties {
                    if let Some(default) = &schema.default
                        && !members.contains_key(key)
                    {
                        members.insert(key.clone(), default.clone());
                    }
                }
                for (key, member) in members {
                    if let Some(schema) = self.member(key) {
                        schema.fill_defaults(member);
                    }
                }
            }
            (Value::Array(items), Some(schema)) => {
                for item in items {
                    schema.fill_defaults(item);
                }
            }
            _ => {}
        }
    }
}
