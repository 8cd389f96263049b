//! What all controllers do with pods.

use std::{cmp::Reverse, sync::Arc};

use serde_json::{Value, json};

use super::sync::Sync;
use crate::fake::{
    base::{Json, condition, is_true},
    kinds::pod::{is_finished, node_of},
    storage::Object,
};

pub(super) fn is_active(pod: &Object) -> bool {
    !is_finished(&pod.value) && !pod.is_terminating()
}

pub(super) fn is_ready(pod: &Object) -> bool {
    is_true(&pod.value["status"], "Ready")
}

/// Puts first the pods that are missed the least.
pub(super) fn sort_for_deletion(pods: &mut [Arc<Object>]) {
    pods.sort_by_cached_key(|pod| {
        let created = pod.metadata()["creationTimestamp"].text().to_owned();
        (
            node_of(&pod.value).is_some(),
            pod.value["status"]["phase"] == "Running",
            is_ready(pod),
            Reverse(created),
        )
    });
}

impl Sync<'_> {
    /// Whether a pod has been ready for the workload's `minReadySeconds`.
    pub(super) fn is_available(&mut self, pod: &Object) -> bool {
        let seconds = self.owner.value["spec"]["minReadySeconds"].int();
        let since = &condition(&pod.value["status"], "Ready")["lastTransitionTime"];
        is_ready(pod) && (seconds == 0 || self.has_passed(seconds, since))
    }

    pub(super) fn pod_from(&self, template: &Value) -> Value {
        let mut metadata = json!({
            "generateName": format!("{}-", self.owner.name()),
            "ownerReferences": [self.reference()],
        });
        for key in ["labels", "annotations", "finalizers"] {
            metadata.copy_from(&template["metadata"], key);
        }
        json!({"metadata": metadata, "spec": template["spec"]})
    }
}
