//! The status of the reconciled object.

use std::{hash::Hash, sync::Arc};

use serde::Serialize;
use serde_json::{Value, json};

use super::state::Context;
use crate::{
    cluster::Kind,
    controller::write::{StatusPatch, is_equivalent, to_json},
    error::{Error, Result, short_name},
};

impl<K: Kind + Serialize> Context<K> {
    /// Makes `status` the reconciled object's status. If it is that already, no request is sent. A
    /// field that `status` lacks is removed, so start from the object's own if others write to it
    /// too. What the Rust type does not know stays, also in a list's entries that have not changed.
    /// The order of conditions is no change.
    ///
    /// Fails with [`ErrorKind::Conflict`](crate::ErrorKind::Conflict) if the object has changed
    /// since this run saw it, so a decision made on an old state is never stored. A field that the
    /// kind's schema lacks is an error too.
    pub async fn set_status<S: Serialize>(&self, status: S) -> Result<(), Error> {
        let Value::Object(wanted) = to_json("the status", &status)? else {
            return Err(Error::config(format!(
                "{} is no status, which must serialize as an object",
                short_name::<S>()
            )));
        };
        let known = self.status()?;
        match StatusPatch::new(&known, wanted) {
            Some(patch) => Box::pin(self.patch_status(patch)).await,
            None => Ok(()),
        }
    }

    async fn patch_status(&self, mut patch: StatusPatch<'_>) -> Result<()> {
        if patch.has_kept_entries()
            && let Some(stored) = self.stored_status().await?
        {
            patch.restore_kept_entries(&stored);
        }
        self.write_status(patch.into_json()).await
    }

    pub(super) async fn write_status(&self, patch: Value) -> Result<()> {
        let body = json!({"status": patch});
        self.patch_own("set the status", Some("status"), body)
            .await?;

        // The next run is likely to start from this state, and then need not ask for it.
        if let Some(reply) = self.last_reply()
            && self
                .status()
                .is_ok_and(|known| is_equivalent(&known, &reply["status"]))
        {
            self.controller
                .memory
                .whole_statuses
                .insert(self.state_id()?);
        }
        Ok(())
    }

    /// The status with the fields that `K` lacks. `None` if it is known to lack none, or if the
    /// object has changed, so that the patch will be refused anyway.
    pub(super) async fn stored_status(&self) -> Result<Option<Value>> {
        if let Some(reply) = self.last_reply() {
            return Ok(Some(reply["status"].clone()));
        }
        if self
            .controller
            .memory
            .whole_statuses
            .contains(self.state_id()?)
        {
            return Ok(None);
        }
        let live: Option<Value> = self.writer().list_one(&self.own_address()?).await?;
        let version = self.resource_version()?;
        let same = live.filter(|live| live["metadata"]["resourceVersion"] == version);
        Ok(same.map(|same| same["status"].clone()))
    }

    /// The uid and the `resourceVersion` that this run saw last.
    fn state_id(&self) -> Result<impl Hash> {
        Ok((self.object()?.meta().uid.clone(), self.resource_version()?))
    }

    /// The stored status as `K` sees it. Fields that `K` does not know are someone else's, and stay
    /// out of every patch.
    pub(super) fn status(&self) -> Result<Arc<Value>> {
        let subject = self.object()?;
        let mut seen = self.seen.lock();
        let Some(seen) = &mut *seen else {
            return Ok(Arc::default());
        };
        if let Some(status) = &seen.status {
            return Ok(status.clone());
        }
        let latest = seen
            .last_reply
            .as_ref()
            .and_then(|reply| K::deserialize(&**reply).ok());
        let mut object = to_json("the object", latest.as_ref().unwrap_or(&subject))?;
        let status = Arc::new(
            object
                .get_mut("status")
                .map(Value::take)
                .unwrap_or_default(),
        );
        seen.status = Some(status.clone());
        Ok(status)
    }
}
