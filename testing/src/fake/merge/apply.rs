//! How server-side apply merges a configuration into the live object.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Shape;
use crate::fake::{base::Json, schema::ListType};

pub(super) fn merge(live: &mut Value, config: &Value, shape: Shape<'_>) {
    match config {
        Value::Object(members) if !shape.is_atomic() => {
            if !live.is_object() {
                *live = json!({});
            }
            for (key, member) in members {
                merge(live.at(key), member, shape.member(key));
            }
        }
        Value::Array(items) if shape.list_type() != ListType::Atomic => {
            *live = merge_items(live.take(), items, shape)
        }
        // Null claims a container without saying anything about what is in it.
        Value::Null if live.is_object() && !shape.is_atomic() => {}
        Value::Null if live.is_array() && shape.list_type() != ListType::Atomic => {}
        _ => *live = config.clone(),
    }
}

/// The applied items come out in their own order, and the others stay between them where they were.
fn merge_items(live: Value, config: &[Value], shape: Shape<'_>) -> Value {
    let list = shape.list_type();
    let ids = config
        .iter()
        .map(|item| shape.item_id(&list, item).unwrap_or_default());
    let position: BTreeMap<_, _> = ids.zip(0..).collect();
    // The live item that each applied one merges into.
    let mut applied = vec![Value::Null; config.len()];
    // The other live items, by how many applied ones come before them.
    let mut foreign = vec![Vec::new(); config.len() + 1];
    let mut after = 0;
    let live = match live {
        Value::Array(items) => items,
        _ => Vec::new(),
    };
    for item in live {
        match shape.item_id(&list, &item).and_then(|id| position.get(&id)) {
            Some(&index) => {
                applied[index] = item;
                after = after.max(index + 1);
            }
            None => foreign[after].push(item),
        }
    }
    let mut foreign = foreign.into_iter();
    let mut merged = foreign.next().unwrap_or_default();
    for ((mut item, config), following) in applied.into_iter().zip(config).zip(foreign) {
        merge(&mut item, config, shape.item());
        merged.push(item);
        merged.extend(following);
    }
    merged.into()
}
