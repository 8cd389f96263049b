//! The first API version of Database, in which the count is called `size`.

#![allow(unreachable_pub, reason = "`KubeSchema` generates such an item")]

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};

use crate::resources::{self as v1, DatabaseStatus, Schedule};

/// Database instances behind one Service.
#[derive(Clone, CustomResource, Debug, Deserialize, KubeSchema, Serialize)]
#[kube(
    group = "db.example.com",
    version = "v1alpha1",
    kind = "Database",
    namespaced,
    status = "DatabaseStatus"
)]
#[kube(doc = "Database instances behind one Service.")]
#[kube(scale(
    spec_replicas_path = ".spec.size",
    status_replicas_path = ".status.instances",
    label_selector_path = ".status.selector"
))]
#[kube(validation = v1::name_rule())]
pub struct DatabaseSpec {
    /// How many instances run.
    #[schemars(range(min = 1, max = 100))]
    pub size: i32,
    /// The size of each instance's volume.
    pub storage: Quantity,
    /// The image of the instances: postgres:17 by default.
    pub image: Option<String>,
    /// Without this, no backups are made.
    pub backups: Option<Schedule>,
}

impl From<Database> for v1::Database {
    fn from(
        Database {
            metadata,
            spec,
            status,
        }: Database,
    ) -> Self {
        let spec = v1::DatabaseSpec {
            instances: spec.size,
            storage: spec.storage,
            image: spec.image,
            backups: spec.backups,
        };
        Self {
            metadata,
            spec,
            status,
        }
    }
}

impl From<v1::Database> for Database {
    fn from(
        v1::Database {
            metadata,
            spec,
            status,
        }: v1::Database,
    ) -> Self {
        let spec = DatabaseSpec {
            size: spec.instances,
            storage: spec.storage,
            image: spec.image,
            backups: spec.backups,
        };
        Self {
            metadata,
            spec,
            status,
        }
    }
}
