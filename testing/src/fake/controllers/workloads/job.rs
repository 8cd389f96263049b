//! Runs pods until enough have succeeded, or too many have failed.
//!
//! A pod keeps a finalizer until it is counted, so the counts survive the pod.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    job_indexes::{self, Indexes, index_of},
    pods::{is_active, is_ready, sort_for_deletion},
    sync::{BURST, Objects, Sync, count},
};
use crate::fake::{
    base::{
        Failure, Json, condition,
        finalizers::{self, JOB_TRACKING},
        is_true, set_condition,
    },
    controllers::stored::{discard, release},
    kinds::{JOBS, PODS, Propagation, pod::is_finished},
    server::Server,
    storage::{Object, Place},
};

/// The seconds until a failed pod is replaced double from the first to the longest.
const FIRST_BACKOFF: i64 = 10;
const LONGEST_BACKOFF: i64 = 600;

fn has_ended(status: &Value) -> bool {
    is_true(status, "Complete") || is_true(status, "Failed")
}

fn untrack(server: &mut Server, pod: &Object) {
    release(
        server,
        &Place::of(&PODS.collection, pod),
        "metadata",
        JOB_TRACKING,
    );
}

/// Removes the finalizer of a pod that no Job is going to count.
pub(super) fn release_if_abandoned(server: &mut Server, pod: &Object) {
    let place = pod
        .controller()
        .and_then(|owner| server.storage.place_of(owner["uid"].text()));
    let job = place.and_then(|place| server.storage.at(place));
    if job.is_none_or(|job| job.is_terminating() || has_ended(&job.value["status"])) {
        untrack(server, pod);
    }
}

pub(super) fn sync(sync: &mut Sync<'_>) -> Result<(), Failure> {
    let job = sync.owner.clone();
    let spec = &job.value["spec"];
    let mut status = job.value["status"].clone();
    if !matches!(
        spec["managedBy"].text(),
        "" | "kubernetes.io/job-controller"
    ) || job.is_terminating()
    {
        return Ok(());
    }
    if has_ended(&status) {
        expire(sync);
        return Ok(());
    }

    let mut pods = sync.claim(&PODS);
    // An Indexed Job that has been scaled down has no use for its highest indexes.
    let is_beyond = |pod: &Object| {
        spec["completionMode"] == "Indexed"
            && index_of(pod).is_some_and(|index| i64::from(index) >= spec["completions"].int())
    };
    for pod in pods
        .extract_if(.., |pod| is_beyond(pod))
        .filter(|pod| pod.has_finalizer(JOB_TRACKING))
    {
        stop_uncounted(sync, &pod)?;
    }
    let counted = count_finished(spec, &mut status, &pods);
    let mut active: Objects = pods.iter().filter(|pod| is_active(pod)).cloned().collect();
    let mut terminating = count(&pods, |pod| {
        pod.is_terminating() && !is_finished(&pod.value)
    });
    if spec["suspend"] != true {
        status.set_default("startTime", sync.server.clock.stamp());
    }
    judge(sync, &mut status, active.is_empty(), terminating);

    let is_decided = is_true(&status, "FailureTarget") || is_true(&status, "SuccessCriteriaMet");
    let wanted = if is_decided {
        0
    } else {
        wanted(spec, &status, active.len())
    };
    sort_for_deletion(&mut active);
    let surplus: Objects = active
        .drain(..active.len().saturating_sub(wanted))
        .collect();
    for pod in &surplus {
        // A pod that is stopped because the Job has failed counts as failed.
        if is_decided {
            sync.delete(&PODS, pod)?;
        } else {
            stop_uncounted(sync, pod)?;
        }
        terminating += 1;
    }
    let awaited = if spec["podReplacementPolicy"] == "Failed" {
        terminating as usize
    } else {
        0
    };
    let mut created = Ok(());
    if wanted > active.len() + awaited && !is_backing_off(sync, &pods) {
        created = add_pods(sync, &status, &mut active, wanted - awaited);
    }

    status.set("active", active.len());
    status.set("ready", count(&active, |pod| is_ready(pod)));
    status.set("terminating", terminating);
    status.set("uncountedTerminatedPods", json!({}));
    sync.report(status)?;
    for pod in counted {
        untrack(sync.server, pod);
    }
    created
}

fn stop_uncounted(sync: &mut Sync<'_>, pod: &Object) -> Result<(), Failure> {
    untrack(sync.server, pod);
    match sync.server.get(&PODS, pod.namespace(), pod.name()) {
        Ok(pod) if is_active(&pod) => sync.delete(&PODS, &pod),
        _ => Ok(()),
    }
}

/// Adds the pods that have ended since the last sync to the counts, and returns them.
fn count_finished<'a>(
    spec: &Value,
    status: &mut Value,
    pods: &'a [Arc<Object>],
) -> Vec<&'a Object> {
    let mut completed = Indexes::parse(status["completedIndexes"].text());
    let mut counted = Vec::new();
    for pod in pods.iter().filter(|pod| pod.has_finalizer(JOB_TRACKING)) {
        let key = match pod.value["status"]["phase"].text() {
            "Succeeded" => "succeeded",
            "Failed" => "failed",
            _ if pod.is_terminating() && spec["podReplacementPolicy"] != "Failed" => "failed",
            _ => continue,
        };
        if key == "succeeded"
            && let Some(index) = index_of(pod)
        {
            completed.insert(index);
        }
        status.set(key, status[key].int() + 1);
        counted.push(&**pod);
    }
    if spec["completionMode"] == "Indexed" {
        completed.truncate(spec["completions"].int());
        status.set("succeeded", completed.count());
        status.set("completedIndexes", completed.to_string());
    }
    counted
}

