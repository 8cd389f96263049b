//! The conditions in a status.

use serde_json::Value;

use super::Json;

/// Adds a condition to a status, or replaces the one of its type.
pub(crate) fn set_condition(status: &mut Value, condition: Value) {
    let mut conditions = status["conditions"].items().to_vec();
    let same_type = |existing: &&mut Value| existing["type"] == condition["type"];
    match conditions.iter_mut().find(same_type) {
        Some(existing) => *existing = condition,
        None => conditions.push(condition),
    }
    status.set("conditions", conditions);
}

/// The condition of this type in a status, or null.
pub(crate) fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut conditions = status["conditions"].items().iter();
    conditions
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Value::Null)
}

pub(crate) fn is_true(status: &Value, name: &str) -> bool {
    condition(status, name)["status"] == "True"
}
