//! Works out from the caches which GPUs are free and who is ahead in the queue.
//!
//! A placement holds its GPUs whatever its pods do. Every other unfinished pod holds its own.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{Node, NodeStatus, Pod};
use kube::ResourceExt;
use trimtab::{ErrorKind, prelude::*};

use crate::{
    TrainingJob,
    placement::{Demand, Machine, Shortfall, place},
    pods,
    quantity::{GPU, gpus_in},
    report::{PODS_REFUSED, PODS_STUCK},
};

static HOLDING_GPUS: Index<Pod, ()> = Index::new("holding GPUs", |pod| {
    holding(pod).map(drop).into_iter().collect()
});
static IN_PLAY: Index<TrainingJob, ()> = Index::new("placed or queued", |job| {
    (job.placement().is_some() || is_queued(job))
        .then_some(())
        .into_iter()
        .collect()
});

fn holding(pod: &Pod) -> Option<(&str, i64)> {
    Some((pods::node(pod)?, pods::gpus(pod)))
        .filter(|(_, gpus)| *gpus > 0 && !pods::is_finished(pod))
}

/// A job that cannot use GPUs must not keep them from the others for ever.
fn is_queued(job: &TrainingJob) -> bool {
    let stuck = job
        .unscheduled_since(PODS_STUCK)
        .or(job.unscheduled_since(PODS_REFUSED))
        .is_some();
    let wants_gpus = !job.phase().is_final()
        && !job.spec.suspend
        && !job.is_terminating()
        && job.spec.is_in_range();
    wants_gpus && job.placement().is_none() && !stuck
}

/// `None` if the node can take no worker.
fn machine(node: &Node) -> Option<Machine> {
    let (spec, status) = (node.spec.clone().unwrap_or_default(), node.status.as_ref()?);
    let ready = status
        .conditions
        .iter()
        .flatten()
        .any(|condition| condition.type_ == "Ready" && condition.status == "True");
    let repels = spec
        .taints
        .iter()
        .flatten()
        .any(|taint| taint.key != GPU && matches!(&*taint.effect, "NoSchedule" | "NoExecute"));
    let free = gpus_in(status.allocatable.as_ref())?;
    let usable = ready && !repels && spec.unschedulable != Some(true);
    usable.then(|| Machine {
        name: node.name_any(),
        labels: node.labels().clone(),
        free,
    })
}

pub(crate) fn slim_node(node: &mut Node) {
    node.metadata.annotations = None;
    let slim = |status: NodeStatus| NodeStatus {
        allocatable: status.allocatable,
        conditions: status.conditions,
        ..Default::default()
    };
    node.status = node.status.take().map(slim);
}

pub(crate) fn node_changed() -> Predicate<Node> {
    Predicate::new(|old, new| machine(old) != machine(new))
}

pub(crate) fn holding_changed() -> Predicate<Pod> {
    Predicate::new(|old, new| holding(old) != holding(new))
}

pub(crate) fn claim_changed() -> Predicate<TrainingJob> {
    let held = |job: &TrainingJob| {
        job.placement()
            .map(|placement| (placement.nodes.clone(), placement.succeeded.len()))
    };
    Predicate::generation().or(Predicate::new(move |old, new| held(old) != held(new)))
}

/// The nodes for `job`, which has no pods left. Only one call may be between this and storing its
/// result.
pub(crate) async fn find_nodes(
    cx: &Context<TrainingJob>,
    job: &TrainingJob,
) -> Result<Result<Vec<String>, Shortfall>, Failure> {
    // Jobs first: if a placement ends between the two reads, its pods are then in the second.
    let jobs = cx.list(Query::all().index(&IN_PLAY, ())).await?;
    let holders = cx.list(Query::all().index(&HOLDING_GPUS, ())).await?;
    let nodes = cx.list(Query::<Node>::all()).await?;

    let Usage { used, mut leaving } = usage(cx, &jobs, &holders).await;
    let less_used = |machine: Machine| Machine {
        free: machine.free - used.get(&*machine.name).unwrap_or(&0),
        ..machine
    };
    let machines: Vec<_> = nodes
        .iter()
        .filter_map(|node| machine(node))
        .map(less_used)
        .collect();

    // Most waiting jobs would not fit even at the head of the queue, and need not look at it.
    if let Err(shortfall) = place(machines.clone(), &[], &demand(job)) {
        return Ok(Err(shortfall));
    }
    let mut ahead = Vec::new();
    for older in queued_before(cx, &jobs, job).await {
        ahead.push(Demand {
            leaving: leaving.remove(&older.key()).unwrap_or_default(),
            ..demand(older)
        });
    }
    Ok(place(machines, &ahead, &demand(job)))
}