/// Sets the conditions. The last one comes a sync after the one that announces it.
fn judge(sync: &mut Sync<'_>, status: &mut Value, is_idle: bool, terminating: i64) {
    let job = sync.owner.clone();
    let spec = &job.value["spec"];
    let now = sync.server.clock.stamp();
    let set = |status: &mut Value, name: &str, holds: &str, reason: &str, message: &str| {
        let new = json!({
            "type": name, "status": holds, "reason": reason, "message": message,
            "lastProbeTime": now, "lastTransitionTime": now,
        });
        set_condition(status, new);
    };

    for (announced, last) in [
        ("FailureTarget", "Failed"),
        ("SuccessCriteriaMet", "Complete"),
    ] {
        if !is_true(status, announced) {
            continue;
        }
        if is_idle && terminating == 0 {
            let cause = condition(status, announced).clone();
            set(
                status,
                last,
                "True",
                cause["reason"].text(),
                cause["message"].text(),
            );
            if last == "Complete" {
                status.set("completionTime", now.as_str());
            }
        }
        return;
    }

    let is_suspended = spec["suspend"] == true;
    let deadline = spec["activeDeadlineSeconds"]
        .as_i64()
        .filter(|_| !is_suspended);
    if status["failed"].int() > spec["backoffLimit"].int() {
        set(
            status,
            "FailureTarget",
            "True",
            "BackoffLimitExceeded",
            "Job has reached the specified backoff limit",
        );
    } else if is_idle && status["succeeded"].int() >= spec["completions"].as_i64().unwrap_or(1) {
        set(
            status,
            "SuccessCriteriaMet",
            "True",
            "CompletionsReached",
            "Reached expected number of succeeded pods",
        );
    } else if is_suspended && !is_true(status, "Suspended") {
        set(status, "Suspended", "True", "JobSuspended", "Job suspended");
    } else if !is_suspended && is_true(status, "Suspended") {
        set(status, "Suspended", "False", "JobResumed", "Job resumed");
        // So the deadline counts from here.
        status.set("startTime", now.as_str());
    } else if deadline.is_some_and(|seconds| sync.has_passed(seconds, &status["startTime"])) {
        set(
            status,
            "FailureTarget",
            "True",
            "DeadlineExceeded",
            "Job was active longer than specified deadline",
        );
    }
}

/// How many pods should be active.
fn wanted(spec: &Value, status: &Value, active: usize) -> usize {
    let succeeded = status["succeeded"].int();
    let needed = match spec["completions"].as_i64() {
        _ if spec["suspend"] == true => 0,
        Some(completions) => completions - succeeded,
        // The first success says that the work is done, and the others may finish.
        None if succeeded > 0 => active as i64,
        None => i64::MAX,
    };
    usize::try_from(needed.min(spec["parallelism"].int())).unwrap_or(0)
}

/// Whether the failures since the last success are too recent for another pod.
fn is_backing_off(sync: &mut Sync<'_>, pods: &[Arc<Object>]) -> bool {
    let ends = |phase: &'static str| {
        let ended = pods
            .iter()
            .filter(move |pod| pod.value["status"]["phase"] == phase);
        ended.filter_map(|pod| {
            pod.value["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
                .as_str()
        })
    };
    let last_success = ends("Succeeded").max();
    let failures: Vec<_> = ends("Failed")
        .filter(|end| Some(*end) > last_success)
        .collect();
    let Some(last) = failures.iter().max() else {
        return false;
    };
    let seconds = LONGEST_BACKOFF.min(FIRST_BACKOFF << (failures.len() - 1).min(10));
    !sync.has_passed(seconds, &Value::from(*last))
}

fn add_pods(
    sync: &mut Sync<'_>,
    status: &Value,
    active: &mut Objects,
    wanted: usize,
) -> Result<(), Failure> {
    let job = sync.owner.clone();
    let mut taken = Indexes::parse(status["completedIndexes"].text());
    for index in active.iter().filter_map(|pod| index_of(pod)) {
        taken.insert(index);
    }
    for _ in (active.len()..wanted).take(BURST) {
        let mut pod = sync.pod_from(&job.value["spec"]["template"]);
        finalizers::add(pod.at("metadata"), JOB_TRACKING);
        if job.value["spec"]["completionMode"] == "Indexed" {
            job_indexes::assign(&mut pod, job.name(), taken.take_next());
        }
        active.push(sync.create(&PODS, pod)?);
    }
    Ok(())
}

/// Deletes a Job that has ended, once its `ttlSecondsAfterFinished` have passed.
fn expire(sync: &mut Sync<'_>) {
    let job = sync.owner.clone();
    let status = &job.value["status"];
    let last = if is_true(status, "Complete") {
        "Complete"
    } else {
        "Failed"
    };
    if let Some(seconds) = job.value["spec"]["ttlSecondsAfterFinished"].as_i64()
        && sync.has_passed(seconds, &condition(status, last)["lastTransitionTime"])
    {
        discard(sync.server, &JOBS, &job, Propagation::Foreground);
    }
}
