//! Nodes.

use serde_json::{Value, json};

use super::strategy::Strategy;
use crate::fake::base::{Json, quantity};

pub(super) struct Node;

impl Strategy for Node {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        value.set_default("spec", json!({}));
        let Some(status) = value.get_mut("status") else {
            return Ok(());
        };
        if let Some(capacity) = status.get("capacity").cloned() {
            status.set_default("allocatable", capacity);
        }
        quantity::canonicalize(status, "capacity")?;
        quantity::canonicalize(status, "allocatable")
    }
}
