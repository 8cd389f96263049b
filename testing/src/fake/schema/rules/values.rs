//! JSON as a rule sees it, which depends on its schema.

use std::sync::{Arc, LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube_cel::cel::{
    self, Context, Program,
    objects::{Key, Map, OptionalValue},
};
use serde_json::Value;

use crate::fake::{
    base::Json,
    schema::{ListType, Schema},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Given,
    /// Lists of the types `set` and `map` are sorted, so that their order makes no difference.
    Canonical,
}

pub(super) fn convert(schema: Option<&Schema>, value: &Value, order: Order) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) if schema.is_none_or(|schema| schema.data_type != "number") => whole.into(),
            _ => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => {
            let typed = schema.and_then(|schema| formatted(schema.keywords["format"].text(), text));
            typed.unwrap_or_else(|| text.as_str().into())
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().collect();
            if let Some(list) = schema
                .filter(|list| order == Order::Canonical && list.list_type != ListType::Atomic)
            {
                items.sort_by_cached_key(|item| list.item_id(item));
            }
            let schema = schema.and_then(|list| list.items.as_deref());
            cel::Value::List(Arc::new(
                items
                    .into_iter()
                    .map(|item| convert(schema, item, order))
                    .collect(),
            ))
        }
        Value::Object(members) => {
            let mut entries = Vec::new();
            for (key, member) in members.iter().filter(|(_, member)| !member.is_null()) {
                let converted =
                    convert(schema.and_then(|schema| schema.member(key)), member, order);
                let is_field = schema.is_some_and(|schema| schema.declares(key));
                if is_field && RESERVED.contains(&key.as_str()) {
                    entries.push((Key::from(key.clone()), converted.clone()));
                }
                entries.push((
                    Key::from(if is_field { escape(key) } else { key.clone() }),
                    converted,
                ));
            }
            cel::Value::Map(Map {
                map: Arc::new(entries.into_iter().collect()),
            })
        }
    }
}

pub(super) fn optional(value: Option<cel::Value>) -> cel::Value {
    cel::Value::Opaque(Arc::new(
        value.map_or_else(OptionalValue::none, OptionalValue::of),
    ))
}

fn formatted(format: &str, text: &str) -> Option<cel::Value> {
    static DURATION: LazyLock<Program> =
        LazyLock::new(|| Program::compile("duration(text)").expect("it is valid CEL"));
    match format {
        "byte" => Some(cel::Value::Bytes(Arc::new(
            BASE64_STANDARD.decode(text).ok()?,
        ))),
        "date-time" => text.parse().ok().map(cel::Value::Timestamp),
        "date" => format!("{text}T00:00:00Z")
            .parse()
            .ok()
            .map(cel::Value::Timestamp),
        "duration" => {
            let mut context = Context::default();
            context.add_variable_from_value("text", text);
            DURATION.execute(&context).ok()
        }
        _ => None,
    }
}

/// A rule can name these fields both as they are and escaped.
const RESERVED: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

/// What a rule calls a field.
pub(super) fn escape(name: &str) -> String {
    if RESERVED.contains(&name) {
        return format!("__{name}__");
    }
    name.replace("__", "__underscores__")
        .replace('.', "__dot__")
        .replace('-', "__dash__")
        .replace('/', "__slash__")
}
