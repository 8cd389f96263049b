//! The conditions in the status of the reconciled object.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::state::Context;
use crate::{
    cluster::Kind,
    controller::write::{is_equivalent, to_json},
    error::{Error, Result, truncated},
};

/// The limit of a condition's message.
const LONGEST_MESSAGE: usize = 32_768;

fn conditions_in(status: &Value) -> &[Value] {
    status["conditions"].as_array().map_or(&[], Vec::as_slice)
}

fn find<'a>(conditions: &'a [Value], kind: &str) -> Option<&'a Value> {
    conditions
        .iter()
        .find(|condition| condition["type"] == kind)
}

impl<K: Kind + Serialize> Context<K> {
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

    /// Stores one [`condition`](Self::condition) in place of the one of its type, and leaves the rest
    /// of the status alone. If it is stored already, no request is sent.
    ///
    /// It fails as [`set_status`](Self::set_status) does. The status may not exist yet, so its other
    /// fields must not be required.
    ///
    /// ```
    /// use trimtab::{k8s_openapi::api::core::v1::Service, prelude::*};
    ///
    /// async fn report(cx: &Context<Service>) -> Outcome {
    ///     cx.set_condition("Published", true, "RecordCreated", "The DNS record exists").await?;
    ///     Ok(Action::done())
    /// }
    /// ```
    pub async fn set_condition(
        &self,
        kind: &str,
        status: impl Into<Option<bool>>,
        reason: &str,
        message: impl AsRef<str>,
    ) -> Result<(), Error> {
        let wanted = self.as_the_kind_has_it(self.condition(kind, status, reason, message))?;
        let known = self.status()?;
        if find(conditions_in(&known), kind).is_some_and(|known| is_equivalent(known, &wanted)) {
            return Ok(());
        }
        Box::pin(self.replace_condition(kind, Some(wanted))).await
    }

    /// Only if it has one of these reasons.
    pub(crate) async fn remove_condition(&self, kind: &str, reasons: &[&str]) -> Result<()> {
        let known = self.status()?;
        let reason = find(conditions_in(&known), kind).and_then(|known| known["reason"].as_str());
        if reason.is_some_and(|reason| reasons.contains(&reason)) {
            Box::pin(self.replace_condition(kind, None)).await?;
        }
        Ok(())
    }

    /// Many kinds have a condition type of their own, such as one without `observedGeneration`.
    fn as_the_kind_has_it(&self, condition: Condition) -> Result<Value> {
        let condition = json!(condition);
        let mut object = to_json("the object", &*self.object()?)?;
        let Some(members) = object.as_object_mut() else {
            return Ok(condition);
        };
        let mut status = self.status()?.as_object().cloned().unwrap_or_default();
        status.insert("conditions".to_owned(), json!([condition]));
        members.insert("status".to_owned(), Value::Object(status));
        let Ok(decoded) = K::deserialize(&object) else {
            // Storing it would make the object one that the cache skips.
            return Err(Error::config(format!(
                "cannot set a condition of {}: its Rust type does not decode a status that has it; \
                 give the other fields of the status `#[serde(default)]`",
                self.key()
            )));
        };
        let back = to_json("the object", &decoded)?;
        Ok(conditions_in(&back["status"])
            .first()
            .cloned()
            .unwrap_or(condition))
    }

    /// A merge patch replaces the list, so this starts from the server's, with what `K` lacks.
    async fn replace_condition(&self, kind: &str, mut wanted: Option<Value>) -> Result<()> {
        let stored = match self.stored_status().await? {
            Some(stored) => stored,
            None => Value::clone(&*self.status()?),
        };
        let before = conditions_in(&stored);
        // If `K` has no conditions, only the stored one tells since when it has had this status.
        if let (Some(wanted), Some(old)) = (&mut wanted, find(before, kind))
            && wanted["status"] == old["status"]
            && old["lastTransitionTime"].is_string()
            && let Some(since) = wanted.get_mut("lastTransitionTime")
        {
            since.clone_from(&old["lastTransitionTime"]);
        }
        let mut conditions = Vec::new();
        for condition in before {
            if condition["type"] == kind {
                conditions.extend(wanted.take());
            } else {
                conditions.push(condition.clone());
            }
        }
        conditions.extend(wanted);
        if conditions == before {
            return Ok(());
        }
        self.write_status(json!({"conditions": conditions})).await
    }
}
