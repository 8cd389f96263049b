//! Judges the pods of a placement.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{Node, Pod},
    jiff::Timestamp,
};
use trimtab::prelude::*;

use crate::{Placement, TrainingJob, pods};

/// How long pods may stay unbound, be refused, or overstay.
const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) enum Verdict {
    Going,
    Succeeded,
    Failed(String),
    /// It ends, for this reason and with this message, through no fault of the job.
    Withdrawn(&'static str, String),
}

/// The pods of attempt `number`, by rank.
pub(crate) fn workers(pods: &[Arc<Pod>], number: i64) -> BTreeMap<i32, &Pod> {
    let current = pods.iter().filter(|pod| pods::attempt(pod) == Some(number));
    current
        .filter_map(|pod| Some((pods::rank(pod)?, &**pod)))
        .collect()
}

/// What is left of the patience that began at `since`.
pub(crate) fn patience_left(since: Timestamp, now: Timestamp) -> Option<Duration> {
    Duration::try_from(since.checked_add(PATIENCE).ok()?.duration_since(now))
        .ok()
        .filter(|left| !left.is_zero())
}

/// When the oldest worker that is not bound was created.
pub(crate) fn unbound_since(workers: &BTreeMap<i32, &Pod>) -> Option<Timestamp> {
    let unbound = workers.values().filter(|pod| pods::bound_to(pod).is_none());
    unbound
        .filter_map(|pod| Some(pod.metadata.creation_timestamp.as_ref()?.0))
        .min()
}

/// Also notes in `placement` which workers have succeeded.
pub(crate) async fn judge(
    cx: &Context<TrainingJob>,
    job: &TrainingJob,
    placement: &mut Placement,
    workers: &BTreeMap<i32, &Pod>,
) -> Result<Verdict, Failure> {
    // A worker that exits cleanly because it was deleted has not finished its work.
    let succeeded = |pod: &&Pod| pods::phase(pod) == "Succeeded" && !pod.is_terminating();
    let newly: Vec<_> = placement
        .unfinished()
        .map(|(rank, _)| rank)
        .filter(|rank| workers.get(rank).is_some_and(succeeded))
        .collect();
    placement.succeeded.extend(newly);

    if placement.unfinished().next().is_none() {
        return Ok(Verdict::Succeeded);
    } else if job.spec.suspend {
        return Ok(Verdict::Withdrawn(
            "Suspended",
            "The job is suspended".to_owned(),
        ));
    } else if job.spec.fingerprint() != placement.fingerprint {
        return Ok(Verdict::Withdrawn(
            "Resized",
            "The spec changed, so the workers are replaced".to_owned(),
        ));
    }
    let mut stranded = false;
    for (rank, node) in placement.unfinished() {
        let problem = match workers.get(&rank) {
            Some(pod) if pod.is_terminating() => "was deleted",
            Some(pod) if pods::phase(pod) == "Failed" => "failed",
            None if placement.launched => "was deleted",
            _ if cx.get::<Node>(Key::cluster(node)).await?.is_some() => continue,
            Some(pod) if pods::bound_to(pod).is_some() => "lost its node",
            // It may have been placed on a node that was gone already, and one loss must not count
            // twice.
            _ => {
                stranded = true;
                continue;
            }
        };
        return Ok(Verdict::Failed(format!(
            "Worker {rank} on {node} {problem}"
        )));
    }
    if stranded {
        return Ok(Verdict::Withdrawn(
            "NotBound",
            "A node went before its worker was bound, so the job queues again".to_owned(),
        ));
    } else if unbound_since(workers).is_some_and(|since| patience_left(since, cx.now()).is_none()) {
        return Ok(Verdict::Withdrawn(
            "NotBound",
            "A worker was not bound within 5 minutes, so the job queues again".to_owned(),
        ));
    }
    Ok(Verdict::Going)
}
