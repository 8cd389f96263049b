//! Kubernetes Events about the reconciled object.
//!
//! An Event's name is a hash of what it says, so a repeat finds it and raises its count, also after
//! a restart.

use std::time::Duration;

use http::Method;
use k8s_openapi::{api::core::v1::Event, apimachinery::pkg::apis::meta::v1::Time};
use kube::core::ApiResource;
use serde_json::{Value, json};

use super::{
    names::{child_name, stable_hash},
    state::Context,
};
use crate::{
    cluster::{Call, Key, Kind, code, object_path},
    error::{Result, truncated},
};

const DEADLINE: Duration = Duration::from_secs(5);
const REMEMBERED: usize = 1024;

impl<K: Kind> Context<K> {
    /// Records a `Normal` Event, or counts it again if it has been recorded before. `reason` is one
    /// CamelCase word.
    ///
    /// Events are best effort: a failure is logged, and does not fail the reconcile.
    pub async fn event(&self, reason: &str, message: impl AsRef<str>) {
        self.record("Normal", reason, message.as_ref()).await;
    }

    /// Like [`event`](Self::event), for a `Warning`.
    pub async fn warning(&self, reason: &str, message: impl AsRef<str>) {
        self.record("Warning", reason, message.as_ref()).await;
    }

    async fn record(&self, kind: &str, reason: &str, message: &str) {
        let recording =
            Box::pin(self.try_record(kind, truncated(reason, 128), truncated(message, 1024)));
        match tokio::time::timeout(DEADLINE, recording).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, reason, "an Event was not recorded"),
            Err(_) => tracing::warn!(reason, "an Event was not recorded in time"),
        }
    }

    async fn try_record(&self, kind: &str, reason: &str, message: &str) -> Result<()> {
        let (resource, controller, about) = (self.resource()?, &self.controller.name, self.key());
        let uid = self
            .seen
            .lock()
            .as_ref()
            .and_then(|seen| seen.object.meta().uid.clone());
        let name = child_name(
            about.name(),
            &stable_hash(&json!([uid, controller, kind, reason]).to_string(), message),
        );
        let key = Key::new(about.namespace().unwrap_or("default"), &name);
        let (events, now) = (ApiResource::erase::<Event>(&()), Time(self.now()));
        let call = |method, key: &Key| {
            let url = format!("{}?fieldManager={controller}", object_path(&events, key)?);
            Ok(Call::new(
                format!("record an Event about {about}"),
                method,
                url,
            ))
        };
        let patch = async |patch: Value| {
            self.writer()
                .send::<Value>(call(Method::PATCH, &key)?.merge_patch(&patch))
                .await
        };

        // Taken out, so that after any failure the next repeat asks the server.
        let known = self.controller.events.0.lock().remove(&key);
        let repeated = match known {
            Some(count) => patch(json!({"count": count + 1, "lastTimestamp": now}))
                .await
                .map(Some),
            None => Ok(None),
        };
        let stored = match repeated {
            Ok(Some(stored)) => stored,
            // The server keeps an Event for an hour.
            Err(error) if code(&error) != Some(404) => return Err(error),
            _ => {
                let event = json!({
                    "apiVersion": "v1",
                    "kind": "Event",
                    "metadata": {"name": key.name()},
                    "involvedObject": {
                        "apiVersion": resource.api_version,
                        "kind": resource.kind,
                        "namespace": about.namespace().unwrap_or_default(),
                        "name": about.name(),
                        "uid": uid,
                    },
                    "type": kind,
                    "reason": reason,
                    "message": message,
                    "count": 1,
                    "firstTimestamp": now,
                    "lastTimestamp": now,
                    "source": {"component": controller},
                    "reportingComponent": controller,
                });
                match self
                    .writer()
                    .send(call(Method::POST, &key.sibling(""))?.json(&event))
                    .await
                {
                    Err(error) if code(&error) == Some(409) => {
                        // A patch answers with the object, so no permission to read Events is
                        // needed.
                        let stored = patch(json!({"lastTimestamp": now})).await?;
                        patch(json!({"count": count_of(&stored) + 1})).await?
                    }
                    created => created?,
                }
            }
        };
        let mut counts = self.controller.events.0.lock();
        if counts.len() >= REMEMBERED {
            counts.clear();
        }
        counts.insert(key.clone(), count_of(&stored));
        Ok(())
    }
}

fn count_of(event: &Value) -> i64 {
    event["count"]
        .as_i64()
        .unwrap_or(1)
        .min(i64::from(i32::MAX) - 1)
}
