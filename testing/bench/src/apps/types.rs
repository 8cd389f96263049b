//! The custom resource. `peers/controller-runtime/app.go` declares the same in Go.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) const READY: &str = "Ready";
pub(crate) const READY_REASON: &str = "Reconciled";
pub(crate) const READY_MESSAGE: &str = "All children are up to date";

/// The harness sets this annotation to cause a reconcile that has nothing to do.
pub(super) const TOUCHED: &str = "bench.example.com/touched";

#[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[kube(group = "bench.example.com", version = "v1", kind = "App")]
#[kube(namespaced, status = "AppStatus")]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppSpec {
    pub(super) image: String,
    pub(super) replicas: i32,
    pub(super) log_level: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppStatus {
    pub(crate) observed_generation: Option<i64>,
    pub(crate) conditions: Vec<Condition>,
}

impl App {
    /// The stored `Ready` condition, if it is true.
    pub(crate) fn ready_condition(&self) -> Option<&Condition> {
        let mut conditions = self.status.as_ref()?.conditions.iter();
        conditions.find(|condition| condition.type_ == READY && condition.status == "True")
    }

    /// Whether the status says that this generation is ready.
    pub(super) fn is_ready(&self) -> bool {
        let observed = self.status.as_ref().and_then(|it| it.observed_generation);
        observed == self.metadata.generation && self.ready_condition().is_some()
    }

    pub(crate) fn is_touched(&self) -> bool {
        self.annotations().contains_key(TOUCHED)
    }
}
