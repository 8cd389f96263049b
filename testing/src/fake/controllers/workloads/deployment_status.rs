//! The counts and conditions of a Deployment.

use serde_json::{Value, json};

use super::{
    rollout::{Rollout, wanted},
    sync::Sync,
};
use crate::fake::base::{Failure, Json, condition};

const ROLLED_OUT: &str = "NewReplicaSetAvailable";

pub(super) fn is_complete(status: &Value, replicas: i64) -> bool {
    let counts = ["replicas", "updatedReplicas", "availableReplicas"];
    counts.iter().all(|key| status[key].int() == replicas)
}

pub(super) fn note_creation(status: &mut Value, set: &str, now: &str) {
    let message = format!("Created new replica set {set:?}");
    renew(
        status,
        progressing("True", "NewReplicaSetCreated", &message),
        now,
    );
}

pub(super) fn note_resumption(sync: &mut Sync<'_>) -> Result<(), Failure> {
    let mut status = sync.owner.value["status"].clone();
    let resumed = progressing("Unknown", "DeploymentResumed", "Deployment is resumed");
    change(&mut status, resumed, &sync.server.clock.stamp());
    sync.report(status)
}

pub(super) fn report(sync: &mut Sync<'_>, rollout: &Rollout) -> Result<(), Failure> {
    let now = sync.server.clock.stamp();
    let mut status = sync.owner.value["status"].clone();
    status.set("observedGeneration", sync.owner.generation());
    for key in ["replicas", "readyReplicas", "availableReplicas"] {
        status.set(key, rollout.sum(|set| set.value["status"][key].int()));
    }
    let updated = rollout
        .new
        .as_ref()
        .map_or(0, |set| set.value["status"]["replicas"].int());
    status.set("updatedReplicas", updated);
    let available = status["availableReplicas"].int();
    status.set(
        "unavailableReplicas",
        (rollout.sum(wanted) - available).max(0),
    );

    let availability = if available >= rollout.least_available {
        json!({"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable", "message": "Deployment has minimum availability."})
    } else {
        json!({"type": "Available", "status": "False", "reason": "MinimumReplicasUnavailable", "message": "Deployment does not have minimum availability."})
    };
    change(&mut status, availability, &now);
    note_progress(sync, rollout, &mut status, &now);

    let mut failures = rollout
        .sets()
        .map(|set| condition(&set.value["status"], "ReplicaFailure"));
    match failures.find(|failure| !failure.is_null()) {
        Some(failure) => change(&mut status, failure.clone(), &now),
        None => remove(&mut status, "ReplicaFailure"),
    }
    sync.report(status)
}

fn note_progress(sync: &mut Sync<'_>, rollout: &Rollout, status: &mut Value, now: &str) {
    let deployment = sync.owner.clone();
    let spec = &deployment.value["spec"];
    let subject = match &rollout.new {
        Some(set) => format!("ReplicaSet {:?}", set.name()),
        None => format!("Deployment {:?}", deployment.name()),
    };
    let reason = condition(status, "Progressing")["reason"].clone();
    if spec["paused"] == true {
        return change(
            status,
            progressing("Unknown", "DeploymentPaused", "Deployment is paused"),
            now,
        );
    }
    // Scaling alone is no rollout.
    if reason == ROLLED_OUT && status["replicas"].int() == status["updatedReplicas"].int() {
        return;
    }

    if is_complete(status, rollout.replicas) {
        let message = format!("{subject} has successfully progressed.");
        change(status, progressing("True", ROLLED_OUT, &message), now);
    } else if has_progressed(&deployment.value["status"], status) {
        let message = format!("{subject} is progressing.");
        renew(
            status,
            progressing("True", "ReplicaSetUpdated", &message),
            now,
        );
    } else if !reason.is_null() && reason != ROLLED_OUT {
        let since = &condition(status, "Progressing")["lastUpdateTime"];
        if sync.has_passed(spec["progressDeadlineSeconds"].int() + 1, since) {
            let message = format!("{subject} has timed out progressing.");
            change(
                status,
                progressing("False", "ProgressDeadlineExceeded", &message),
                now,
            );
        }
    }
}

fn has_progressed(before: &Value, after: &Value) -> bool {
    let outdated = |status: &Value| status["replicas"].int() - status["updatedReplicas"].int();
    let has_risen = |key: &&str| after[key].int() > before[key].int();
    outdated(after) < outdated(before)
        || ["updatedReplicas", "readyReplicas", "availableReplicas"]
            .iter()
            .any(has_risen)
}

fn progressing(holds: &str, reason: &str, message: &str) -> Value {
    json!({"type": "Progressing", "status": holds, "reason": reason, "message": message})
}

fn remove(status: &mut Value, name: &str) {
    let mut conditions = status["conditions"].items().to_vec();
    conditions.retain(|condition| condition["type"] != name);
    status.set("conditions", conditions);
}

/// Sets a condition, unless it has that status and reason already.
fn change(status: &mut Value, new: Value, now: &str) {
    let old = condition(status, new["type"].text());
    if old["status"] != new["status"] || old["reason"] != new["reason"] {
        renew(status, new, now);
    }
}

fn renew(status: &mut Value, mut new: Value, now: &str) {
    let old = condition(status, new["type"].text());
    if old["status"] == new["status"] {
        new.copy_from(old, "lastTransitionTime");
    }
    new.set_default("lastTransitionTime", now);
    new.set("lastUpdateTime", now);
    // As on a real server, the condition that has changed last comes last.
    remove(status, new["type"].text());
    status.push("conditions", new);
}
