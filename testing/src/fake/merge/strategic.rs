//! Strategic merge patch: a merge patch in which some lists merge by key, with `$` directives to
//! steer it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Shape;
use crate::fake::base::{Failure, Json};

/// `target` and `patch` are objects.
pub(crate) fn merge(target: &mut Value, patch: &Value, shape: Shape<'_>) -> Result<(), Failure> {
    match patch["$patch"].as_str() {
        None | Some("merge") => {}
        Some("replace") => *target = json!({}),
        Some("delete") => {
            *target = json!({});
            return Ok(());
        }
        Some(other) => return Err(unknown_directive(other)),
    }
    if let Some(retained) = patch["$retainKeys"].as_array()
        && let Some(members) = target.as_object_mut()
    {
        members.retain(|key, _| retained.iter().any(|retained| retained == key));
    }
    let mut orders = Vec::new();
    for (directive, listed) in patch.members() {
        match directive.split_once('/') {
            Some(("$setElementOrder", key)) => orders.push((key, listed, target[key].clone())),
            Some(("$deleteFromPrimitiveList", key)) => {
                if let Some(Value::Array(items)) = target.get_mut(key) {
                    items.retain(|item| !listed.items().contains(item));
                }
            }
            _ => {}
        }
    }
    for (key, value) in patch.members().filter(|(key, _)| !is_directive(key)) {
        if shape.patch_replaces(key) {
            target.unset(key);
        }
        let shape = shape.member(key);
        match (target.get_mut(key), value, shape.patch_key()) {
            (Some(inner @ Value::Object(_)), Value::Object(_), _) => merge(inner, value, shape)?,
            (Some(Value::Array(items)), Value::Array(patch), Some(by)) => {
                *items = merge_list(std::mem::take(items), patch, by, shape.item())?;
            }
            _ => match without_directives(value) {
                Some(value) => target.set(key, value),
                None => drop(target.unset(key)),
            },
        }
    }
    for (key, order, before) in orders {
        if let Some(Value::Array(items)) = target.get_mut(key) {
            let by = shape.member(key).patch_key().unwrap_or_default();
            let before = positions(before.items(), by);
            *items = arrange(std::mem::take(items), order.items(), &before, by);
        }
    }
    Ok(())
}

fn is_directive(key: &str) -> bool {
    let name = key.split_once('/').map_or(key, |(name, _)| name);
    matches!(
        name,
        "$patch" | "$retainKeys" | "$setElementOrder" | "$deleteFromPrimitiveList"
    )
}

fn unknown_directive(name: &str) -> Failure {
    Failure::new(400, format!("unknown patch type: {name}"))
}

/// What a part of a patch adds where there is nothing to merge it into.
fn without_directives(patch: &Value) -> Option<Value> {
    match patch {
        Value::Null => None,
        Value::Object(members) if members.contains_key("$patch") => None,
        Value::Object(members) => {
            let members = members.iter().filter(|(key, _)| !is_directive(key));
            let kept =
                members.filter_map(|(key, value)| Some((key.clone(), without_directives(value)?)));
            Some(kept.collect())
        }
        Value::Array(items) => Some(items.iter().filter_map(without_directives).collect()),
        scalar => Some(scalar.clone()),
    }
}

fn identity(item: &Value, by: &str) -> String {
    if by.is_empty() { item } else { &item[by] }.to_string()
}

/// Where each identity first occurs.
fn positions(items: &[Value], by: &str) -> BTreeMap<String, usize> {
    let mut positions = BTreeMap::new();
    for (index, item) in items.iter().enumerate() {
        positions.entry(identity(item, by)).or_insert(index);
    }
    positions
}

fn merge_list(
    mut items: Vec<Value>,
    patch: &[Value],
    by: &str,
    shape: Shape<'_>,
) -> Result<Vec<Value>, Failure> {
    let (directives, entries): (Vec<_>, Vec<_>) = patch
        .iter()
        .cloned()
        .partition(|entry| entry.get("$patch").is_some());
    let mut deleted = BTreeSet::new();
    for directive in &directives {
        match directive["$patch"].text() {
            "replace" => return Ok(entries),
            "delete" => deleted.insert(identity(directive, by)),
            other => return Err(unknown_directive(other)),
        };
    }
    items.retain(|item| !deleted.contains(&identity(item, by)));

    let before = positions(&items, by);
    let mut found = before.clone();
    for entry in &entries {
        if !by.is_empty() && entry.get(by).is_none() {
            let why = format!("map: {entry} does not contain declared merge key: {by}");
            return Err(Failure::unclassified(why));
        }
        let index = *found.entry(identity(entry, by)).or_insert(items.len());
        match items.get_mut(index) {
            Some(item) if entry.is_object() => merge(item, entry, shape)?,
            Some(_) => {}
            None => items.extend(without_directives(entry)),
        }
    }
    Ok(arrange(items, &entries, &before, by))
}

/// The items that `order` names come out in that order. Another goes before one of them only if it
/// was there `before`.
fn arrange(
    items: Vec<Value>,
    order: &[Value],
    before: &BTreeMap<String, usize>,
    by: &str,
) -> Vec<Value> {
    let order = positions(order, by);
    let rank = |item: &Value| order.get(&identity(item, by));
    let was_at = |item: &Value| before.get(&identity(item, by));
    let (mut named, mut others): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| rank(item).is_some());
    named.sort_by_cached_key(rank);
    others.sort_by_cached_key(|item| was_at(item).copied().unwrap_or(usize::MAX));

    let mut arranged = Vec::new();
    let mut others = others.into_iter().peekable();
    for item in named {
        let precedes = |other: &Value| {
            was_at(other)
                .zip(was_at(&item))
                .is_some_and(|(other, own)| other < own)
        };
        while let Some(other) = others.next_if(precedes) {
            arranged.push(other);
        }
        arranged.push(item);
    }
    arranged.extend(others);
    arranged
}
