//! Removes from a body what is there only because its Rust type has no way to leave it out.
//!
//! JSON does not tell `Some(0)` from a plain `0`, and neither does the `Serialize` of `k8s-openapi`.
//! The type does: a field that is no `Option` comes back when the object is decoded without it, or
//! the object does not decode.

use serde_json::Value;

type RoundTrip<'a> = &'a dyn Fn(&Value) -> Option<Value>;

/// `round_trip` decodes a body and serializes it again.
pub(crate) fn remove_unset(body: &mut Value, round_trip: RoundTrip<'_>) {
    let whole = body.clone();
    // Removing fields can empty the struct that holds them.
    loop {
        let mut zeros = Vec::new();
        find_zeros(body, "", &mut zeros);
        let mut unset = Vec::new();
        find_unset(&whole, &zeros, round_trip, &mut unset);
        if unset.is_empty() {
            return;
        }
        for pointer in unset {
            remove(body, pointer);
        }
    }
}

/// Collects a JSON pointer to each member that is zero, false or empty.
fn find_zeros(value: &Value, pointer: &str, zeros: &mut Vec<String>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        find_zeros(item, &format!("{pointer}/{index}"), zeros);
    }
    for (name, member) in value.as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
        let is_zero = match member {
            Value::Null => false,
            Value::Bool(flag) => !flag,
            Value::Number(number) => number.as_f64() == Some(0.0),
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(members) => members.is_empty(),
        };
        if is_zero {
            zeros.push(pointer);
        } else if pointer != "/metadata" {
            find_zeros(member, &pointer, zeros);
        }
    }
}

/// Tries all at once, and halves them if one of them is needed to decode.
fn find_unset<'a>(
    whole: &Value,
    zeros: &'a [String],
    round_trip: RoundTrip<'_>,
    unset: &mut Vec<&'a str>,
) {
    if zeros.is_empty() {
        return;
    }
    let mut probe = whole.clone();
    for pointer in zeros {
        remove(&mut probe, pointer);
    }
    match (round_trip(&probe), zeros) {
        (Some(back), _) => {
            let came_back = zeros
                .iter()
                .filter(|pointer| back.pointer(pointer).is_some());
            unset.extend(came_back.map(String::as_str));
        }
        (None, [needed]) => unset.push(needed),
        (None, _) => {
            let (first, second) = zeros.split_at(zeros.len() / 2);
            find_unset(whole, first, round_trip, unset);
            find_unset(whole, second, round_trip, unset);
        }
    }
}

fn remove(body: &mut Value, pointer: &str) {
    if let Some((parent, name)) = pointer.rsplit_once('/')
        && let Some(Value::Object(members)) = body.pointer_mut(parent)
    {
        members.remove(&name.replace("~1", "/").replace("~0", "~"));
    }
}
