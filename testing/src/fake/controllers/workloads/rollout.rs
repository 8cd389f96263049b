//! What a Deployment's controller finds: the ReplicaSets, and the bounds of the rollout.

use std::sync::Arc;

use serde_json::{Value, json};

use super::sync::{Objects, Sync, hundredths, rounded_up};
use crate::fake::{base::Json, kinds::REPLICA_SETS, schema::Nulls, storage::Object};

pub(super) const HASH_LABEL: &str = "pod-template-hash";
pub(super) const REVISION: &str = "deployment.kubernetes.io/revision";

/// A Deployment's ReplicaSets, as they are stored, and the bounds of its rollout.
pub(super) struct Rollout {
    pub(super) new: Option<Arc<Object>>,
    /// Oldest first.
    pub(super) old: Objects,
    pub(super) replicas: i64,
    /// The most replicas that all sets may want together.
    pub(super) most: i64,
    pub(super) least_available: i64,
}

pub(super) fn wanted(set: &Object) -> i64 {
    set.value["spec"]["replicas"].int()
}

pub(super) fn available(set: &Object) -> i64 {
    set.value["status"]["availableReplicas"].int()
}

pub(super) fn revision(set: &Object) -> i64 {
    set.metadata()["annotations"][REVISION]
        .text()
        .parse()
        .unwrap_or(0)
}

fn without_hash(template: &Value) -> Value {
    let mut template = template.clone();
    let metadata = template.at("metadata");
    metadata.set_default("labels", json!({}));
    metadata.at("labels").unset(HASH_LABEL);
    template
}

impl Rollout {
    pub(super) fn load(sync: &mut Sync<'_>) -> Self {
        let mut old = sync.claim(&REPLICA_SETS);
        old.sort_by_key(|set| revision(set));
        let spec = &sync.owner.value["spec"];
        // A raw Deployment lacks the defaults that its sets get.
        let mut probe = json!({"spec": {"template": spec["template"]}});
        if REPLICA_SETS.prune(&mut probe, Nulls::Drop).is_ok() {
            REPLICA_SETS.set_defaults(&mut probe);
            REPLICA_SETS.normalize(&mut probe);
        }
        let template = without_hash(&probe["spec"]["template"]);
        let index = old
            .iter()
            .rposition(|set| without_hash(&set.value["spec"]["template"]) == template);

        let replicas = spec["replicas"].int();
        let rolling = &spec["strategy"]["rollingUpdate"];
        let surge = rounded_up(&rolling["maxSurge"], replicas);
        let mut unavailable = hundredths(&rolling["maxUnavailable"], replicas) / 100;
        if surge == 0 && unavailable == 0 && !rolling.is_null() {
            // Rounding must not stop the rollout.
            unavailable = 1;
        }
        Self {
            new: index.map(|index| old.remove(index)),
            old,
            replicas,
            most: replicas + surge,
            least_available: (replicas - unavailable).max(0),
        }
    }

    pub(super) fn sets(&self) -> impl Iterator<Item = &Object> {
        self.old.iter().chain(&self.new).map(|set| &**set)
    }

    pub(super) fn sum(&self, of: impl Fn(&Object) -> i64) -> i64 {
        self.sets().map(of).sum()
    }
}
