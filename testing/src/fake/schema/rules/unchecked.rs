//! Without the feature `cel`, every rule holds.

use serde_json::Value;

use crate::fake::{
    base::{Causes, Check},
    schema::Schema,
};

pub(crate) struct Rules;

impl Rules {
    pub(crate) fn of(_schema: &Value) -> Self {
        Self
    }
}

pub(crate) fn evaluate(
    schema: &Schema,
    _api_version: &str,
    _kind: &str,
    _value: &Value,
    _old: Option<&Value>,
    _causes: &Causes,
) {
    let Rules = schema.rules;
}

pub(crate) fn validate_definitions(_schema: &Check<'_>) {}
