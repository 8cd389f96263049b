//! The merge patch from one status to another.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use jiff::Timestamp;
use serde_json::{Map, Value};

/// In a longer list, a stored entry is looked for only at its own position.
const LONGEST_SEARCHED_LIST: usize = 256;

/// Integers up to this size are exact as floats.
const LARGEST_EXACT_FLOAT: f64 = (1_u64 << 53) as f64;

/// What differs between the status that is wanted and the one that is known.
///
/// The known status is the stored one as the Rust type sees it, so it lacks the fields that the type
/// lacks. In an object those stay, because the patch does not name them. A merge patch replaces a
/// list whole, so there they have to be [restored](Self::restore_kept_entries).
pub(crate) struct StatusPatch<'a> {
    known: &'a Value,
    patch: Map<String, Value>,
}

impl<'a> StatusPatch<'a> {
    /// `None` if there is nothing to write.
    pub(crate) fn new(known: &'a Value, wanted: Map<String, Value>) -> Option<Self> {
        let patch = difference(known.as_object().unwrap_or(&Map::new()), wanted);
        (!patch.is_empty()).then_some(Self { known, patch })
    }

    /// Whether it writes a list's entry again that has not changed.
    pub(crate) fn has_kept_entries(&mut self) -> bool {
        let mut found = false;
        for_each_list(
            &mut self.patch,
            self.known,
            &Value::Null,
            &mut |list, known, _| {
                found |= !kept_entries(list, known).is_empty();
            },
        );
        found
    }

    /// Puts each entry that has not changed as it is in `stored`, the status as the server has it.
    pub(crate) fn restore_kept_entries(&mut self, stored: &Value) {
        for_each_list(
            &mut self.patch,
            self.known,
            stored,
            &mut |list, known, stored| {
                for kept in kept_entries(list, known) {
                    if let Some(entry) = find_stored(&known[kept.before], kept.before, stored) {
                        list[kept.now] = entry.clone();
                    }
                }
            },
        );
    }

    pub(crate) fn into_json(self) -> Value {
        Value::Object(self.patch)
    }
}

fn difference(old: &Map<String, Value>, new: Map<String, Value>) -> Map<String, Value> {
    let mut patch = Map::new();
    for (field, value) in old {
        if !value.is_null() && !new.contains_key(field) {
            patch.insert(field.clone(), Value::Null);
        }
    }
    for (field, value) in new {
        match (old.get(&field).unwrap_or(&Value::Null), value) {
            (Value::Object(old), Value::Object(new)) => {
                let inner = difference(old, new);
                if !inner.is_empty() {
                    patch.insert(field, Value::Object(inner));
                }
            }
            (old, new) if is_equivalent(old, &new) => {}
            (_, new) => {
                patch.insert(field, new);
            }
        }
    }
    patch
}

/// Null is the same as absent, 1.0 as 1, and conditions have no order.
pub(crate) fn is_equivalent(a: &Value, b: &Value) -> bool {
    canonical(a) == canonical(b)
}

