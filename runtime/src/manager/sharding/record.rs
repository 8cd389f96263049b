//! The Lease of one replica. Clusters store this format.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::controller::{BUCKETS, Bucket, Buckets, DeletionId, stable_bits};

/// Its value is the name of the sharding.
pub(super) const GROUP_LABEL: &str = "trimtab/sharding";
/// Holds the [`Record`], as JSON.
const RECORD_ANNOTATION: &str = "trimtab/shard";

/// Held like a bucket, by the replica that runs all that is not sharded.
pub(super) const LEADERSHIP: Bucket = BUCKETS;

/// Replicas work side by side only if this is the same. It holds the version of the hash, the number
/// of buckets, and the controllers that follow them.
pub(super) fn layout(mut sharded_controllers: Vec<&str>) -> String {
    sharded_controllers.sort_unstable();
    format!("1/{BUCKETS}/{}", sharded_controllers.join(","))
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(super) struct Record {
    pub(super) layout: String,
    /// Whether it asks for a share.
    #[serde(rename = "available")]
    pub(super) is_available: bool,
    /// What it holds or is about to.
    pub(super) claims: Buckets,
    /// Those in which it knows of a deletion that nobody has finished.
    pub(super) wants: Buckets,
    /// Deletions that it has finished lately.
    pub(super) finished: Vec<DeletionId>,
    /// On the leader, the sum of the digests of the others.
    pub(super) view: u64,
}

impl Record {
    /// Whether they differ in nothing but `finished`.
    pub(super) fn asks_the_same(&self, other: &Self) -> bool {
        self.is_available == other.is_available
            && self.view == other.view
            && self.wants == other.wants
            && self.claims == other.claims
    }

    pub(super) fn digest(&self, lease: &str) -> u64 {
        stable_bits(lease, &json!(self).to_string())
    }
}

/// A replica's Lease, as far as it matters.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) name: String,
    /// `None` until it is stored. Without it, an update would create a Lease that has been deleted.
    pub(super) uid: Option<String>,
    pub(super) resource_version: Option<String>,
    /// `None` once it is released, by its replica or after its expiry.
    pub(super) holder: Option<String>,
    pub(super) duration: Duration,
    pub(super) record: Record,
}

impl Entry {
    pub(super) fn of(lease: Lease) -> Self {
        let metadata = lease.metadata;
        let spec = lease.spec.unwrap_or_default();
        let text = metadata
            .annotations
            .unwrap_or_default()
            .remove(RECORD_ANNOTATION);
        // What cannot be read may hold anything, so it counts as another layout with a claim.
        let record = serde_json::from_str(&text.unwrap_or_default()).unwrap_or_else(|_| Record {
            claims: Buckets::from([0]),
            ..Record::default()
        });
        let seconds = spec.lease_duration_seconds.unwrap_or_default();
        let entry = Self {
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            holder: spec.holder_identity.filter(|holder| !holder.is_empty()),
            duration: Duration::from_secs(seconds.try_into().unwrap_or(0)),
            record,
        };
        match entry.holder {
            Some(_) => entry,
            None => entry.released(),
        }
    }

    pub(super) fn released(self) -> Self {
        let record = Record {
            layout: self.record.layout,
            finished: self.record.finished,
            ..Record::default()
        };
        Self {
            holder: None,
            record,
            ..self
        }
    }

    pub(super) fn into_lease(self, group: &str, time: Timestamp) -> Lease {
        let record = json!(self.record).to_string();
        let seconds = self.duration.as_millis().div_ceil(1000);
        Lease {
            metadata: ObjectMeta {
                name: Some(self.name),
                uid: self.uid,
                resource_version: self.resource_version,
                labels: Some([(GROUP_LABEL.to_owned(), group.to_owned())].into()),
                annotations: Some([(RECORD_ANNOTATION.to_owned(), record)].into()),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(self.holder.unwrap_or_default()),
                lease_duration_seconds: Some(seconds.clamp(1, i32::MAX as u128) as i32),
                renew_time: Some(MicroTime(time)),
                ..LeaseSpec::default()
            }),
        }
    }
}
