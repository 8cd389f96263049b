//! Spells the values of a JSON object as a server does when it stores them.

use serde_json::Value;

use crate::{
    quantity,
    table::{Field, Kind, Message, Shape, Type},
};

impl Kind {
    /// Gives each quantity its one spelling, and puts `null` for each value that a server leaves
    /// out. `visit` gets each struct, after its members, with the name of the field that holds it.
    pub fn canonicalize(&self, object: &mut Value, visit: &dyn Fn(&str, &mut Value)) {
        members(self.message, object, visit);
    }
}

fn members(message: &Message, object: &mut Value, visit: &dyn Fn(&str, &mut Value)) {
    for field in message.0 {
        if let (Shape::Inline, Type::Struct(inner)) = (field.shape, field.of) {
            members(inner, object, visit);
        }
        let Some(value) = object.get_mut(field.name) else {
            continue;
        };
        let is_left_out = match (field.shape, &mut *value) {
            (Shape::List | Shape::ListOrNull, Value::Array(items)) => {
                for item in &mut *items {
                    element(field, item, visit);
                }
                items.is_empty()
            }
            (Shape::Map, Value::Object(entries)) => {
                for entry in entries.values_mut() {
                    element(field, entry, visit);
                }
                entries.is_empty()
            }
            (shape, value) => {
                element(field, value, visit);
                shape == Shape::OmitZero && is_zero(field.of, value)
            }
        };
        if is_left_out {
            *value = Value::Null;
        }
    }
}

fn element(field: &Field, value: &mut Value, visit: &dyn Fn(&str, &mut Value)) {
    match field.of {
        Type::Struct(message) if value.is_object() => {
            members(message, value, visit);
            visit(field.name, value);
        }
        Type::Quantity => {
            if let Some(spelling) = value.as_str().and_then(quantity::canonical) {
                *value = spelling.into();
            }
        }
        _ => {}
    }
}

fn is_zero(of: Type, value: &Value) -> bool {
    match of {
        Type::Bool => *value == false,
        Type::Int32 | Type::Int64 => *value == 0,
        Type::Text => *value == "",
        _ => false,
    }
}