fn canonical(value: &Value) -> Value {
    match value {
        Value::Object(members) => members
            .iter()
            .filter(|(_, member)| !member.is_null())
            .map(|(name, member)| (name.clone(), canonical(member)))
            .collect(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(canonical).collect();
            if are_conditions(&items) {
                items.sort_by(|a, b| a["type"].as_str().cmp(&b["type"].as_str()));
            }
            Value::Array(items)
        }
        Value::Number(number) => match number.as_f64() {
            Some(float) if float.fract() == 0.0 && float.abs() < LARGEST_EXACT_FLOAT => {
                Value::from(float as i64)
            }
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

/// Whether each entry has a `status`, and a `type` of its own.
fn are_conditions(entries: &[Value]) -> bool {
    let mut types = BTreeSet::new();
    entries.iter().all(|entry| {
        let is_new_type = entry["type"]
            .as_str()
            .is_some_and(|name| types.insert(name));
        is_new_type && entry["status"].is_string()
    })
}

/// Calls `visit` with each list in `patch`, and with the known and the stored list in its place.
fn for_each_list(
    patch: &mut Map<String, Value>,
    known: &Value,
    stored: &Value,
    visit: &mut impl FnMut(&mut [Value], &[Value], &[Value]),
) {
    fn entries(list: &Value) -> &[Value] {
        list.as_array().map_or(&[], Vec::as_slice)
    }
    for (field, value) in patch {
        match value {
            Value::Object(inner) => for_each_list(inner, &known[field], &stored[field], visit),
            Value::Array(list) => visit(list, entries(&known[field]), entries(&stored[field])),
            _ => {}
        }
    }
}

/// The positions of an entry that has not changed.
struct KeptEntry {
    before: usize,
    now: usize,
}

/// Only an entry with members can have some that the type lacks, so no others are returned.
fn kept_entries(wanted: &[Value], known: &[Value]) -> Vec<KeptEntry> {
    let mut positions: HashMap<Value, VecDeque<usize>> = HashMap::default();
    for (before, entry) in known.iter().enumerate() {
        if entry.is_object() || entry.is_array() {
            positions
                .entry(canonical(entry))
                .or_default()
                .push_back(before);
        }
    }
    let mut kept = Vec::new();
    for (now, entry) in wanted.iter().enumerate() {
        let same = positions.get_mut(&canonical(entry));
        if let Some(before) = same.and_then(VecDeque::pop_front) {
            kept.push(KeptEntry { before, now });
        }
    }
    kept
}

/// The stored entry that `known` was decoded from. It is at the same position, unless the type
/// sorts or filters its list.
fn find_stored<'a>(known: &Value, position: usize, stored: &'a [Value]) -> Option<&'a Value> {
    match stored.get(position) {
        Some(entry) if agree(known, entry) => Some(entry),
        _ if stored.len() > LONGEST_SEARCHED_LIST => None,
        _ => stored.iter().find(|entry| agree(known, entry)),
    }
}

/// Whether the fields that both have say the same.
fn agree(known: &Value, stored: &Value) -> bool {
    match (known, stored) {
        (Value::Object(known), Value::Object(stored)) => known
            .iter()
            .filter_map(|(field, value)| Some((value, stored.get(field)?)))
            .all(|(known, stored)| agree(known, stored)),
        (Value::Array(known), Value::Array(stored)) => {
            let mut pairs = known.iter().zip(stored);
            pairs.all(|(known, stored)| agree(known, stored))
        }
        // A time comes back from its type in UTC, and in whole seconds.
        (Value::String(known), Value::String(stored)) => {
            let second = |text: &str| text.parse().ok().map(Timestamp::as_second);
            known == stored || second(known).is_some_and(|known| Some(known) == second(stored))
        }
        _ => is_equivalent(known, stored),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patch(known: &Value, wanted: Value) -> Option<StatusPatch<'_>> {
        StatusPatch::new(known, serde_json::from_value(wanted).unwrap())
    }

    #[test]
    fn a_patch_holds_only_what_changed_and_null_for_what_went() {
        let old = json!({"same": 1, "gone": 2, "unset": 3, "null": null, "map": {"a": 1, "b": 2}, "list": [1, 2]});
        let new = json!({"same": 1, "unset": null, "absent": null, "map": {"a": 1, "c": 3}, "list": [1], "empty": {}});
        let expected = json!({"gone": null, "unset": null, "map": {"b": null, "c": 3}, "list": [1], "empty": {}});
        assert_eq!(patch(&old, new).unwrap().into_json(), expected);
    }

    #[test]
    fn only_conditions_have_no_order() {
        let [a, b] = ["A", "B"].map(|name| json!({"type": name, "status": "True"}));
        let known = json!({"peers": [{"conditions": [a, b]}], "ranking": ["x", "y"], "load": 1});
        let same = json!({"peers": [{"conditions": [b, a]}], "ranking": ["x", "y"], "load": 1.0});
        assert!(patch(&known, same.clone()).is_none());
        let mut reranked = same;
        reranked["ranking"] = json!(["y", "x"]);
        assert_eq!(
            patch(&known, reranked).unwrap().into_json(),
            json!({"ranking": ["y", "x"]})
        );
    }

    #[test]
    fn a_kept_entry_is_found_also_if_the_type_sorts_its_list_and_rounds_its_times() {
        let stored = json!({"list": [{"name": "z", "port": 1}, {"name": "a", "at": "2030-01-01T01:00:00.5+01:00", "port": 2}]});
        let known = json!({"list": [{"name": "a", "at": "2030-01-01T00:00:00Z"}, {"name": "z"}]});
        let wanted = json!({"list": [known["list"][0], {"name": "m"}, known["list"][1]]});
        let mut patch = patch(&known, wanted).unwrap();
        assert!(patch.has_kept_entries());
        patch.restore_kept_entries(&stored);
        assert_eq!(
            patch.into_json(),
            json!({"list": [stored["list"][1], {"name": "m"}, stored["list"][0]]})
        );
    }
}
