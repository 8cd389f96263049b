//! The custom resource as an operator's author would declare it, with every field that the objects
//! have. `peers/controller-runtime/database.go` declares the same in Go.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "bench.example.com", version = "v1", kind = "Database")]
#[kube(namespaced, status = "DatabaseStatus", schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub(crate) struct DatabaseSpec {
    backup: BackupPolicy,
    image: String,
    instances: i32,
    parameters: BTreeMap<String, String>,
    resources: ResourceRequirements,
    storage: Storage,
    users: Vec<User>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct BackupPolicy {
    destination: String,
    retention_days: i32,
    schedule: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Storage {
    class_name: String,
    size: Quantity,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct User {
    name: String,
    password_secret: String,
    roles: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DatabaseStatus {
    conditions: Vec<Condition>,
    endpoint: String,
    last_backup: Backup,
    members: Vec<Member>,
    observed_generation: i64,
    phase: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Backup {
    completed_at: Time,
    id: String,
    size_bytes: i64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    lag_bytes: i64,
    name: String,
    node: String,
    primary: bool,
    volume: String,
}
