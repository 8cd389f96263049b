//! Recognises a copy of another object. It still has that one's uid or `resourceVersion`, so the
//! server refuses it with a 409 that no retry ends.

use serde_json::Value;

use super::state::Context;
use crate::{
    cluster::{Key, Kind},
    controller::write::Address,
    error::{Error, Result},
    object::digest,
};

const REMEDY: &str = "give a copy new `metadata`, with no uid and no resourceVersion";

impl<K: Kind> Context<K> {
    /// Fails if a cache has the uid in `body` under another key.
    pub(super) fn check_not_a_copy(&self, address: &Address, body: &Value) -> Result<()> {
        match self.cached_key_of(address, body) {
            Some(original) if original != address.key => Err(copy_of(address, &original)),
            _ => Ok(()),
        }
    }

    /// Turns the 409 of an apply into an error that is not retried quietly, if it would never end.
    pub(super) fn explain_conflict(
        &self,
        address: &Address,
        body: &Value,
        conflict: Error,
    ) -> Error {
        match self.cached_key_of(address, body) {
            Some(original) if original == address.key => return conflict,
            Some(original) => return copy_of(address, &original),
            None => {}
        }
        let uid = body["metadata"]["uid"].as_str();
        let version = body["metadata"]["resourceVersion"].as_str();
        if uid.is_none() && version.is_none() {
            return conflict;
        }
        // After a real conflict the caller reads again, and so has other preconditions.
        let attempt = (
            self.key(),
            &address.resource.kind,
            &address.key,
            uid,
            version,
        );
        if self.controller.memory.refused_preconditions.insert(attempt) {
            return conflict;
        }
        Error::config(format!(
            "cannot apply {address}: its uid or resourceVersion was refused twice, so it is out of \
             date or was copied from another object; read it again, or {REMEDY}"
        ))
    }

    /// Where a cache has the object with the uid in `body`.
    fn cached_key_of(&self, address: &Address, body: &Value) -> Option<Key> {
        let uid = digest(Some(body["metadata"]["uid"].as_str()?));
        let Address { resource, key } = address;
        let caches = self
            .controller
            .cluster
            .caches
            .of_resource(&resource.group, &resource.plural);
        if caches
            .iter()
            .any(|cache| cache.cached_revision(key).map(|cached| cached.uid) == Some(uid))
        {
            return Some(key.clone());
        }
        caches.iter().find_map(|cache| cache.key_of_uid(uid))
    }
}

fn copy_of(address: &Address, original: &Key) -> Error {
    Error::config(format!(
        "cannot apply {address}: it has the uid of {original}, which it was copied from; {REMEDY}"
    ))
}
