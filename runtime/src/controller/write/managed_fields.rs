//! Changes who manages a field, which decides what the next apply removes: exactly what its manager
//! has and no longer sets.

use serde_json::{Value, json};

use super::pointer::{Pointer, remove};

/// The `managedFields` of one object, with the entry of one applier set apart.
pub(crate) struct ManagedFields {
    ours: Value,
    others: Vec<Value>,
    has_changed: bool,
}

impl ManagedFields {
    pub(crate) fn of(object: &Value, manager: &str) -> Self {
        let mut others = match &object["metadata"]["managedFields"] {
            Value::Array(entries) => entries.clone(),
            _ => Vec::new(),
        };
        let position = others.iter().position(|entry| {
            entry["manager"] == manager
                && entry["operation"] == "Apply"
                && entry["subresource"].is_null()
        });
        let ours = match position {
            Some(position) => others.remove(position),
            None => json!({
                "manager": manager,
                "operation": "Apply",
                "apiVersion": object["apiVersion"],
                "fieldsType": "FieldsV1",
                "fieldsV1": {},
            }),
        };
        Self {
            ours,
            others,
            has_changed: false,
        }
    }

    /// The fields of another API version can have other paths, so those are left without a manager.
    pub(crate) fn take_over(&mut self, manager: &str) {
        let is_taken =
            |entry: &mut Value| entry["manager"] == manager && entry["subresource"].is_null();
        for entry in self.others.extract_if(.., is_taken) {
            if entry["apiVersion"] == self.ours["apiVersion"] {
                add(&mut self.ours["fieldsV1"], &entry["fieldsV1"]);
            }
            self.has_changed = true;
        }
    }

    /// Nobody need have the field afterwards, and then no apply removes it.
    pub(crate) fn give_up(&mut self, field: &Pointer) {
        self.has_changed |= release(&mut self.ours, field);
    }

    /// Whether the field is in a map that is managed, and replaced, as a whole.
    pub(crate) fn is_in_atomic_map(&self, field: &Pointer) -> bool {
        let names = spelled(field);
        (1..names.len()).any(|depth| {
            let entries = self.others.iter().chain([&self.ours]);
            let mut maps = entries
                .map(|entry| {
                    names[..depth]
                        .iter()
                        .fold(&entry["fieldsV1"], |it, name| &it[name])
                })
                .filter_map(Value::as_object)
                .peekable();
            maps.peek().is_some() && maps.all(|members| members.is_empty())
        })
    }

    /// Makes the field ours alone.
    pub(crate) fn seize(&mut self, field: &Pointer) {
        for entry in &mut self.others {
            release(entry, field);
        }
        let names = spelled(field).into_iter().rev();
        let fields = names.fold(json!({}), |inner, name| json!({name: inner}));
        add(&mut self.ours["fieldsV1"], &fields);
        self.has_changed = true;
    }

    /// `None` if nothing has changed.
    pub(crate) fn into_changed(mut self) -> Option<Vec<Value>> {
        self.others.push(self.ours);
        self.has_changed.then_some(self.others)
    }
}

fn spelled(field: &Pointer) -> Vec<String> {
    field
        .names()
        .iter()
        .map(|name| format!("f:{name}"))
        .collect()
}

/// Returns whether the entry had the field.
fn release(entry: &mut Value, field: &Pointer) -> bool {
    let Some(fields) = entry.get_mut("fieldsV1") else {
        return false;
    };
    let before = fields.clone();
    remove(fields, &spelled(field));
    *fields != before
}

/// An empty object stands for the field itself, and beside members that is spelled `.`.
fn add(fields: &mut Value, more: &Value) {
    let (Some(fields), Some(more)) = (fields.as_object_mut(), more.as_object()) else {
        return;
    };
    for (name, added) in more {
        let Some(known) = fields.get_mut(name) else {
            fields.insert(name.clone(), added.clone());
            continue;
        };
        let is_itself_managed = *known == json!({}) || *added == json!({});
        add(known, added);
        if is_itself_managed
            && let Some(members) = known.as_object_mut().filter(|it| !it.is_empty())
        {
            members.insert(".".to_owned(), json!({}));
        }
    }
}
