//! Custom kinds. With `Widget` there is one of each scope, with and without a status.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// No field has `skip_serializing_if`.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Gadget", namespaced)]
pub(crate) struct GadgetSpec {
    pub(crate) replicas: Option<i64>,
    pub(crate) text: Option<String>,
    pub(crate) ratio: Option<f64>,
    pub(crate) small: Option<f32>,
    pub(crate) part: Option<Part>,
    pub(crate) parts: Option<Vec<Part>>,
    pub(crate) map: Option<BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub(crate) slots: Vec<Slot>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub(crate) struct Part {
    pub(crate) label: Option<String>,
    pub(crate) enabled: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub(crate) struct Slot {
    pub(crate) name: String,
    pub(crate) part: Part,
}

#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Region")]
pub(crate) struct RegionSpec {
    pub(crate) zones: Option<i64>,
}

#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Fleet",
    status = "FleetStatus"
)]
pub(crate) struct FleetSpec {
    pub(crate) ships: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub(crate) struct FleetStatus {
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) load: Option<f64>,
    pub(crate) samples: Vec<f64>,
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub(crate) struct Endpoint {
    pub(crate) name: String,
    pub(crate) port: Option<i32>,
}

/// A Fleet as a program sees it that knows nothing of ports.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Fleet",
    root = "SlimFleet",
    status = "SlimStatus"
)]
pub(crate) struct SlimSpec {}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub(crate) struct SlimStatus {
    pub(crate) endpoints: Vec<Named>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub(crate) struct Named {
    pub(crate) name: String,
}
