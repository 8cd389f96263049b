//! JSON that means the same to a YAML parser, which is what the server reads an apply with.

use serde_json::Value;

/// YAML looks no further than this for the colon after a key.
const LONGEST_IMPLICIT_KEY: usize = 1024;

pub(super) fn apply_body(value: &Value) -> String {
    let mut body = String::new();
    write_value(&mut body, value);
    body
}

fn write_value(body: &mut String, value: &Value) {
    match value {
        Value::String(text) => body.push_str(&quoted(text)),
        Value::Array(items) => {
            body.push('[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    body.push(',');
                }
                write_value(body, item);
            }
            body.push(']');
        }
        Value::Object(members) => {
            body.push('{');
            for (index, (key, member)) in members.iter().enumerate() {
                if index > 0 {
                    body.push(',');
                }
                write_key(body, key);
                write_value(body, member);
            }
            body.push('}');
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => body.push_str(&value.to_string()),
    }
}

fn write_key(body: &mut String, key: &str) {
    let key = quoted(key);
    if key.chars().count() > LONGEST_IMPLICIT_KEY {
        // The only form that is not also JSON.
        body.push_str(&format!("? {key} : "));
    } else {
        body.push_str(&key);
        body.push(':');
    }
}

fn quoted(text: &str) -> String {
    let json = Value::from(text).to_string();
    let mut quoted = String::with_capacity(json.len());
    for character in json.chars() {
        if needs_escape(character) {
            quoted.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            quoted.push(character);
        }
    }
    quoted
}

/// JSON leaves these as they are, and YAML takes them for line breaks or refuses them.
fn needs_escape(character: char) -> bool {
    matches!(
        character,
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
    )
}
