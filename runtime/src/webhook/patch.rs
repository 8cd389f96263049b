//! The JSON patch of a mutation.
//!
//! The Rust type may lack fields of the object, and may add defaults. So the object is serialized
//! before and after the mutation, only that difference is merged into the object as it was sent, and
//! the patch leads from the one that was sent to the merged one.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use json_patch::Patch;
use serde_json::{Map, Value, value::RawValue};

/// Enough to pass over `managedFields` and most of a `spec`. Each level scans its text once more.
const NARROWED_LEVELS: u8 = 2;

pub(super) fn patch(sent: &RawValue, before: &Value, after: &Value) -> serde_json::Result<Patch> {
    let sent = changed_part(sent, before, after, NARROWED_LEVELS)?;
    let mut merged = sent.clone();
    merge(&mut merged, before, after);
    Ok(json_patch::diff(&sent, &merged))
}

/// Decodes `sent` without the members that the mutation has left alone.
fn changed_part(
    sent: &RawValue,
    before: &Value,
    after: &Value,
    levels: u8,
) -> serde_json::Result<Value> {
    let text = sent.get();
    if levels == 0 || !(text.starts_with('{') && before.is_object() && after.is_object()) {
        return serde_json::from_str(text);
    }
    let mut part = Map::new();
    for (name, member) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text)? {
        if before.get(&name) != after.get(&name) {
            let member = changed_part(member, &before[&name], &after[&name], levels - 1)?;
            part.insert(name, member);
        }
    }
    Ok(Value::Object(part))
}

fn merge(sent: &mut Value, before: &Value, after: &Value) {
    if before == after {
        return;
    }
    match (sent, before, after) {
        (Value::Object(sent), Value::Object(before), Value::Object(after)) => {
            for name in before.keys().filter(|name| !after.contains_key(*name)) {
                sent.remove(name);
            }
            for (name, member) in after {
                match before.get(name) {
                    Some(old) if old == member => {}
                    Some(old) => merge(sent.entry(name).or_insert(Value::Null), old, member),
                    // An object that was sent here holds only what the type does not know.
                    None => match sent.get_mut(name) {
                        Some(sent @ Value::Object(_)) => {
                            merge(sent, &Value::Object(Map::new()), member)
                        }
                        _ => {
                            sent.insert(name.clone(), member.clone());
                        }
                    },
                }
            }
        }
        (Value::Array(sent), Value::Array(before), Value::Array(after))
            if sent.len() == before.len() =>
        {
            let merged =
                after
                    .iter()
                    .zip(origins(before, after))
                    .map(|(item, origin)| match origin {
                        // A set of strings may have been sorted, so only objects go by position.
                        Some(origin) if item.is_object() || item.is_array() => {
                            let mut kept = sent[origin].take();
                            merge(&mut kept, &before[origin], item);
                            kept
                        }
                        _ => item.clone(),
                    });
            *sent = merged.collect();
        }
        (sent, _, after) => sent.clone_from(after),
    }
}

/// For each item of `after`, the item of `before` that it was, so that unknown fields move with it.
fn origins(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let mut pairs = Pairs {
        before,
        after,
        origins: vec![None; after.len()],
        is_taken: vec![false; before.len()],
    };
    if before.len() == after.len() {
        pairs.by(|index, item| Some((index, item.clone())));
    }
    pairs.by(|_, item| Some(item.clone()));
    pairs.by(|_, item| item.get("name").cloned());
    // One that has only been renamed.
    pairs.by(|_, item| {
        let mut rest = item.as_object()?.clone();
        rest.remove("name")?;
        (!rest.is_empty()).then_some(rest)
    });
    // One that has no name was changed in place, if it still follows the same item.
    let before_follows =
        last_before((0..before.len()).map(|index| pairs.is_taken[index].then_some(index)));
    let after_follows = last_before(pairs.origins.iter().copied());
    pairs.by_sides(
        |index, item| item.get("name").is_none().then_some(before_follows[index]),
        |index, item| item.get("name").is_none().then_some(after_follows[index]),
    );
    pairs.origins
}

/// For each place, the latest `Some` up to there.
fn last_before(places: impl Iterator<Item = Option<usize>>) -> Vec<Option<usize>> {
    let mut last = None;
    places
        .map(|place| {
            last = place.or(last);
            last
        })
        .collect()
}

struct Pairs<'a> {
    before: &'a [Value],
    after: &'a [Value],
    origins: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Pairs<'_> {
    /// Pairs, in order, the items that are left and have the same key.
    fn by<Key: Eq + std::hash::Hash>(&mut self, key: impl Fn(usize, &Value) -> Option<Key>) {
        self.by_sides(&key, &key);
    }

    fn by_sides<Key: Eq + std::hash::Hash>(
        &mut self,
        key_before: impl Fn(usize, &Value) -> Option<Key>,
        key_after: impl Fn(usize, &Value) -> Option<Key>,
    ) {
        let mut free: HashMap<Key, VecDeque<usize>> = HashMap::default();
        for (index, item) in self.before.iter().enumerate() {
            if !self.is_taken[index]
                && let Some(key) = key_before(index, item)
            {
                free.entry(key).or_default().push_back(index);
            }
        }
        for (index, item) in self.after.iter().enumerate() {
            if self.origins[index].is_none()
                && let Some(origin) =
                    key_after(index, item).and_then(|key| free.get_mut(&key)?.pop_front())
            {
                self.origins[index] = Some(origin);
                self.is_taken[origin] = true;
            }
        }
    }
}

#[cfg(test)]
mod tests;
