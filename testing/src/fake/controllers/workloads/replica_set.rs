//! Keeps a number of alike pods.

use serde_json::json;

use super::{
    pods::{is_active, is_ready, sort_for_deletion},
    sync::{BURST, Objects, Sync, count},
};
use crate::fake::{
    base::{Failure, Json, condition, selects},
    kinds::PODS,
};

pub(super) fn sync(sync: &mut Sync<'_>) -> Result<(), Failure> {
    let set = sync.owner.clone();
    let mut pods = sync.claim(&PODS);
    pods.retain(|pod| is_active(pod));

    let all_labels = json!({"matchLabels": set.value["spec"]["template"]["metadata"]["labels"]});
    let mut status = json!({
        "observedGeneration": set.generation(),
        "replicas": pods.len(),
        "fullyLabeledReplicas": count(&pods, |pod| selects(&all_labels, &pod.metadata()["labels"])),
        "readyReplicas": count(&pods, |pod| is_ready(pod)),
        "availableReplicas": count(&pods, |pod| sync.is_available(pod)),
    });
    let outcome = if set.is_terminating() {
        Ok(())
    } else {
        scale(sync, pods)
    };
    if let Err(failure) = &outcome {
        let mut failed = condition(&set.value["status"], "ReplicaFailure").clone();
        if failed.is_null() {
            failed = json!({
                "type": "ReplicaFailure", "status": "True", "reason": "FailedCreate",
                "message": failure.message, "lastTransitionTime": sync.server.clock.stamp(),
            });
        }
        status.push("conditions", failed);
    }
    sync.report(status)?;
    outcome
}

fn scale(sync: &mut Sync<'_>, mut pods: Objects) -> Result<(), Failure> {
    let spec = &sync.owner.value["spec"];
    let wanted = usize::try_from(spec["replicas"].int()).unwrap_or(0);
    let pod = sync.pod_from(&spec["template"]);
    for _ in (pods.len()..wanted).take(BURST) {
        sync.create(&PODS, pod.clone())?;
    }
    if pods.len() > wanted {
        sort_for_deletion(&mut pods);
        for pod in pods.iter().take(BURST.min(pods.len() - wanted)) {
            sync.delete(&PODS, pod)?;
        }
    }
    Ok(())
}
