//! The defaults of the built-in kinds. As on a real server they belong to Go types, so a container
//! gets the same ones wherever it stands.

mod core;
mod edits;
mod others;
mod pods;
mod workloads;

use serde_json::Value;

pub(super) use self::workloads::TEMPLATE_GENERATION;
use crate::fake::{
    base::{Json, quantity},
    types::{Struct, Type},
};

/// `value` must have been decoded as `of`.
pub(super) fn fill(of: &Struct, value: &mut Value) {
    of.walk(value, &|of, value| {
        fill_declared(of, value);
        match of.group {
            "core" => {
                pods::fill(of.name, value);
                core::fill(of.name, value);
            }
            "apps" | "batch" | "autoscaling" => workloads::fill(of, value),
            group => others::fill(group, of.name, value),
        }
    });
}

/// What follows from the fields of the type alone.
fn fill_declared(of: &Struct, value: &mut Value) {
    for field in of.fields {
        if let Some(default) = field.default_to_fill() {
            value.set_default(field.name, default);
        }
        if let ("core", Type::Quantity, true) = (of.group, field.of, field.presence.is_map())
            && let Some(Value::Object(resources)) = value.get_mut(field.name)
        {
            resources.values_mut().for_each(quantity::round_up);
        }
    }
}
