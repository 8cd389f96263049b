//! The identity of an item in a list, on which merging, ratcheting and the check for duplicates
//! agree.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ListType, Schema};
use crate::fake::base::{Json, item_id};

impl Schema {
    /// Names an item of this list as `managedFields` does. `None` in an atomic list.
    pub(crate) fn item_id(&self, item: &Value) -> Option<String> {
        match &self.list_type {
            ListType::Atomic => None,
            ListType::Set => Some(format!("v:{item}")),
            ListType::Map(keys) => {
                let default = |key: &str| self.items.as_ref()?.member(key)?.default.clone();
                Some(item_id(item, keys.iter().map(String::as_str), default))
            }
        }
    }

    /// Only the items of a `map` list have a past.
    pub(super) fn pairs_items(&self) -> bool {
        matches!(self.list_type, ListType::Map(_))
    }

    /// Each item of a list with what it was in `old`.
    pub(super) fn paired<'a>(
        &'a self,
        items: &'a [Value],
        old: Option<&'a Value>,
    ) -> impl Iterator<Item = (&'a Value, Option<&'a Value>)> {
        let old = old.filter(|_| self.pairs_items());
        let old = old.into_iter().flat_map(Json::items);
        let by_id: BTreeMap<_, _> = old.map(|item| (self.item_id(item), item)).collect();
        items.iter().map(move |item| {
            let before = (!by_id.is_empty()).then(|| by_id.get(&self.item_id(item)));
            (item, before.flatten().copied())
        })
    }
}
