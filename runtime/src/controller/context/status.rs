//! The status of the reconciled object, and its conditions.

use std::{hash::Hash, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::state::Context;
use crate::{
    cluster::Kind,
    controller::write::{StatusPatch, is_equivalent, to_json},
    error::{Error, Result, short_name, truncated},
};

/// The limit of a condition's message.
const LONGEST_MESSAGE: usize = 32_768;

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
        let body = json!({"status": patch.into_json()});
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
    async fn stored_status(&self) -> Result<Option<Value>> {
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

    /// A condition for `status.conditions`, about the object's current generation. Its
    /// `lastTransitionTime` stays as it is stored for as long as `status` does. A `status` of
    /// `None` is `Unknown`. A message is cut at 32,768 bytes, which is the server's limit.
    pub fn condition(
        &self,
        kind: &str,
        status: impl Into<Option<bool>>,
        reason: &str,
        message: impl AsRef<str>,
    ) -> Condition {
        let status = status
            .into()
            .map_or("Unknown", |status| if status { "True" } else { "False" });
        let stored = self.status().unwrap_or_default();
        let mut conditions = stored["conditions"].as_array().into_iter().flatten();
        let same =
            conditions.find(|condition| condition["type"] == kind && condition["status"] == status);
        let since =
            same.and_then(|condition| Time::deserialize(&condition["lastTransitionTime"]).ok());
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: truncated(message.as_ref(), LONGEST_MESSAGE).to_owned(),
            observed_generation: self
                .object()
                .ok()
                .and_then(|object| object.meta().generation),
            last_transition_time: since.unwrap_or_else(|| {
                Time(Timestamp::from_second(self.now().as_second()).unwrap_or_default())
            }),
        }
    }

    /// The stored status as `K` sees it. Fields that `K` does not know are someone else's, and stay
    /// out of every patch.
    fn status(&self) -> Result<Arc<Value>> {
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
