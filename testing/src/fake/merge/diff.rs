//! Which fields a write changes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Shape, fields::Fields};
use crate::fake::base::Json;

/// How two values differ.
#[derive(Default)]
pub(super) struct Diff {
    /// The paths that the new value adds or changes.
    pub(super) changed: Fields,
    pub(super) removed: Fields,
}

impl Diff {
    /// What changes when `new` replaces `old`.
    pub(super) fn between(old: &Value, new: &Value, shape: Shape<'_>) -> Self {
        let mut diff = Self::default();
        if old == new {
            return diff;
        }
        // Beside a container, null is an empty one.
        let is_container = |value: &Value| value.is_null() || shape.is_granular(value);
        let has_parts =
            |value: &Value| value.members().next().is_some() || !value.items().is_empty();
        if !is_container(old) || !is_container(new) || !(has_parts(old) || has_parts(new)) {
            // The value is replaced as a whole: its own path stays, and all below it goes.
            diff.changed = everything(new, shape);
            diff.removed = Fields {
                member: false,
                ..everything(old, shape)
            };
            return diff;
        }
        for (key, member) in new.members() {
            if old.get(key) != Some(member) {
                diff.add(
                    ["f:", key].concat(),
                    old.get(key),
                    Some(member),
                    shape.member(key),
                );
            }
        }
        for (key, member) in old.members().filter(|(key, _)| new.get(key).is_none()) {
            diff.add(["f:", key].concat(), Some(member), None, shape.member(key));
        }
        diff.add_items(old, new, shape);
        diff
    }

    fn add(&mut self, id: String, old: Option<&Value>, new: Option<&Value>, shape: Shape<'_>) {
        match (old, new) {
            (Some(old), Some(new)) => {
                let inner = Self::between(old, new, shape);
                self.changed.insert(id.clone(), inner.changed);
                self.removed.insert(id, inner.removed);
            }
            (None, Some(new)) => self.changed.insert(id, everything(new, shape)),
            (Some(old), None) => self.removed.insert(id, everything(old, shape)),
            (None, None) => {}
        }
    }

    fn add_items(&mut self, old: &Value, new: &Value, shape: Shape<'_>) {
        let mut by_id = BTreeMap::<_, [Vec<&Value>; 2]>::new();
        for (side, list) in [old, new].into_iter().enumerate() {
            for item in list.items() {
                by_id.entry(shape.item_id(item)).or_default()[side].push(item);
            }
        }
        for (id, [old, new]) in by_id.into_iter().filter(|(_, [old, new])| old != new) {
            // Items that share a key count as one without parts.
            if new.len() > 1 {
                self.changed.insert(id.clone(), Fields::leaf());
            } else if old.len() > 1 {
                self.removed.insert(id.clone(), Fields::leaf());
            }
            let [old, new] = [old, new].map(|items| (items.len() == 1).then(|| items[0]));
            self.add(id, old, new, shape.item());
        }
    }
}

fn everything(value: &Value, shape: Shape<'_>) -> Fields {
    let mut fields = Fields::leaf();
    if !shape.is_granular(value) {
        return fields;
    }
    for (key, member) in value.members() {
        fields.insert(["f:", key].concat(), everything(member, shape.member(key)));
    }
    for item in value.items() {
        let entry = fields.children.entry(shape.item_id(item));
        entry
            .and_modify(|twice| *twice = Fields::leaf())
            .or_insert_with(|| everything(item, shape.item()));
    }
    fields
}
