//! What a round trip through a kind's Go type does to zero values.

use serde_json::{Map, Value, json};

use crate::table::{Kind, Message, Shape, Type};

impl Kind {
    /// Drops the zero values that Go's JSON leaves out, and adds those that it always has, except
    /// for `null`s. An object is then the same in both formats.
    pub fn normalize(&self, object: &mut Value) {
        normalize(Type::Struct(self.message), object);
    }
}

fn normalize(of: Type, value: &mut Value) {
    if let (Type::Struct(message), Value::Object(members)) = (of, value) {
        normalize_members(message, members);
    }
}

fn normalize_members(message: &Message, members: &mut Map<String, Value>) {
    for field in message.0 {
        if let (Shape::Inline, Type::Struct(inline)) = (field.shape, field.of) {
            normalize_members(inline, members);
            continue;
        }
        if field.shape == Shape::Value
            && members.get(field.name).is_none_or(Value::is_null)
            && let Some(zero) = zero(field.of)
        {
            members.insert(field.name.to_owned(), zero);
        }
        let Some(value) = members.get_mut(field.name) else {
            continue;
        };
        let is_omitted = match (field.shape, value) {
            (Shape::OmitZero, value) => zero(field.of).as_ref() == Some(value),
            (Shape::List | Shape::ListOrNull, Value::Array(elements)) => {
                for element in elements.iter_mut() {
                    normalize(field.of, element);
                }
                elements.is_empty()
            }
            (Shape::Map, Value::Object(elements)) => {
                for element in elements.values_mut() {
                    normalize(field.of, element);
                }
                elements.is_empty()
            }
            (_, value) => {
                normalize(field.of, value);
                false
            }
        };
        if is_omitted {
            members.remove(field.name);
        }
    }
}

/// `None` if it is `null`.
fn zero(of: Type) -> Option<Value> {
    Some(match of {
        Type::Bool => json!(false),
        Type::Int32 | Type::Int64 | Type::IntOrString => json!(0),
        Type::Text | Type::Bytes => json!(""),
        Type::Quantity => json!("0"),
        Type::Struct(_) => json!({}),
        Type::Strings => json!([]),
        Type::Time | Type::MicroTime | Type::Json | Type::Retired => return None,
    })
}
