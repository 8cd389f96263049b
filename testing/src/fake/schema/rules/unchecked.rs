//! Without the feature `cel`, every rule holds.

use serde_json::Value;

use crate::fake::{
    base::{Causes, Check},
    schema::Schema,
};

pub(crate) fn evaluate(
    _schema: &Schema,
    _api_version: &str,
    _kind: &str,
    _value: &Value,
    _old: Option<&Value>,
    _causes: &Causes,
) {
}

pub(crate) fn validate_definitions(_schema: &Check<'_>) {}
