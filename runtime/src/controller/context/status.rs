//! The status of the reconciled object, and its conditions.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{manifest::to_json, state::Context};
use crate::{
    cluster::Kind,
    error::{Error, Result, short_name, truncated},
};

/// The limit of a condition's message.
const LONGEST_MESSAGE: usize = 32_768;

impl<K: Kind + Serialize> Context<K> {
    /// Makes `status` the reconciled object's status. If it is that already, no request is sent. A
    /// field that `status` lacks is removed, so start from the object's own if others write to it
    /// too.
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
        let patch = difference(self.status()?.as_object().unwrap_or(&Map::new()), wanted);
        if patch.is_empty() {
            Ok(())
        } else {
            self.patch_own("set the status", Some("status"), json!({"status": patch}))
                .await
        }
    }

    /// A condition for `status.conditions`, about the object's current generation. Its
    /// `lastTransitionTime` stays as it is stored for as long as `status` does. A `status` of
    /// `None` is `Unknown`.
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
        Ok(seen
            .status
            .insert(Arc::new(
                object
                    .get_mut("status")
                    .map(Value::take)
                    .unwrap_or_default(),
            ))
            .clone())
    }
}

/// The merge patch from `old` to `new`, where null and absent are the same.
fn difference(old: &Map<String, Value>, new: Map<String, Value>) -> Map<String, Value> {
    let removed = old
        .iter()
        .filter(|(field, value)| !value.is_null() && !new.contains_key(*field));
    let mut patch: Map<_, _> = removed
        .map(|(field, _)| (field.clone(), Value::Null))
        .collect();
    for (field, value) in new {
        let change = match (old.get(&field).unwrap_or(&Value::Null), value) {
            (Value::Object(old), Value::Object(new)) => Some(difference(old, new))
                .filter(|inner| !inner.is_empty())
                .map(Value::Object),
            (old, new) => (*old != new).then_some(new),
        };
        patch.extend(change.map(|change| (field, change)));
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed_and_null_for_what_went() {
        let old = json!({"same": 1, "gone": 2, "unset": 3, "null": null, "map": {"a": 1, "b": 2}, "list": [1, 2]});
        let new = json!({"same": 1, "unset": null, "absent": null, "map": {"a": 1, "c": 3}, "list": [1], "empty": {}});
        let patch = difference(old.as_object().unwrap(), new.as_object().unwrap().clone());
        let expected = json!({"gone": null, "unset": null, "map": {"b": null, "c": 3}, "list": [1], "empty": {}});
        assert_eq!(Value::Object(patch), expected);
    }
}
