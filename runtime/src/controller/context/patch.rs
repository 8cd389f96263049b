//! Changes a part of an object by a merge patch.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{skip::shows_everything, state::Context};
use crate::{
    cluster::Kind,
    controller::write::{Address, is_dynamic, to_json},
    error::{Error, Result},
};

impl<K: Kind> Context<K> {
    /// Changes `object` by a JSON merge patch, and returns it as stored. A null removes a field, and a
    /// list is replaced whole. Its kind must be in `writes` or `owns`.
    ///
    /// It never creates the object, and never changes another of the same name. A field that the
    /// kind lacks is an error. Nothing is sent if the cache shows that it would change nothing,
    /// which a type of your own can show only of its metadata.
    ///
    /// ```
    /// use serde_json::json;
    /// use trimtab::{k8s_openapi::api::{apps::v1::Deployment, core::v1::Service}, prelude::*};
    ///
    /// async fn pause(cx: &Context<Service>) -> Outcome {
    ///     if let Some(deployment) = cx.get::<Deployment>(cx.key().clone()).await? {
    ///         cx.patch(&*deployment, json!({"spec": {"paused": true}})).await?;
    ///     }
    ///     Ok(Action::done())
    /// }
    /// ```
    pub async fn patch<T: Kind + Serialize>(
        &self,
        object: &T,
        patch: impl Serialize,
    ) -> Result<T, Error> {
        let mut patch = to_json("the patch", &patch)?;
        if !patch.is_object()
            || patch
                .get("metadata")
                .is_some_and(|metadata| !metadata.is_object())
        {
            return Err(Error::config(
                "only a merge patch is taken, which must be an object, as must its `metadata`",
            ));
        }
        let address = self.address_of(object).await?;
        if !is_dynamic::<T>() {
            self.check_declared(&address, "patch")?;
        }
        if let Some(uid) = &object.meta().uid {
            patch["metadata"]["uid"] = json!(uid);
        }
        if let Some(unchanged) = self.unchanged_by(&address, &patch)? {
            return Ok(unchanged);
        }
        let status = patch.get("status").cloned();
        let reply = Box::pin(self.send_patch(&address, patch)).await?;
        if status.is_some_and(|status| !has(&reply["status"], &status)) {
            return Err(Error::config(format!(
                "the server has ignored the `status` in a patch of {address}; \
                 use `set_status`, or `patch_status` of an `Api`"
            )));
        }
        address.decode_reply(&reply)
    }

    async fn send_patch(&self, address: &Address, patch: Value) -> Result<Value> {
        const WHAT: &str = "patch fields";
        if self.is_own(address) {
            self.patch_own(WHAT, None, patch).await
        } else {
            // Clusters store this name. Under the controller's own, `takes_over` could hand the
            // fields to an apply, which would remove them.
            let manager = format!("{}/patch", self.controller.name);
            self.writer()
                .merge_patch_as(&manager, WHAT, address, None, &patch)
                .await
        }
    }

    fn unchanged_by<T: Kind + Serialize>(
        &self,
        address: &Address,
        patch: &Value,
    ) -> Result<Option<T>> {
        let Some(kind) = self.cache_for_skipping::<T>(address) else {
            return Ok(None);
        };
        // The cache may be behind, and then nothing else would tell this key.
        let read = kind
            .tracker
            .track_key(self.key().clone(), address.key.clone());
        let Some(cached) = kind.cache.peek(&address.key) else {
            return Ok(None);
        };
        let object = kind.cache.informer().store().codec().read(cached.value);
        let stored = to_json("the cached object", &*object)?;
        let mut members = patch.as_object().into_iter().flatten();
        let is_done = members.all(|(name, member)| {
            (shows_everything::<T>() || name == "metadata") && has(&stored[name], member)
        });
        if !is_done || patch["metadata"].get("managedFields").is_some() {
            return Ok(None);
        }
        if !self.is_own(address) {
            self.keep(read);
        }
        Ok(Some(Arc::unwrap_or_clone(object)))
    }
}

/// Whether `stored` is as `patch` would leave it.
fn has(stored: &Value, patch: &Value) -> bool {
    match patch {
        // A map that has no entries is absent.
        Value::Object(members)
            if stored.is_object() || (stored.is_null() && !members.is_empty()) =>
        {
            members
                .iter()
                .all(|(name, member)| has(&stored[name], member))
        }
        _ => stored == patch,
    }
}
