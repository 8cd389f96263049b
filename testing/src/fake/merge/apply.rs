//! How server-side apply merges a configuration into the live object, and removes what a manager
//! has stopped applying.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Shape, fields::Fields};
use crate::fake::base::Json;

pub(super) fn merge(live: &mut Value, config: &Value, shape: Shape<'_>) {
    let has_parts =
        shape.is_granular(live) && (live.members().next().is_some() || !live.items().is_empty());
    match config {
        Value::Object(members) if shape.is_granular(config) => {
            if !live.is_object() {
                *live = json!({});
            }
            for (key, member) in members {
                merge(live.at(key), member, shape.member(key));
            }
        }
        Value::Array(items) if shape.is_granular(config) => {
            *live = merge_items(live.items(), items, shape).into()
        }
        // Null claims a container without saying anything about what is in it.
        Value::Null if has_parts => {}
        _ => *live = config.clone(),
    }
}

/// The applied items come out in their own order, and the others stay near where they were.
fn merge_items(live: &[Value], config: &[Value], shape: Shape<'_>) -> Vec<Value> {
    let live_ids: Vec<_> = live.iter().map(|item| shape.item_id(item)).collect();
    let config_ids: Vec<_> = config.iter().map(|item| shape.item_id(item)).collect();
    let is_applied: BTreeSet<_> = config_ids.iter().collect();
    let mut by_id = BTreeMap::new();
    for (id, item) in live_ids.iter().zip(live) {
        // Live items that share a key are all replaced.
        by_id
            .entry(id)
            .and_modify(|twice| *twice = &Value::Null)
            .or_insert(item);
    }
    let mut shared = config_ids
        .iter()
        .filter(|id| by_id.contains_key(id))
        .peekable();

    let mut merged = Vec::new();
    let mut live = live_ids.iter().zip(live).peekable();
    for (id, applied) in config_ids.iter().zip(config) {
        // The live list is read up to the next item that both have.
        let next_shared = shared.peek().copied();
        while let Some((passed, item)) = live.next_if(|(live_id, _)| {
            !is_applied.contains(live_id) || next_shared.is_some_and(|next| next != *live_id)
        }) {
            if !is_applied.contains(passed) {
                merged.push(item.clone());
            }
        }
        live.next_if(|(live_id, _)| *live_id == id || next_shared.is_none());
        shared.next_if(|next| *next == id);
        let mut item = by_id.get(id).map_or(Value::Null, |&item| item.clone());
        merge(&mut item, applied, shape.item());
        merged.push(item);
    }
    merged.extend(
        live.filter(|(id, _)| !is_applied.contains(id))
            .map(|(_, item)| item.clone()),
    );
    merged
}

/// Removes what a manager had applied `before`, unless it is still `owned` by anyone.
///
/// What nobody owns, such as a default, stays unless it is inside something that goes.
pub(super) fn prune(merged: &mut Value, shape: Shape<'_>, before: &Fields, owned: Fields) {
    let present = |value: &Value| Fields::claimed(value, shape).with_parents(shape);
    let without = |fields: &Fields| {
        let mut value = merged.clone();
        remove(&mut value, shape, fields);
        value
    };
    let before = before.clone().with_parents(shape);
    let all = present(merged);

    let mut unwanted = all.clone();
    unwanted.subtract(&present(&without(&before)));
    unwanted.subtract(&owned.with_parents(shape));

    let mut gone = all;
    gone.subtract(&present(&without(&unwanted)));
    remove(merged, shape, &gone.intersection(&before));
}

/// As on a real server, a container that this empties becomes null, which a schema may then refuse.
fn remove(value: &mut Value, shape: Shape<'_>, fields: &Fields) {
    if fields.children.is_empty() || !shape.is_granular(value) {
        return;
    }
    let stays = |id: String, part: &mut Value, shape| match fields.children.get(&id) {
        Some(inner) if inner.member => false,
        Some(inner) => {
            remove(part, shape, inner);
            true
        }
        None => true,
    };
    match value {
        Value::Object(members) => {
            members.retain(|key, member| stays(["f:", key].concat(), member, shape.member(key)))
        }
        Value::Array(items) => {
            items.retain_mut(|item| stays(shape.item_id(item), item, shape.item()))
        }
        _ => {}
    }
    if value.members().next().is_none() && value.items().is_empty() {
        *value = Value::Null;
    }
}
