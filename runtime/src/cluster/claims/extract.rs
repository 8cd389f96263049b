//! Cuts an object down to the fields of one manager.
//!
//! `managedFields` spells a member `f:name`, an entry of a list `k:` and its keys, a value of a set
//! `v:` and that value, and the field itself `.`.

use foldhash::HashMap;
use serde_json::{Map, Value, json};

/// The result equals no body of an apply where it is not certain what was applied. A field that is
/// managed and not stored is null. `others` are the fields of the other managers.
pub(super) fn extract(object: &Value, fields: &Value, others: &[&Value]) -> Value {
    let mut walk = Walk {
        others,
        path: Vec::new(),
    };
    walk.value(object, fields)
}

struct Walk<'a> {
    others: &'a [&'a Value],
    path: Vec<&'a str>,
}

fn members(fields: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let members = fields.as_object().into_iter().flatten();
    members.filter(|(name, _)| *name != ".")
}

fn uncertain(value: &Value) -> Value {
    json!({"\0": value})
}

impl<'a> Walk<'a> {
    fn value(&mut self, stored: &Value, fields: &'a Value) -> Value {
        if members(fields).next().is_none() {
            return self.leaf(stored);
        }
        match stored {
            Value::Object(_) => self.object(stored, fields),
            Value::Array(items) => self.list(items, fields),
            _ => uncertain(stored),
        }
    }

    fn member(&mut self, name: &'a str, stored: &Value, fields: &'a Value) -> Value {
        self.path.push(name);
        let value = self.value(stored, fields);
        self.path.pop();
        value
    }

    fn object(&mut self, stored: &Value, fields: &'a Value) -> Value {
        let mut object = Map::new();
        for (member, fields) in members(fields) {
            let Some(name) = member.strip_prefix("f:") else {
                return uncertain(stored);
            };
            object.insert(name.to_owned(), self.member(member, &stored[name], fields));
        }
        Value::Object(object)
    }

    /// Keeps the stored order, which an apply would change if it had another.
    fn list(&mut self, items: &[Value], fields: &'a Value) -> Value {
        let mut ours = HashMap::default();
        let mut key_names: Option<Vec<String>> = None;
        for (member, fields) in members(fields) {
            let text = member.get(2..).unwrap_or_default();
            let key: Value = serde_json::from_str(text).unwrap_or_default();
            if member.starts_with("k:") && key_names.is_none() {
                key_names = key.as_object().map(|key| key.keys().cloned().collect());
            }
            ours.insert(key, (member, fields));
        }
        let mut list = Vec::new();
        for item in items {
            let key = match &key_names {
                Some(names) => names
                    .iter()
                    .map(|name| (name, item[name].clone()))
                    .collect(),
                None => item.clone(),
            };
            if let Some((member, fields)) = ours.get(&key) {
                list.push(self.member(member, item, fields));
            }
        }
        if list.len() == ours.len() {
            Value::Array(list)
        } else {
            uncertain(&json!(items))
        }
    }

    /// An object without managed members is either atomic, or was applied as `{}` and then filled
    /// by defaults. Only the schema tells which, so its name has to.
    fn leaf(&self, stored: &Value) -> Value {
        let is_whole = match stored {
            Value::Object(members) if !members.is_empty() => {
                self.path.last().is_some_and(|name| is_atomic(name))
            }
            _ => true,
        };
        let is_certain = is_whole && !self.has_other_manager(stored);
        if is_certain {
            stored.clone()
        } else {
            uncertain(stored)
        }
    }

    /// What another manager has inside the value was not applied. And an apply takes a shared field
    /// from the other manager if it spells the value otherwise than the server, as it cannot do in
    /// the metadata.
    fn has_other_manager(&self, stored: &Value) -> bool {
        let is_metadata = self.path.first() == Some(&"f:metadata");
        let is_empty_object = stored.as_object().is_some_and(Map::is_empty);
        self.others.iter().any(|fields| {
            let here = self.path.iter().fold(*fields, |fields, name| &fields[name]);
            members(here).next().is_some() || (here.is_object() && !is_metadata && !is_empty_object)
        })
    }
}

/// An entry of a list that is merged member by member has at least its keys managed.
fn is_atomic(member: &str) -> bool {
    const ENDINGS: [&str; 4] = ["selector", "Selector", "Ref", "IgnoredDuringExecution"];
    !member.starts_with("f:") || ENDINGS.iter().any(|ending| member.ends_with(ending))
}
