//! The entries of `managedFields`: who set which field.

use std::sync::Arc;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json};

use super::{Shape, diff::Diff, fields::Fields};
use crate::fake::base::Json;

/// How a manager wrote its fields. Applies are listed first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Operation {
    Apply,
    Update,
}

/// One entry of `managedFields`. Its name, operation and subresource identify it, and for an
/// update its API version too.
#[derive(Clone)]
pub(crate) struct Manager {
    pub(super) name: String,
    pub(super) operation: Operation,
    pub(super) subresource: String,
    pub(super) api_version: String,
    pub(super) time: String,
    /// Shared with the object's earlier states until it changes.
    pub(super) fields: Arc<Fields>,
}

impl Manager {
    fn is(&self, other: &Self) -> bool {
        self.name == other.name
            && self.operation == other.operation
            && self.subresource == other.subresource
    }

    fn owns_the_same(&self, other: &Self) -> bool {
        self.is(other) && self.api_version == other.api_version && self.fields == other.fields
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
                .then_with(|| a.api_version.cmp(&b.api_version))
                .then_with(|| a.subresource.cmp(&b.subresource))
        });
    }

    /// Ends the ownership of the fields that `new` no longer has.
    pub(crate) fn without_removed(
        mut managers: Vec<Self>,
        old: &Value,
        new: &Value,
        shape: Shape<'_>,
    ) -> Vec<Self> {
        disown(&mut managers, &Diff::between(old, new, shape).removed);
        managers
    }

    /// The managers of a Scale: those who own the replicas of its object, which are at `path`.
    pub(crate) fn of_scale(managers: &[Self], path: &str) -> Vec<Self> {
        let replicas = Fields::at(path);
        let owners = managers
            .iter()
            .filter(|manager| manager.owns_any(&replicas));
        let in_scale = |manager: &Self| Self {
            api_version: "autoscaling/v1".into(),
            fields: Arc::new(Fields::at("spec.replicas")),
            ..manager.clone()
        };
        owners.map(in_scale).collect()
    }

    /// The managers of an object after a write to its Scale, whose managers are now `of_scale`.
    pub(crate) fn after_scale(
        managers: &[Self],
        of_scale: Vec<Self>,
        path: &str,
        api_version: &str,
    ) -> Vec<Self> {
        let replicas = Fields::at(path);
        let mut after = managers.to_vec();
        for manager in &mut after {
            Arc::make_mut(&mut manager.fields).subtract(&replicas);
        }
        let in_scale = Fields::at("spec.replicas");
        for owner in of_scale
            .into_iter()
            .filter(|owner| owner.owns_any(&in_scale))
        {
            match after.iter_mut().find(|manager| manager.is(&owner)) {
                // A real server lists such a manager twice, and forgets the second entry at the next write.
                Some(manager)
                    if manager.operation == Operation::Update && !manager.fields.is_empty() => {}
                Some(manager) => Arc::make_mut(&mut manager.fields).add(&replicas),
                None => after.push(Self {
                    api_version: api_version.into(),
                    fields: Arc::new(replicas.clone()),
                    ..owner
                }),
            }
        }
        after.retain(|manager| !manager.fields.is_empty());
        after
    }

    fn owns_any(&self, fields: &Fields) -> bool {
        !self.fields.intersection(fields).is_empty()
    }
}

/// Takes `fields` from every manager, and removes those that are left with none.
pub(super) fn disown(managers: &mut Vec<Manager>, fields: &Fields) {
    managers.retain_mut(|manager| {
        if manager.owns_any(fields) {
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
        if !self.subresource.is_empty() {
            map.serialize_entry("subresource", &self.subresource)?;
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
        subresource: entry["subresource"].text().into(),
        api_version: entry["apiVersion"].text().into(),
        time: time.map(|time| time.to_string()).unwrap_or_default(),
        fields: Arc::new(Fields::parse(&entry["fieldsV1"]).ownable()),
    })
}
