//! Sets of field paths, in the tree form that `managedFields` shows.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use super::Shape;
use crate::fake::{base::Json, schema::ListType};

/// Children are named `f:member`, `k:{"key":..}` or `v:value`. No child is ever empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields {
    /// Whether the path of this node is itself in the set.
    pub(super) member: bool,
    pub(super) children: BTreeMap<String, Fields>,
}

/// How two values differ.
#[derive(Default)]
pub(super) struct Diff {
    /// The paths that the new value adds or changes.
    pub(super) changed: Fields,
    pub(super) removed: Fields,
}

/// A member or an item that has an owner of its own.
struct Part<'a> {
    value: &'a Value,
    shape: Shape<'a>,
}

/// The separately owned parts of a value by their ids, or `None` if it is owned as a whole.
fn parts<'a>(value: &'a Value, shape: Shape<'a>) -> Option<BTreeMap<String, Part<'a>>> {
    match value {
        Value::Object(members) if !shape.is_atomic() => {
            let parts = members.iter().map(|(key, value)| {
                let shape = shape.member(key);
                (["f:", key].concat(), Part { value, shape })
            });
            Some(parts.collect())
        }
        Value::Array(items) => {
            let list = shape.list_type();
            if list == ListType::Atomic {
                return None;
            }
            let parts = items.iter().map(|value| {
                let id = shape.item_id(&list, value)?;
                let shape = shape.item();
                Some((id, Part { value, shape }))
            });
            parts.collect()
        }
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
        // An empty object has no leaves to stand for it.
        fields.member = parts.is_empty() && value.is_object();
        for (id, part) in parts {
            let mut child = Self::claimed(part.value, part.shape);
            if value.is_array() {
                child.member = true;
            }
            fields.insert(id, child);
        }
        fields
    }

    fn everything(value: &Value, shape: Shape<'_>) -> Self {
        let parts = parts(value, shape).into_iter().flatten();
        Self {
            member: true,
            children: parts
                .map(|(id, part)| (id, Self::everything(part.value, part.shape)))
                .collect(),
        }
    }

    /// What changes when `new` replaces `old`.
    pub(super) fn diff(old: &Value, new: &Value, shape: Shape<'_>) -> Diff {
        let mut diff = Diff::default();
        if old == new {
            return diff;
        }
        let Some((mut before, after)) = parts(old, shape).zip(parts(new, shape)) else {
            // The value is replaced as a whole: its own path stays, and all below it goes.
            diff.changed = Self::everything(new, shape);
            diff.removed = Self::everything(old, shape);
            diff.removed.member = false;
            return diff;
        };
        for (id, new) in after {
            match before.remove(&id) {
                Some(old) => {
                    let inner = Self::diff(old.value, new.value, new.shape);
                    diff.changed.insert(id.clone(), inner.changed);
                    diff.removed.insert(id, inner.removed);
                }
                None => diff
                    .changed
                    .insert(id, Self::everything(new.value, new.shape)),
            }
        }
        for (id, old) in before {
            diff.removed
                .insert(id, Self::everything(old.value, old.shape));
        }
        diff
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
        let mut paths = Vec::new();
        if self.member && other.member {
            paths.push(String::new());
        }
        for (id, theirs) in &other.children {
            let Some(ours) = self.children.get(id) else {
                continue;
            };
            for rest in ours.shared_paths(theirs) {
                paths.push(spell(id) + &rest);
            }
        }
        paths
    }

    /// Removes from `value` what this set covers, unless `kept` has a claim on it.
    ///
    /// As on a real server, an object that this empties becomes null, which a schema may then
    /// refuse.
    pub(super) fn remove_from(&self, value: &mut Value, shape: Shape<'_>, kept: &Self) {
        if value.members().next().is_some() && !shape.is_atomic() {
            for (id, ours) in &self.children {
                let Some(key) = id.strip_prefix("f:") else {
                    continue;
                };
                match (kept.children.get(id), value.get_mut(key)) {
                    (Some(kept), Some(member)) => ours.remove_from(member, shape.member(key), kept),
                    _ => {
                        value.unset(key);
                    }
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
                let Some(kept) = kept.children.get(&id) else {
                    return false;
                };
                // A claim on a field inside an item does not keep the item itself.
                if ours.member && !kept.member {
                    return false;
                }
                ours.remove_from(item, shape.item(), kept);
                true
            });
        }
    }

    /// Reads `fieldsV1`.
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

/// One step of a path as messages show it, such as `.spec` or `[name="main"]`.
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
