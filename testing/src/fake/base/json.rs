//! Access to JSON of unknown shape. Unlike `Value`'s `IndexMut`, nothing here panics on what a
//! client sent.

use serde_json::{Map, Value};

/// The path of a field, as a closure so that it is spelled out only for a field that is at fault.
pub(crate) type FieldPath<'a> = &'a dyn Fn() -> String;

pub(crate) trait Json {
    /// The string, or `""` for anything else.
    fn text(&self) -> &str;
    /// The integer, or 0 for anything else.
    fn int(&self) -> i64;

    /// The elements, or none for anything but an array.
    fn items(&self) -> &[Value];
    /// The members, or none for anything but an object.
    fn members(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The member `key`, added as null if absent. Anything but an object is first replaced by an
    /// empty one.
    fn at(&mut self, key: &str) -> &mut Value;
    fn set(&mut self, key: &str, value: impl Into<Value>);
    /// Sets the member `key` if it is absent or null.
    fn set_default(&mut self, key: &str, value: impl Into<Value>);
    fn unset(&mut self, key: &str) -> Option<Value>;
    /// Makes the member `key` what it is in `source`, also if it is absent there.
    fn copy_from(&mut self, source: &Value, key: &str);
    /// Appends to the array under `key`, which is added if absent.
    fn push(&mut self, key: &str, item: impl Into<Value>);

    /// The elements of the array under `key`.
    fn items_mut(&mut self, key: &str) -> &mut [Value];
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn int(&self) -> i64 {
        self.as_i64().unwrap_or(0)
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn members(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn at(&mut self, key: &str) -> &mut Value {
        if !self.is_object() {
            *self = Value::Object(Map::new());
        }
        &mut self[key]
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        *self.at(key) = value.into();
    }

    fn set_default(&mut self, key: &str, value: impl Into<Value>) {
        if self[key].is_null() {
            self.set(key, value);
        }
    }

    fn unset(&mut self, key: &str) -> Option<Value> {
        self.as_object_mut()?.remove(key)
    }

    fn copy_from(&mut self, source: &Value, key: &str) {
        match source.get(key) {
            Some(value) if self.get(key) != Some(value) => self.set(key, value.clone()),
            // It is equal already, which spares the clone.
            Some(_) => {}
            None => {
                self.unset(key);
            }
        }
    }

    fn push(&mut self, key: &str, item: impl Into<Value>) {
        match self.at(key) {
            Value::Array(items) => items.push(item.into()),
            other => *other = vec![item.into()].into(),
        }
    }

    fn items_mut(&mut self, key: &str) -> &mut [Value] {
        self.get_mut(key)
            .and_then(Value::as_array_mut)
            .map_or(&mut [], Vec::as_mut_slice)
    }
}

/// Follows a dotted path such as `spec.nodeName`.
pub(crate) fn lookup<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(value, |value, key| &value[key])
}

/// Extends a field path in the notation of error messages.
pub(crate) fn join(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}

/// The field at a dotted path, added if it is absent.
pub(crate) fn lookup_mut<'a>(value: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(value, Json::at)
}

/// Makes the field at a dotted path what it is in `source`, also if it is absent there.
pub(crate) fn copy_path(value: &mut Value, source: &Value, path: &str) {
    match path.rsplit_once('.') {
        Some((parent, key)) => lookup_mut(value, parent).copy_from(lookup(source, parent), key),
        None => value.copy_from(source, path),
    }
}

/// Names an item of a list by its `keys`, as `managedFields` does. `default` gives what a key will
/// be if the item omits it.
pub(crate) fn item_id<'a>(
    item: &Value,
    keys: impl Iterator<Item = &'a str>,
    default: impl Fn(&str) -> Option<Value>,
) -> String {
    let member = |key: &str| {
        let value = item.get(key).cloned().or_else(|| default(key))?;
        Some(format!("{}:{value}", Value::from(key)))
    };
    let mut members: Vec<_> = keys.filter_map(member).collect();
    members.sort();
    format!("k:{{{}}}", members.join(","))
}

/// The integer that a number such as `1.0` stands for.
pub(crate) fn as_whole(value: &Value) -> Option<i64> {
    const EXACT_UP_TO: f64 = (1u64 << 53) as f64;
    let number = value.as_f64().filter(|_| value.is_f64())?;
    (number.fract() == 0.0 && number.abs() <= EXACT_UP_TO).then_some(number as i64)
}

/// Writes each `1.0` as `1`, as Go does.
pub(crate) fn make_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(members) => members.values_mut().for_each(make_whole),
        _ => {
            if let Some(whole) = as_whole(value) {
                *value = whole.into();
            }
        }
    }
}
