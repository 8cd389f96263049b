//! Strategic merge patch: a merge patch in which some lists merge by key, with `$` directives to
//! steer it.

use serde_json::{Value, json};

use super::Shape;
use crate::fake::{
    base::{Failure, Json},
    schema::ListType,
};

pub(crate) fn merge(target: &mut Value, patch: &Value, shape: Shape<'_>) -> Result<(), Failure> {
    match patch["$patch"].as_str() {
        None | Some("merge") if target.is_object() => {}
        // Merging into what is not an object starts from nothing, as replacing does.
        None | Some("merge" | "replace") => *target = json!({}),
        Some("delete") => {
            *target = json!({});
            return Ok(());
        }
        Some(other) => return Err(Failure::new(400, format!("unknown patch type: {other}"))),
    }
    if let Some(retained) = patch["$retainKeys"].as_array()
        && let Some(members) = target.as_object_mut()
    {
        members.retain(|key, _| retained.iter().any(|retained| retained == key));
    }
    for (key, value) in patch.members().filter(|(key, _)| !key.starts_with('$')) {
        let shape = shape.member(key);
        match value {
            Value::Null => {
                target.unset(key);
            }
            Value::Object(_) => merge(target.at(key), value, shape)?,
            Value::Array(items) if shape.list_type() != ListType::Atomic => {
                let merged = merge_list(target[key].items().to_vec(), items, shape)?;
                target.set(key, merged);
            }
            _ => target.set(key, value.clone()),
        }
    }
    for (directive, listed) in patch.members() {
        let Some((directive, key)) = directive.split_once('/') else {
            continue;
        };
        let Some(Value::Array(items)) = target.get_mut(key) else {
            continue;
        };
        match directive {
            "$deleteFromPrimitiveList" => items.retain(|item| !listed.items().contains(item)),
            "$setElementOrder" => reorder(items, listed.items(), &shape.member(key).list_type()),
            _ => {}
        }
    }
    Ok(())
}

/// Unlike an apply, a strategic patch goes by the first key alone.
fn identity<'a>(item: &'a Value, list: &ListType) -> &'a Value {
    match list {
        ListType::Map(keys) => keys.first().map_or(item, |key| &item[&**key]),
        _ => item,
    }
}

fn merge_list(
    mut items: Vec<Value>,
    patch: &[Value],
    shape: Shape<'_>,
) -> Result<Vec<Value>, Failure> {
    let list = shape.list_type();
    let is_directive = |entry: &&Value| entry.get("$patch").is_some();
    for directive in patch.iter().filter(is_directive) {
        match directive["$patch"].text() {
            "replace" => items.clear(),
            "delete" => items.retain(|item| identity(item, &list) != identity(directive, &list)),
            other => return Err(Failure::new(400, format!("unknown patch type: {other}"))),
        }
    }
    // A new item goes right after the one that precedes it in the patch, and so first if there is
    // none.
    let mut next = 0;
    for entry in patch.iter().filter(|entry| !is_directive(entry)) {
        let id = identity(entry, &list);
        if id.is_null() {
            return Err(Failure::unclassified(format!(
                "map: {entry} does not contain declared merge key"
            )));
        }
        let existing = items.iter().position(|item| identity(item, &list) == id);
        if existing.is_none() {
            items.insert(next, id.clone());
        }
        let index = existing.unwrap_or(next);
        if entry.is_object() {
            merge(&mut items[index], entry, shape.item())?;
        }
        next = index + 1;
    }
    Ok(items)
}

/// Sorts the items that `order` names among their own positions.
fn reorder(items: &mut [Value], order: &[Value], list: &ListType) {
    let rank = |item: &Value| {
        order
            .iter()
            .position(|named| identity(named, list) == identity(item, list))
    };
    let slots: Vec<_> = (0..items.len())
        .filter(|&index| rank(&items[index]).is_some())
        .collect();
    let mut named: Vec<_> = slots.iter().map(|&index| items[index].take()).collect();
    named.sort_by_cached_key(rank);
    for (index, item) in slots.into_iter().zip(named) {
        items[index] = item;
    }
}
