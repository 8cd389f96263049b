//! Asks the server what writes did.
//!
//! It is a consistent list under the cache's own selectors, so the server decides what is in scope,
//! and it needs no permission that the informer lacks. Unlike a 404, the list's `resourceVersion`
//! tells when an object was known to be gone.

use std::collections::BTreeMap;

use crate::cluster::{
    api::Key,
    wire::{Collection, Listed, Pages, ReadError, object_head},
};

/// What the server holds now.
pub(super) struct LiveState {
    /// The `resourceVersion` of the list.
    pub(super) listed_at: u64,
    /// The highest `resourceVersion` of an object in it.
    pub(super) newest: Option<u64>,
    /// Each candidate with its `resourceVersion`, or with `None` if the list lacks it.
    pub(super) candidates: BTreeMap<Key, Option<u64>>,
}

/// `None` if the server's `resourceVersion`s are not numbers.
pub(super) async fn live_check(
    collection: Collection,
    mut candidates: BTreeMap<Key, Option<u64>>,
) -> Result<Option<LiveState>, ReadError> {
    let mut pages = Pages::new(collection);
    let mut newest = None;
    loop {
        match pages.next().await? {
            Listed::Item(frame) => {
                let object = object_head(&frame)?;
                let Ok(resource_version) = object.resource_version.parse::<u64>() else {
                    return Ok(None);
                };
                if let Some(found) = candidates.get_mut(&object.key) {
                    *found = Some(resource_version);
                }
                newest = newest.max(Some(resource_version));
            }
            Listed::End { resource_version } => {
                let Ok(listed_at) = resource_version.parse() else {
                    return Ok(None);
                };
                return Ok(Some(LiveState {
                    listed_at,
                    newest,
                    candidates,
                }));
            }
        }
    }
}
