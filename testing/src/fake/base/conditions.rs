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
