//! What decoding into a Go type and encoding again does to JSON.

use serde_json::{Map, Value};

use super::{Field, Presence, Struct, Type};
use crate::fake::base::{FieldPath, join};

impl Struct {
    /// Makes `value` what Go would write after reading it, and returns the paths of the fields that
    /// this type does not have. Fails on the first value of a wrong type.
    pub(crate) fn decode(
        &'static self,
        value: &mut Value,
        path: FieldPath<'_>,
    ) -> Result<Vec<String>, String> {
        let mut pass = Pass::new(Purpose::Decode);
        pass.value(Type::Struct(self), value, path);
        pass.problem.map_or(Ok(pass.unknown), Err)
    }

    /// Like [`Self::decode`], but any string will do for bytes or a quantity. An apply is checked
    /// for conflicts before those are read.
    pub(crate) fn check_types(&'static self, value: &Value) -> Result<Vec<String>, String> {
        let mut pass = Pass::new(Purpose::CheckTypes);
        pass.value(Type::Struct(self), &mut value.clone(), &String::new);
        pass.problem.map_or(Ok(pass.unknown), Err)
    }

    /// Gives a value the zero values that it has when it comes back from storage. It refuses and
    /// drops nothing, because a raw object may hold anything.
    pub(crate) fn normalize(&'static self, value: &mut Value) {
        Pass::new(Purpose::Normalize).value(Type::Struct(self), value, &String::new);
    }
}

#[derive(PartialEq)]
enum Purpose {
    CheckTypes,
    Decode,
    Normalize,
}

struct Pass {
    purpose: Purpose,
    unknown: Vec<String>,
    problem: Option<String>,
}

impl Pass {
    fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            unknown: Vec::new(),
            problem: None,
        }
    }

    fn expected(&mut self, what: &str, path: FieldPath<'_>) {
        self.problem
            .get_or_insert_with(|| format!("{}: expected {what}", path()));
    }

    fn value(&mut self, of: Type, value: &mut Value, path: FieldPath<'_>) {
        if value.is_null() {
            *value = of.zero();
        }
        match (of, value) {
            (Type::Struct(of) | Type::StructOrJson(of), Value::Object(members)) => {
                self.members(of, members, path)
            }
            (_, Value::Null) => {}
            (Type::Bytes | Type::Quantity, Value::String(_))
                if self.purpose == Purpose::CheckTypes => {}
            (_, value) if self.purpose != Purpose::Normalize => {
                if let Err(what) = of.respell(value) {
                    self.expected(what, path);
                }
            }
            _ => {}
        }
    }

    fn members(&mut self, of: &Struct, members: &mut Map<String, Value>, path: FieldPath<'_>) {
        for field in of.fields {
            let is_always_written = matches!(
                field.presence,
                Presence::Value | Presence::PointerOrNull | Presence::ListOrNull
            );
            if is_always_written && !members.contains_key(field.name) {
                members.insert(field.name.into(), Value::Null);
            }
        }
        members.retain(|name, member| {
            let path = || join(&path(), name);
            match of.field(name) {
                Some(field) => self.field(field, member, &path),
                None if self.purpose == Purpose::Normalize => true,
                None => {
                    self.unknown.push(path());
                    false
                }
            }
        });
    }

    /// Returns whether the field is written.
    fn field(&mut self, field: &Field, value: &mut Value, path: FieldPath<'_>) -> bool {
        let presence = field.presence;
        let is_empty = match &mut *value {
            Value::Null if presence != Presence::Value => true,
            Value::Array(items) if presence.is_list() => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(field.of, item, &|| format!("{}[{index}]", path()));
                }
                items.is_empty()
            }
            Value::Object(entries) if presence.is_map() => {
                for (key, entry) in entries.iter_mut() {
                    self.value(field.of, entry, &|| join(&path(), key));
                }
                entries.is_empty()
            }
            _ if presence.is_list() || presence.is_map() => {
                self.expected(
                    if presence.is_list() {
                        "a list"
                    } else {
                        "an object"
                    },
                    path,
                );
                false
            }
            single => {
                self.value(field.of, single, path);
                single.is_null() || (presence == Presence::OmitZero && *single == field.of.zero())
            }
        };
        match presence {
            Presence::OmitZero | Presence::Pointer | Presence::List | Presence::Map => !is_empty,
            // Storage is protobuf, which cannot tell an empty list from none.
            Presence::ListOrNull if is_empty && self.purpose == Purpose::Normalize => {
                *value = Value::Null;
                true
            }
            _ => true,
        }
    }
}
