//! The entries of `managedFields`: who set which field.

use std::sync::Arc;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json};

use super::{Shape, fields::Fields};
use crate::fake::base::Json;

/// How a manager wrote its fields. Applies are listed first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Operation {
    Apply,
    Update,
}

/// One entry of `managedFields`. Its name, operation and subresource identify it.
#[derive(Clone)]
pub(crate) struct Manager {
    pub(super) name: String,
    pub(super) operation: Operation,
    /// Whether it wrote through the `status` subresource.
    pub(super) status: bool,
    pub(super) api_version: String,
    pub(super) time: String,
    /// Shared with the object's earlier states until it changes.
    pub(super) fields: Arc<Fields>,
}

impl Manager {
    fn owns_the_same(&self, other: &Self) -> bool {
        self.name == other.name
            && self.operation == other.operation
            && self.status == other.status
            && self.fields == other.fields
    }

    /// Compares without the times, which a write that changes nothing else must not refresh.
    pub(crate) fn same_ownership(a: &[Self], b: &[Self]) -> bool {
        a.len() == b.len() && a.iter().all(|a| b.iter().any(|b| a.owns_the_same(b)))
    }

    pub(crate) fn sort(managers: &mut [Self]) {
        managers.sort_by(|a, b| {
            a.operation
                .cmp(&b.operation)
                .then_with(|| a.time.cmp(&b.time))
                .then_with(|| a.name.cmp(&b.name))
                .then_with(|| a.status.cmp(&b.status))
        });
    }

    /// Ends the ownership of the fields that `new` no longer has.
    pub(crate) fn without_removed(
        mut managers: Vec<Self>,
        old: &Value,
        new: &Value,
        shape: Shape<'_>,
    ) -> Vec<Self> {
        disown(&mut managers, &Fields::diff(old, new, shape).removed);
        managers
    }
}

/// Takes `fields` from every manager, and removes those that are left with none.
pub(super) fn disown(managers: &mut Vec<Manager>, fields: &Fields) {
    managers.retain_mut(|manager| {
        if !manager.fields.shared_paths(fields).is_empty() {
            Arc::make_mut(&mut manager.fields).subtract(fields);
        }
        !manager.fields.is_empty()
    });
}

impl Serialize for Manager {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("manager", &self.name)?;
        map.serialize_entry("operation", &self.operation)?;
        map.serialize_entry("apiVersion", &self.api_version)?;
        if !self.time.is_empty() {
            map.serialize_entry("time", &self.time)?;
        }
        map.serialize_entry("fieldsType", "FieldsV1")?;
        map.serialize_entry("fieldsV1", &*self.fields)?;
        if self.status {
            map.serialize_entry("subresource", "status")?;
        }
        map.end()
    }
}

/// Takes `managedFields` out of a submitted object. `None` leaves the stored entries in force.
pub(crate) fn take_managers(value: &mut Value) -> Option<Vec<Manager>> {
    let entries = value.get_mut("metadata")?.unset("managedFields")?;
    // These are the two ways to ask for a reset.
    if entries == json!([]) || entries == json!([{}]) {
        return Some(Vec::new());
    }
    // One malformed entry voids them all.
    let managers: Option<Vec<_>> = entries.items().iter().map(parse_entry).collect();
    managers.filter(|managers| !managers.is_empty())
}

fn parse_entry(entry: &Value) -> Option<Manager> {
    let operation = match entry["operation"].text() {
        "Apply" => Operation::Apply,
        "Update" => Operation::Update,
        _ => return None,
    };
    let time = entry["time"].text().parse::<jiff::Timestamp>();
    Some(Manager {
        name: entry["manager"].text().into(),
        operation,
        status: entry["subresource"] == "status",
        api_version: entry["apiVersion"].text().into(),
        time: time.map(|time| time.to_string()).unwrap_or_default(),
        fields: Arc::new(Fields::parse(&entry["fieldsV1"]).ownable()),
    })
}