/// The GPUs that are not free, for each node.
#[derive(Default)]
struct Usage<'a> {
    used: BTreeMap<&'a str, i64>,
    /// Those among them that the old pods of each job are about to free.
    leaving: BTreeMap<Key, BTreeMap<String, i64>>,
}

async fn usage<'a>(
    cx: &Context<TrainingJob>,
    jobs: &'a [Arc<TrainingJob>],
    holders: &'a [Arc<Pod>],
) -> Usage<'a> {
    let by_uid: BTreeMap<_, _> = jobs
        .iter()
        .map(|job| (job.metadata.uid.as_ref(), job))
        .collect();
    let (mut usage, mut workers) = (Usage::default(), BTreeMap::<_, Vec<_>>::new());
    for (pod, (node, gpus)) in holders.iter().filter_map(|pod| Some((pod, holding(pod)?))) {
        match by_uid
            .get(&pod.labels().get(pods::JOB_UID))
            .filter(|job| pods::is_named_by(pod, job))
        {
            Some(job) if is_current(pod, job) => {
                workers.entry(job.key()).or_default().push((node, gpus));
                continue;
            }
            Some(job) => {
                *usage
                    .leaving
                    .entry(job.key())
                    .or_default()
                    .entry(node.to_owned())
                    .or_default() += gpus
            }
            None => {}
        }
        *usage.used.entry(node).or_default() += gpus;
    }
    for (job, placement) in jobs.iter().filter_map(|job| Some((job, job.placement()?))) {
        let promised: Vec<_> = placement
            .unfinished()
            .map(|(_, node)| (&**node, i64::from(placement.gpus)))
            .collect();
        let alive = workers.remove(&job.key()).unwrap_or_default();
        // Nothing would ever end the placement of a job that does not decode, so only its pods
        // count.
        let abandoned =
            placement.launched && alive.len() < promised.len() && !decodes(cx, job).await;
        for (node, gpus) in if abandoned { alive } else { promised } {
            *usage.used.entry(node).or_default() += gpus;
        }
    }
    usage
}

/// Whether the job's placement covers this worker of it.
fn is_current(pod: &Pod, job: &TrainingJob) -> bool {
    job.status.as_ref().is_some_and(|status| {
        status.placement.is_some() && pods::attempt(pod) == Some(status.attempts)
    })
}

/// A job that no longer decodes is listed as it last was, but is not reconciled.
async fn decodes(cx: &Context<TrainingJob>, job: &TrainingJob) -> bool {
    !cx.get::<TrainingJob>(job.key())
        .await
        .is_err_and(|error| error.kind() == ErrorKind::Undecodable)
}

/// Oldest first, and then by namespace and name.
async fn queued_before<'a>(
    cx: &Context<TrainingJob>,
    jobs: &'a [Arc<TrainingJob>],
    job: &TrainingJob,
) -> Vec<&'a TrainingJob> {
    let turn = |job: &TrainingJob| (job.creation_timestamp(), job.key());
    let (own_turn, mut older) = (turn(job), Vec::new());
    for other in jobs
        .iter()
        .filter(|other| is_queued(other) && turn(other) < own_turn)
    {
        if decodes(cx, other).await {
            older.push(&**other);
        }
    }
    older.sort_by_cached_key(|job| turn(job));
    older
}

fn demand(job: &TrainingJob) -> Demand {
    let (workers, gpus) = (job.spec.workers as usize, job.spec.gpus.into());
    Demand {
        workers,
        gpus,
        selector: job.spec.node_selector.clone(),
        leaving: BTreeMap::new(),
    }
}
