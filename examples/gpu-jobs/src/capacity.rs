//! Works out from the caches which GPUs are free.
//!
//! A placement holds its GPUs whatever its pods do. Every other unfinished pod holds its own.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{Node, NodeStatus, Pod};
use kube::ResourceExt;
use trimtab::{Error, ErrorKind, prelude::*};

use crate::{
    TrainingJob,
    placement::Machine,
    pods,
    quantity::{GPU, gpus_in},
};

static HOLDING_GPUS: Index<Pod, bool> =
    Index::new("holding GPUs", |pod| vec![holding(pod).is_some()]);
static PLACED: Index<TrainingJob, bool> =
    Index::new("placed", |job| vec![job.placement().is_some()]);

fn holding(pod: &Pod) -> Option<(&str, i64)> {
    Some((pods::node(pod)?, pods::gpus(pod)))
        .filter(|(_, gpus)| *gpus > 0 && !pods::is_finished(pod))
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

pub(crate) fn placement_changed() -> Predicate<TrainingJob> {
    let held = |job: &TrainingJob| {
        job.placement()
            .map(|placement| (placement.nodes.clone(), placement.succeeded.len()))
    };
    Predicate::new(move |old, new| held(old) != held(new))
}

/// The GPUs of the cluster at one moment.
pub(crate) struct Capacity {
    /// The usable nodes, each with the GPUs that nothing holds.
    pub(crate) machines: Vec<Machine>,
    /// The pods with GPUs that no placement covers, by the uid of the job that they are labelled
    /// with.
    old_pods: BTreeMap<String, Vec<Arc<Pod>>>,
}

impl Capacity {
    /// Has the reconciled job woken by every change to what [`read`](Self::read) gives.
    pub(crate) async fn subscribe(cx: &Context<TrainingJob>) -> Result<(), Error> {
        cx.list(Query::all().index(&PLACED, true)).await?;
        cx.list(Query::all().index(&HOLDING_GPUS, true)).await?;
        cx.list(Query::<Node>::all()).await?;
        Ok(())
    }

    pub(crate) async fn read(cx: &Context<TrainingJob>) -> Result<Self, Error> {
        // Jobs first: if a placement ends between the two reads, its pods are then in the second.
        let placed = cx.scan(Query::all().index(&PLACED, true)).await?;
        let holders = cx.scan(Query::all().index(&HOLDING_GPUS, true)).await?;
        let nodes = cx.scan(Query::<Node>::all()).await?;

        let Holders { workers, others } = Holders::sort(&placed, &holders);
        let mut held: Vec<_> = others.iter().filter_map(|pod| holding(pod)).collect();
        for job in &placed {
            let alive = workers.get(&job.key()).map_or(&[][..], Vec::as_slice);
            held.extend(held_by(cx, job, alive).await);
        }
        let mut used = BTreeMap::<_, i64>::new();
        for (node, gpus) in held {
            *used.entry(node).or_default() += gpus;
        }
        let mut machines: Vec<_> = nodes.iter().filter_map(|node| machine(node)).collect();
        for machine in &mut machines {
            machine.free -= used.get(&*machine.name).unwrap_or(&0);
        }

        let mut old_pods = BTreeMap::<_, Vec<_>>::new();
        for pod in others {
            if let Some(uid) = pod.labels().get(pods::JOB_UID) {
                old_pods.entry(uid.clone()).or_default().push(pod.clone());
            }
        }
        Ok(Self { machines, old_pods })
    }

    /// The GPUs on each node that the old pods of `job` are about to free.
    pub(crate) fn leaving(&self, job: &TrainingJob) -> BTreeMap<String, i64> {
        let uid = job.metadata.uid.as_deref().unwrap_or_default();
        let labelled = self.old_pods.get(uid).into_iter().flatten();
        let own = labelled.filter(|pod| pods::is_named_by(pod, job));
        let mut leaving = BTreeMap::new();
        for (node, gpus) in own.filter_map(|pod| holding(pod)) {
            *leaving.entry(node.to_owned()).or_default() += gpus;
        }
        leaving
    }
}

/// The pods that hold GPUs.
#[derive(Default)]
struct Holders<'a> {
    /// Those that a placement covers, by their job.
    workers: BTreeMap<Key, Vec<&'a Pod>>,
    others: Vec<&'a Arc<Pod>>,
}

impl<'a> Holders<'a> {
    fn sort(placed: &[Arc<TrainingJob>], pods: &'a [Arc<Pod>]) -> Self {
        let by_uid: BTreeMap<_, _> = placed
            .iter()
            .map(|job| (job.metadata.uid.as_ref(), job))
            .collect();
        let mut holders = Self::default();
        for pod in pods {
            match by_uid.get(&pod.labels().get(pods::JOB_UID)) {
                Some(job) if pods::is_named_by(pod, job) && is_current(pod, job) => {
                    holders.workers.entry(job.key()).or_default().push(pod);
                }
                _ => holders.others.push(pod),
            }
        }
        holders
    }
}

/// The node and the GPUs of each worker of a placed job. `alive` are its unfinished pods.
async fn held_by<'a>(
    cx: &Context<TrainingJob>,
    job: &'a TrainingJob,
    alive: &[&'a Pod],
) -> Vec<(&'a str, i64)> {
    let Some(placement) = job.placement() else {
        return Vec::new();
    };
    let promised: Vec<_> = placement
        .unfinished()
        .map(|(_, node)| (&**node, i64::from(placement.gpus)))
        .collect();
    // Nothing would ever end the placement of a job that does not decode, so only its pods count.
    if placement.launched && alive.len() < promised.len() && !decodes(cx, job).await {
        return alive.iter().filter_map(|pod| holding(pod)).collect();
    }
    promised
}

/// Whether the job's placement covers this worker of it.
fn is_current(pod: &Pod, job: &TrainingJob) -> bool {
    job.status.as_ref().is_some_and(|status| {
        status.placement.is_some() && pods::attempt(pod) == Some(status.attempts)
    })
}

/// A job that no longer decodes is listed as it last was, but is not reconciled.
pub(crate) async fn decodes(cx: &Context<TrainingJob>, job: &TrainingJob) -> bool {
    !cx.get::<TrainingJob>(job.key())
        .await
        .is_err_and(|error| error.kind() == ErrorKind::Undecodable)
}
