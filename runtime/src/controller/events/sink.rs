//! The requests that store one Event.
//!
//! An Event's name is a hash of its identity, so a repeat finds it and raises its count, also after
//! a restart.

use std::sync::Arc;

use http::Method;
use k8s_openapi::{api::core::v1::Event, apimachinery::pkg::apis::meta::v1::Time};
use kube::core::ApiResource;
use serde_json::{Value, json};

use super::event::{Identity, Occurrence, Subject};
use crate::{
    cluster::{Call, Cluster, Key, code, object_path},
    controller::names::{child_name, stable_hash},
    error::{Error, Result},
};

const LARGEST_COUNT: i64 = i32::MAX as i64;

pub(super) struct EventSink {
    pub(super) controller: String,
    pub(super) cluster: Arc<Cluster>,
    /// The kind that the Events are about.
    pub(super) resource: Option<ApiResource>,
}

impl EventSink {
    /// Adds `occurrence` to its Event, and returns the count that the server then has.
    pub(super) async fn write(
        &self,
        subject: &Subject,
        occurrence: &Occurrence,
        stored_count: Option<i64>,
    ) -> Result<i64> {
        let key = self.key_of(subject, &occurrence.identity);
        if let Some(stored_count) = stored_count {
            match self.count_again(&key, occurrence, stored_count).await {
                // The server keeps an Event for an hour.
                Err(error) if code(&error) == Some(404) => {}
                result => return result,
            }
        }
        match self.create(&key, subject, occurrence).await {
            Err(error) if code(&error) == Some(409) => {}
            result => return result,
        }
        // A patch answers with the object, so no permission to read Events is needed.
        let stored_count = self
            .patch(&key, json!({"lastTimestamp": Time(occurrence.last)}))
            .await?;
        self.count_again(&key, occurrence, stored_count).await
    }

    fn key_of(&self, subject: &Subject, identity: &Identity) -> Key {
        let source = json!([
            subject.uid,
            self.controller,
            identity.event_type.as_str(),
            identity.reason
        ]);
        let hash = match &identity.message {
            Some(message) => stable_hash(&source.to_string(), message),
            None => stable_hash(&json!(["combined", source]).to_string(), ""),
        };
        // The Events about a cluster-scoped object go into `default`.
        let namespace = subject.key.namespace().unwrap_or("default");
        Key::new(namespace, &child_name(subject.key.name(), &hash))
    }

    async fn create(&self, key: &Key, subject: &Subject, occurrence: &Occurrence) -> Result<i64> {
        let Some(resource) = &self.resource else {
            return Err(Error::config(format!(
                "{} is not read from a cluster",
                subject.key
            )));
        };
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": key.name()},
            "involvedObject": {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "namespace": subject.key.namespace().unwrap_or_default(),
                "name": subject.key.name(),
                "uid": subject.uid,
            },
            "type": occurrence.identity.event_type.as_str(),
            "reason": occurrence.identity.reason,
            "message": occurrence.message,
            "count": occurrence.count.min(LARGEST_COUNT),
            "firstTimestamp": Time(occurrence.first),
            "lastTimestamp": Time(occurrence.last),
            "source": {"component": self.controller},
            "reportingComponent": self.controller,
        });
        self.send(self.call(Method::POST, &key.sibling(""))?.json(&event))
            .await
    }

    async fn count_again(
        &self,
        key: &Key,
        occurrence: &Occurrence,
        stored_count: i64,
    ) -> Result<i64> {
        let patch = json!({
            "count": stored_count.saturating_add(occurrence.count).min(LARGEST_COUNT),
            "message": occurrence.message,
            "lastTimestamp": Time(occurrence.last),
        });
        self.patch(key, patch).await
    }

    async fn patch(&self, key: &Key, patch: Value) -> Result<i64> {
        self.send(self.call(Method::PATCH, key)?.merge_patch(&patch))
            .await
    }

    fn call(&self, method: Method, key: &Key) -> Result<Call> {
        let url = object_path(&ApiResource::erase::<Event>(&()), key)?;
        let call = Call::new("record an Event".to_owned(), method, url);
        Ok(call.param("fieldManager", &self.controller))
    }

    /// Returns the count in the reply.
    async fn send(&self, call: Call) -> Result<i64> {
        let event: Value = call
            .run(|request| self.cluster.send_unrecorded(request))
            .await?;
        Ok(event["count"].as_i64().unwrap_or(1))
    }
}
