//! An apply that empties an object or a list of a custom resource.
//!
//! When the server has removed the last member, it leaves a null in place of the `{}` or `[]` that
//! was applied. A schema refuses that, each time. Once the members are gone by another request, the
//! same apply passes.

use std::collections::BTreeSet;

use foldhash::HashMap;
use kube::core::ApiResource;
use serde_json::{Map, Value, json};

use crate::{cluster::redact, error::Error};

/// Whether the server may have refused `body` for this reason, and for no other. With another
/// mistake in it, nothing of it must be stored.
pub(super) fn may_explain(error: &Error, body: &Value) -> bool {
    let Some(status) = redact::find_status(error).filter(|status| status.code == 422) else {
        return false;
    };
    let mut empty = BTreeSet::new();
    find_empty(body, "", &mut empty);
    let causes = status.details.iter().flat_map(|details| &details.causes);
    // This one only says that the schema's rules were not checked.
    let mut causes = causes
        .filter(|cause| !matches!(&*cause.field, "<nil>" | ""))
        .peekable();
    causes.peek().is_some()
        && causes.all(|cause| {
            let misses_something = cause.message.starts_with("Invalid value: \"null\"")
                || cause.reason == "FieldValueRequired";
            misses_something && empty.contains(&shape(&cause.field))
        })
}

/// A field's path without its punctuation and numbers. The server's positions in a list are those
/// after the merge, and it spells a map's key in two ways.
fn shape(path: &str) -> String {
    path.replace(|c: char| c.is_ascii_digit() || ".[]".contains(c), "")
}

/// Collects the [`shape`] of the path of each empty object and list.
fn find_empty(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    let is_empty = match value {
        Value::Object(members) => {
            for (name, member) in members {
                if member.is_object() || member.is_array() {
                    find_empty(member, &format!("{path}.{name}"), found);
                }
            }
            members.is_empty()
        }
        Value::Array(items) => {
            for item in items {
                find_empty(item, path, found);
            }
            items.is_empty()
        }
        _ => false,
    };
    if is_empty {
        found.insert(shape(path));
    }
}

/// Kubernetes' own kinds always give some empty lists as null, such as a Role's `rules`.
pub(super) fn is_custom(resource: &ApiResource) -> bool {
    resource.group.contains('.') && !resource.group.ends_with(".k8s.io")
}

/// Whether a nullable field was stored as null although `applied` has it empty.
pub(super) fn became_null(applied: &Value, stored: &Value) -> bool {
    match (applied, stored) {
        (Value::Object(members), Value::Null) => members.is_empty(),
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::Object(applied), Value::Object(stored)) => applied
            .iter()
            .filter_map(|(name, member)| Some((member, stored.get(name)?)))
            .any(|(applied, stored)| became_null(applied, stored)),
        (Value::Array(applied), Value::Array(stored)) => {
            let mut pairs = applied.iter().zip(stored);
            pairs.any(|(applied, stored)| became_null(applied, stored))
        }
        _ => false,
    }
}

/// The operations of a JSON patch that empties what `body` would: each container that is empty in
/// `body`, and in `stored` has only members that `manager` alone has applied.
pub(super) fn operations(body: &Value, stored: &Value, manager: &str) -> Vec<Value> {
    let mut managers = Managers {
        ours: &Value::Null,
        others: Vec::new(),
    };
    let entries = stored["metadata"]["managedFields"].as_array();
    for entry in entries.into_iter().flatten() {
        let is_our_apply = entry["manager"] == manager && entry["operation"] == "Apply";
        if is_our_apply && entry["subresource"].is_null() {
            managers.ours = &entry["fieldsV1"];
        } else {
            managers.others.push(&entry["fieldsV1"]);
        }
    }
    let mut operations = Vec::new();
    collect(body, stored, &managers, "", &mut operations);
    operations
}

/// What each manager has of one field, as `managedFields` spells it: `f:name` for a member, `k:` and
/// its keys for a list's entry, and `.` for the field itself.
struct Managers<'a> {
    ours: &'a Value,
    others: Vec<&'a Value>,
}

impl Managers<'_> {
    fn of_member(&self, member: &str) -> Self {
        Self {
            ours: &self.ours[member],
            others: self.others.iter().map(|other| &other[member]).collect(),
        }
    }

    fn we_alone_have(&self, member_count: usize) -> bool {
        let is_shared = self.others.iter().any(|other| members(other).count() > 0);
        member_count > 0 && members(self.ours).count() == member_count && !is_shared
    }
}

fn members(fields: &Value) -> impl Iterator<Item = &String> {
    let names = fields.as_object().into_iter().flat_map(Map::keys);
    names.filter(|name| *name != ".")
}

fn collect(
    wanted: &Value,
    stored: &Value,
    managers: &Managers<'_>,
    pointer: &str,
    operations: &mut Vec<Value>,
) {
    let is_emptied = match (wanted, stored) {
        (Value::Object(wanted), Value::Object(stored)) => {
            for (name, member) in wanted {
                let Some(stored) = stored.get(name) else {
                    continue;
                };
                let managers = managers.of_member(&format!("f:{name}"));
                let segment = name.replace('~', "~0").replace('/', "~1");
                collect(
                    member,
                    stored,
                    &managers,
                    &format!("{pointer}/{segment}"),
                    operations,
                );
            }
            wanted.is_empty() && managers.we_alone_have(stored.len())
        }
        (Value::Array(wanted), Value::Array(stored)) => {
            collect_in_entries(wanted, stored, managers, pointer, operations);
            wanted.is_empty() && managers.we_alone_have(stored.len())
        }
        _ => false,
    };
    if is_emptied {
        operations.push(json!({"op": "replace", "path": pointer, "value": wanted}));
    }
}

/// Only a list with keys is merged entry by entry. Any other is replaced whole.
fn collect_in_entries(
    wanted: &[Value],
    stored: &[Value],
    managers: &Managers<'_>,
    pointer: &str,
    operations: &mut Vec<Value>,
) {
    let ours: Vec<(&String, Map<String, Value>)> = members(managers.ours)
        .filter_map(|member| {
            Some((
                member,
                serde_json::from_str(member.strip_prefix("k:")?).ok()?,
            ))
        })
        .collect();
    let Some((_, key_fields)) = ours.first() else {
        return;
    };
    let positions = |entries: &[Value]| {
        let mut positions = HashMap::default();
        for (index, entry) in entries.iter().enumerate() {
            let key = key_fields
                .keys()
                .map(|field| (field.clone(), entry[field].clone()));
            positions.insert(key.collect::<Map<_, _>>(), index);
        }
        positions
    };
    let (in_wanted, in_stored) = (positions(wanted), positions(stored));
    for (member, key) in &ours {
        if let (Some(&from), Some(&to)) = (in_wanted.get(key), in_stored.get(key)) {
            let managers = managers.of_member(member);
            collect(
                &wanted[from],
                &stored[to],
                &managers,
                &format!("{pointer}/{to}"),
                operations,
            );
        }
    }
}
