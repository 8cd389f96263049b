//! The custom resources, and what the operator needs of others' kinds.

#![allow(unreachable_pub, reason = "`KubeSchema` generates such an item")]

use std::collections::BTreeMap;

use k8s_openapi::{
    ByteString,
    api::core::v1::Secret,
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{Condition, LabelSelector, ObjectMeta},
    },
};
use kube::{CustomResource, KubeSchema, Resource, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) const DEFAULT_IMAGE: &str = "postgres:17";

/// The name is also a StatefulSet's and a Service's.
pub(crate) fn name_rule() -> Rule {
    Rule::new("self.metadata.name.matches('^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$')")
        .message("the name must be up to 52 small letters, digits or dashes, a letter first")
}

/// Database instances behind one Service.
#[derive(Clone, CustomResource, Debug, Deserialize, KubeSchema, Serialize)]
#[kube(
    group = "db.example.com",
    version = "v1",
    kind = "Database",
    namespaced,
    status = "DatabaseStatus"
)]
#[kube(doc = "Database instances behind one Service.")]
#[kube(scale(
    spec_replicas_path = ".spec.instances",
    status_replicas_path = ".status.instances",
    label_selector_path = ".status.selector"
))]
#[kube(validation = name_rule())]
#[kube(printcolumn(name = "Instances", type_ = "integer", json_path = ".spec.instances"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].status"
))]
pub struct DatabaseSpec {
    /// How many instances run.
    #[schemars(range(min = 1, max = 100))]
    pub instances: i32,
    /// The size of each instance's volume.
    pub storage: Quantity,
    /// The image of the instances: postgres:17 by default.
    pub image: Option<String>,
    /// Without this, no backups are made.
    pub backups: Option<Schedule>,
}

impl DatabaseSpec {
    /// An object that is older than the mutating webhook may have none.
    pub(crate) fn image(&self) -> &str {
        self.image.as_deref().unwrap_or(DEFAULT_IMAGE)
    }
}

/// When backups are made, and how many are kept.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// One backup is made in each period of this length.
    #[schemars(range(min = 1))]
    pub every_minutes: i32,
    /// Older ones are deleted once this many have succeeded.
    #[schemars(range(min = 1))]
    pub keep: i32,
}

/// What the operator has seen of a Database.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DatabaseStatus {
    /// How many instances exist.
    pub instances: i32,
    /// How many of them are ready.
    pub ready_instances: i32,
    /// The label selector of their pods.
    pub selector: String,
    /// The uid of the pod that an update is replacing.
    pub replacing: Option<String>,
    /// Ready is true while every instance is ready and up to date, and reconciles succeed.
    pub conditions: Vec<Condition>,
}

/// One backup of a Database.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "db.example.com",
    version = "v1",
    kind = "Backup",
    namespaced,
    status = "BackupStatus"
)]
#[kube(doc = "One backup of a Database.")]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
pub struct BackupSpec {
    /// The name of a Database in the same namespace.
    pub database: String,
}

/// How far a Backup has come.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct BackupStatus {
    /// Succeeded and Failed are final.
    pub phase: Phase,
}

/// The phases of a Backup.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub enum Phase {
    /// Its Database does not exist.
    Pending,
    /// Its Job has not ended.
    Running,
    /// Its Job is complete.
    Succeeded,
    /// Its Job has given up.
    Failed,
}

impl Backup {
    /// Pending until the operator has seen it.
    pub fn phase(&self) -> Phase {
        self.status
            .as_ref()
            .map_or(Phase::Pending, |status| status.phase)
    }
}

/// The part of Prometheus Operator's kind that this operator sets.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "monitoring.coreos.com",
    version = "v1",
    kind = "ServiceMonitor",
    namespaced
)]
#[serde(default)]
pub struct ServiceMonitorSpec {
    /// Selects Services.
    pub selector: LabelSelector,
    /// What is scraped of each.
    pub endpoints: Vec<Endpoint>,
}

/// One port that Prometheus scrapes.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Endpoint {
    /// Its name in the Service.
    pub port: Option<String>,
}

/// The Secret that images are pulled with. A type has one cache, and this one has other selectors
/// than the Secrets that the operator makes.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Secret)]
pub(crate) struct PullSecret {
    pub(crate) metadata: ObjectMeta,
    pub(crate) data: Option<BTreeMap<String, ByteString>>,
}

pub(crate) fn bytes(Quantity(text): &Quantity) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        suffix => {
            let decimal = ["k", "M", "G", "T", "P", "E"]
                .iter()
                .position(|known| *known == suffix);
            let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
                .iter()
                .position(|known| *known == suffix);
            let base: f64 = if decimal.is_some() { 1000.0 } else { 1024.0 };
            base.powi(decimal.or(binary)? as i32 + 1)
        }
    };
    Some(number.parse::<f64>().ok()? * factor)
}
