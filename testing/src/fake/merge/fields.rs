//! Sets of field paths, in the tree form that `managedFields` shows.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use super::{ListType, Shape};
use crate::fake::json::Json;

/// Children are named `f:member`, `k:{"key":..}` or `v:value`. No child is ever empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields {
    /// Whether the path of this node is itself in the set.
    pub(super) member: bool,
    pub(super) children: BTreeMap<String, Fields>,
}

/// The separately owned parts of a value, or `None` if it is owned as a whole.
fn parts<'a>(
    value: &'a Value,
    shape: Shape<'a>,
) -> Option<BTreeMap<String, (&'a Value, Shape<'a>)>> {
    match value {
        Value::Object(members) if !shape.is_atomic() => Some(
            members
                .iter()
                .map(|(key, member)| (["f:", key].concat(), (member, shape.member(key))))
                .collect(),
        ),
        Value::Array(items) => match shape.list_type() {
            ListType::Atomic => None,
            list => items
                .iter()
                .map(|item| Some((shape.item_id(&list, item)?, (item, shape.item()))))
                .collect(),
        },
        _ => None,
    }
}

impl Fields {
    pub(super) fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    /// What applying `value` lays claim to: the leaves and the list items.
    pub(super) fn claimed(value: &Value, shape: Shape<'_>) -> Self {
        let mut fields = Self::default();
        let Some(parts) = parts(value, shape) else {
            return Self {
                member: true,
                ..fields
            };
        };
        fields.member = parts.is_empty() && value.is_object();
        for (id, (part, shape)) in parts {
            let mut child = Self::claimed(part, shape);
            child.member |= value.is_array();
            fields.insert(id, child);
        }
        fields
    }

    fn everything(value: &Value, shape: Shape<'_>) -> Self {
        let parts = parts(value, shape).into_iter().flatten();
        Self {
            member: true,
            children: parts
                .map(|(id, (part, shape))| (id, Self::everything(part, shape)))
                .collect(),
        }
    }

    /// The paths that `new` adds or changes, and those that it removes.
    pub(super) fn diff(old: &Value, new: &Value, shape: Shape<'_>) -> (Self, Self) {
        let (mut changed, mut removed) = (Self::default(), Self::default());
        if old == new {
            return (changed, removed);
        }
        let (Some(mut before), Some(after)) = (parts(old, shape), parts(new, shape)) else {
            return (
                Self::everything(new, shape),
                Self {
                    member: false,
                    ..Self::everything(old, shape)
                },
            );
        };
        for (id, (new, shape)) in after {
            match before.remove(&id) {
                Some((old, _)) => {
                    let (inner_changed, inner_removed) = Self::diff(old, new, shape);
                    changed.insert(id.clone(), inner_changed);
                    removed.insert(id, inner_removed);
                }
                None => changed.insert(id, Self::everything(new, shape)),
            }
        }
        removed.children.extend(
            before
                .into_iter()
                .map(|(id, (old, shape))| (id, Self::everything(old, shape))),
        );
        (changed, removed)
    }

    fn insert(&mut self, id: String, child: Self) {
        if !child.is_empty() {
            self.children.insert(id, child);
        }
    }

    /// Drops the fields that identify an object or belong to the server, which nobody owns.
    pub(super) fn ownable(mut self) -> Self {
        const UNOWNED: [&str; 8] = [
            "f:name",
            "f:namespace",
            "f:uid",
            "f:resourceVersion",
            "f:generation",
            "f:creationTimestamp",
            "f:deletionTimestamp",
            "f:deletionGracePeriodSeconds",
        ];
        self.member = false;
        if let Some((id, mut metadata)) = self.children.remove_entry("f:metadata") {
            metadata.member = false;
            metadata
                .children
                .retain(|id, _| !UNOWNED.contains(&id.as_str()));
            self.insert(id, metadata);
        }
        self
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.member |= other.member;
        for (id, child) in &other.children {
            self.children.entry(id.clone()).or_default().add(child);
        }
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.member &= !other.member;
        self.children.retain(|id, child| {
            if let Some(other) = other.children.get(id) {
                child.subtract(other);
            }
            !child.is_empty()
        });
    }

    /// The paths in both sets, spelled as in conflict messages.
    pub(super) fn shared_paths(&self, other: &Self) -> Vec<String> {
        let mut paths = Vec::from_iter((self.member && other.member).then(String::new));
        for (id, theirs) in &other.children {
            if let Some(ours) = self.children.get(id) {
                paths.extend(
                    ours.shared_paths(theirs)
                        .into_iter()
                        .map(|rest| spell(id) + &rest),
                );
            }
        }
        paths
    }

    /// Removes from `value` what this set covers, unless `kept` has a claim on it.
    ///
    /// As on a real server, an object that this empties becomes null, which a schema may then refuse.
    pub(super) fn remove_from(&self, value: &mut Value, shape: Shape<'_>, kept: &Self) {
        if value.members().next().is_some() && !shape.is_atomic() {
            for (id, ours) in &self.children {
                let Some(key) = id.strip_prefix("f:") else {
                    continue;
                };
                match (kept.children.get(id), value.get_mut(key)) {
                    (Some(kept), Some(member)) => ours.remove_from(member, shape.member(key), kept),
                    _ => drop(value.unset(key)),
                }
            }
            if value.members().next().is_none() {
                *value = Value::Null;
            }
        } else if let Value::Array(items) = value {
            let list = shape.list_type();
            items.retain_mut(|item| {
                let Some(id) = shape.item_id(&list, item) else {
                    return true;
                };
                let Some(ours) = self.children.get(&id) else {
                    return true;
                };
                let Some(kept) = kept
                    .children
                    .get(&id)
                    .filter(|kept| kept.member || !ours.member)
                else {
                    return false;
                };
                ours.remove_from(item, shape.item(), kept);
                true
            });
        }
    }

    pub(super) fn parse(value: &Value) -> Self {
        let members = value.members().filter(|(id, _)| *id != ".");
        let children: BTreeMap<_, _> = members
            .map(|(id, child)| (id.clone(), Self::parse(child)))
            .collect();
        Self {
            member: children.is_empty() || value.get(".").is_some(),
            children,
        }
    }
}

pub(super) fn spell(id: &str) -> String {
    match id.split_once(':') {
        Some(("k", key)) => {
            let key: Value = serde_json::from_str(key).unwrap_or_default();
            let members: Vec<_> = key
                .members()
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            format!("[{}]", members.join(","))
        }
        Some(("v", value)) => format!("[={value}]"),
        Some((_, name)) => format!(".{name}"),
        None => id.to_owned(),
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if self.member && !self.children.is_empty() {
            map.serialize_entry(".", &Self::default())?;
        }
        for (id, child) in &self.children {
            map.serialize_entry(id, child)?;
        }
        map.end()
    }
}
