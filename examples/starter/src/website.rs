//! The custom resource. Its CRD is generated from these types, comments included.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A web server that listens on port 80.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Website", namespaced)]
#[kube(status = "WebsiteStatus")]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].status"
))]
#[serde(rename_all = "camelCase")]
pub struct WebsiteSpec {
    /// The container image.
    #[schemars(length(min = 1))]
    pub image: String,
    /// The number of pods.
    #[schemars(range(min = 0))]
    pub replicas: i32,
}

/// What the operator has observed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WebsiteStatus {
    /// The number of pods that are ready.
    pub ready_replicas: i32,
    /// `Ready` is true when every pod is up to date and available.
    pub conditions: Vec<Condition>,
}
