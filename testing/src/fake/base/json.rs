//! Access to JSON of unknown shape. Unlike `Value`'s `IndexMut`, nothing here panics on what a
//! client sent.

use serde_json::{Map, Value};

/// The path of a field, as a closure so that it is spelled out only for a field that is at fault.
pub(crate) type FieldPath<'a> = &'a dyn Fn() -> String;

pub(crate) trait Json {
    /// The string, or `""` for anything else.
    fn text(&self) -> &str;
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
    /// The elements of the array under `key`.
    fn items_mut(&mut self, key: &str) -> &mut [Value];
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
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
