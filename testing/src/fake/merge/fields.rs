//! Sets of field paths, in the tree form that `managedFields` shows.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use super::Shape;
use crate::fake::base::Json;

/// Children are named `f:member`, `k:{"key":..}` or `v:value`. No child is ever empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields {
    /// Whether the path of this node is itself in the set.
    pub(super) member: bool,
    pub(super) children: BTreeMap<String, Fields>,
}

impl Fields {
    /// Whether it leads through a list item that has none of its keys.
    pub(super) fn has_keyless_item(&self) -> bool {
        self.children
            .iter()
            .any(|(id, inner)| id == "k:{}" || inner.has_keyless_item())
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub(super) fn leaf() -> Self {
        Self {
            member: true,
            children: BTreeMap::new(),
        }
    }

    /// The set of the one field at a dotted path.
    pub(super) fn at(path: &str) -> Self {
        path.rsplit('.').fold(Self::leaf(), |inner, key| Self {
            member: false,
            children: [(["f:", key].concat(), inner)].into(),
        })
    }

    /// What applying `value` lays claim to: the leaves, the list items and the entries of maps.
    pub(super) fn claimed(value: &Value, shape: Shape<'_>) -> Self {
        if !shape.is_granular(value) {
            return Self::leaf();
        }
        // An empty object has no leaves to stand for it.
        let member = value.as_object().is_some_and(|members| members.is_empty());
        let mut fields = Self {
            member,
            ..Self::default()
        };
        for (key, member) in value.members() {
            let mut child = Self::claimed(member, shape.member(key));
            child.member |= !shape.declares(key);
            fields.insert(["f:", key].concat(), child);
        }
        for item in value.items() {
            let child = Self {
                member: true,
                ..Self::claimed(item, shape.item())
            };
            // Items that share a key are owned together.
            let entry = fields.children.entry(shape.item_id(item));
            entry
                .and_modify(|twice| *twice = Self::leaf())
                .or_insert(child);
        }
        fields
    }

    /// Adds each field of a struct that has a member below it.
    pub(super) fn with_parents(mut self, shape: Shape<'_>) -> Self {
        self.add_parents(shape);
        self
    }

    fn add_parents(&mut self, shape: Shape<'_>) {
        for (id, child) in &mut self.children {
            match id.strip_prefix("f:") {
                Some(key) => {
                    child.member |= shape.declares(key);
                    child.add_parents(shape.member(key));
                }
                None => child.add_parents(shape.item()),
            }
        }
    }

    pub(super) fn insert(&mut self, id: String, child: Self) {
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
            "f:selfLink",
            "f:managedFields",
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

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let mut both = Self {
            member: self.member && other.member,
            ..Self::default()
        };
        for (id, theirs) in &other.children {
            if let Some(ours) = self.children.get(id) {
                both.insert(id.clone(), ours.intersection(theirs));
            }
        }
        both
    }

    /// Drops the field at a dotted path, and all below it.
    pub(super) fn exclude(&mut self, path: &str) {
        let (key, rest) = path.split_once('.').unwrap_or((path, ""));
        if let Some((id, mut child)) = self.children.remove_entry(&["f:", key].concat())
            && !rest.is_empty()
        {
            child.exclude(rest);
            self.insert(id, child);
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
