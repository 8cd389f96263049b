//! The JSON types of values, as a schema sees them.

use serde_json::Value;

use super::Schema;
use crate::fake::base::{FieldPath, Json, as_whole, join};

impl Schema {
    /// Whether the value has the schema's type.
    pub(super) fn admits(&self, value: &Value) -> bool {
        let actual = type_of(value);
        match self.data_type.as_str() {
            "" => true,
            _ if value.is_null() => self.nullable,
            "number" => value.is_number(),
            "integer,string" => matches!(actual, "integer" | "string"),
            expected => expected == actual,
        }
    }

    /// The check that an applied configuration gets, which may be partial and so cannot be
    /// validated. Adds a problem for each value of the wrong type.
    pub(crate) fn check_types(
        &self,
        value: &Value,
        path: FieldPath<'_>,
        problems: &mut Vec<String>,
    ) {
        // A fraction in an integer field passes here, and is refused by validation.
        let numeric = value.is_number() && self.data_type == "integer";
        if !value.is_null() && !numeric && !self.admits(value) {
            let (expected, got) = (&self.data_type, type_of(value));
            problems.push(format!(".{}: expected {expected}, got {got}", path()));
            return;
        }
        for (key, member) in value.members() {
            if let Some(schema) = self.member(key) {
                schema.check_types(member, &|| join(&path(), key), problems);
            }
        }
        if let Some(schema) = &self.items {
            for (index, item) in value.items().iter().enumerate() {
                schema.check_types(item, &|| format!("{}[{index}]", path()), problems);
            }
        }
    }
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() || as_whole(value).is_some() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
