//! The life of a job. Each decision is stored in the status before it is acted on, so a crash
//! repeats no decision.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{Node, Pod, Service},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{ResourceExt, core::PartialObjectMeta};
use trimtab::prelude::*;

use crate::{
    Phase, Placement, TrainingJob,
    attempt::{self, Verdict},
    capacity,
    lookout::{self, Lookout, Role},
    mistakes,
    placement::Shortfall,
    pods, queue,
    report::{PODS_REFUSED, PODS_STUCK, Report},
    worker,
};

/// The controller.
#[derive(Debug, Default)]
pub struct TrainingJobs {
    /// Held from counting the free GPUs until the placement is stored.
    placing: tokio::sync::Mutex<()>,
    lookout: Lookout,
}

// Not derived, because the derive has no attribute for `trigger`.
impl Reconciler for TrainingJobs {
    type Kind = TrainingJob;
    const NAME: &str = crate::NAME;

    fn wire(&self, controller: Controller<Self>) -> Controller<Self> {
        let claim_changed = Predicate::generation()
            .or(capacity::placement_changed())
            .or(lookout::stopped_waiting());
        controller
            .finalizer("training.example.com/workers")
            .cache::<TrainingJob>(|watch| watch)
            .cache::<Pod>(|watch| watch.transform(pods::slim))
            .cache::<PartialObjectMeta<Service>>(|watch| watch.labels(pods::JOB_UID))
            .cache::<Node>(|watch| watch.transform(capacity::slim_node))
            .owns::<Pod>(None)
            .owns::<PartialObjectMeta<Service>>(None)
            .reads(Some(capacity::holding_changed()))
            .reads(Some(capacity::node_changed()))
            .reads(Some(claim_changed))
            .trigger(self.lookout.calls())
    }
}

type Cx = Context<TrainingJob>;

impl Reconcile<TrainingJob> for TrainingJobs {
    async fn reconcile(&self, job: Arc<TrainingJob>, cx: &Cx) -> Outcome {
        let role = self.lookout.keep_watch(cx, &job).await?;
        if !job.spec.is_in_range() {
            return Err(Failure::terminal(
                "a job needs 1 to 1024 workers of 1 to 64 GPUs",
            ));
        }
        let mut report = Report::new(cx, &job);
        let pods = pods_of(cx, &job).await?;

        if let Some(placement) = &mut report.status.placement {
            match attempt::judge(
                cx,
                &job,
                placement,
                &attempt::workers(&pods, report.status.attempts),
            )
            .await?
            {
                Verdict::Going => return keep_going(cx, &job, report, pods).await,
                verdict => end_attempt(cx, &job, &mut report, &pods, verdict).await?,
            }
        }

        // Finished pods of a finished job stay, for their logs.
        let is_final = report.status.phase.is_final();
        for pod in pods
            .iter()
            .filter(|pod| !(is_final && pods::is_finished(pod)))
        {
            cx.delete(&**pod).await?;
        }
        if let Some(pause) = job
            .unscheduled_since(PODS_REFUSED)
            .and_then(|since| attempt::patience_left(since, cx.now()))
        {
            return Ok(report
                .save(&pods)
                .await
                .map(|()| Action::requeue_after(pause))?);
        } else if !is_final && job.spec.suspend {
            report.enter(Phase::Suspended, "Suspended", "The job is suspended");
        } else if !is_final && let Some(mistake) = mistakes::find(&job.spec) {
            report.enter(Phase::Pending, "InvalidSpec", &mistake);
        } else if !is_final && !pods.is_empty() {
            return await_old_pods(cx, report, &pods).await;
        } else if !is_final {
            match self.place(cx, &job, &mut report).await? {
                Ok(()) => {
                    report.announce().await;
                    return keep_going(cx, &job, report, pods).await;
                }
                // It keeps its numbers, or each start of the controller would rewrite the queue.
                Err(_) if role == Role::Follower => {}
                Err(shortfall) => report.wait_for_gpus(&job.spec, &shortfall),
            }
        }
        report.save(&pods).await?;
        Ok(Action::done())
    }
}

impl Cleanup<TrainingJob> for TrainingJobs {
    async fn cleanup(&self, job: Arc<TrainingJob>, cx: &Cx) -> Outcome {
        let pods = pods_of(cx, &job).await?;
        for pod in &pods {
            cx.delete(&**pod).await?;
        }
        if !pods.is_empty() {
            return Ok(Action::requeue_after(Duration::from_secs(600)));
        }
        // Another finalizer may keep the job, but not its GPUs.
        let mut report = Report::new(cx, &job);
        if report.status.placement.take().is_some() {
            report.save(&pods).await?;
        }
        Ok(Action::done())
    }
}

impl TrainingJobs {
    /// Stores a placement, if the job fits. Other jobs wait for this, so it records no Event.
    async fn place(
        &self,
        cx: &Cx,
        job: &TrainingJob,
        report: &mut Report<'_>,
    ) -> Result<Result<(), Shortfall>, Failure> {
        let _one_at_a_time = self.placing.lock().await;
        let nodes = match queue::find_nodes(cx, job).await? {
            Ok(nodes) => nodes,
            Err(shortfall) => return Ok(Err(shortfall)),
        };
        report.status.placement = Some(Placement {
            nodes,
            gpus: job.spec.gpus,
            fingerprint: job.spec.fingerprint(),
            placed_at: Time(cx.now()),
            launched: false,
            succeeded: vec![],
        });
        report.status.attempts += 1;
        report.enter(
            Phase::Starting,
            "WorkersStarting",
            "Some workers have not started",
        );
        report.store(&[]).await?;
        Ok(Ok(()))
    }
}

async fn pods_of(cx: &Cx, job: &TrainingJob) -> Result<Vec<Arc<Pod>>, trimtab::Error> {
    let namespace = cx.key().namespace().unwrap_or_default();
    let labelled = cx
        .list(Query::namespace(namespace).index(&pods::BY_JOB, job.uid().unwrap_or_default()))
        .await?;
    Ok(labelled
        .into_iter()
        .filter(|pod| pods::is_named_by(pod, job))
        .collect())
}

/// Creates what a placed job lacks, and reports how far its workers are.
async fn keep_going(
    cx: &Cx,
    job: &TrainingJob,
    mut report: Report<'_>,
    mut pods: Vec<Arc<Pod>>,
) -> Outcome {
    let number = report.status.attempts;
    let Some(placement) = &mut report.status.placement else {
        return Ok(Action::done());
    };
    if let Err(failure) = launch(cx, job, number, placement, &mut pods).await {
        // A quota or a bad volume refuses pods, and the job's owner must be able to see that.
        let cause = failure.to_string();
        cx.warning("FailedCreate", &cause).await;
        if placement.launched {
            // Its workers exist, so its conditions still hold.
        } else if attempt::patience_left(placement.placed_at.0, cx.now()).is_some() {
            report.enter(Phase::Starting, "FailedCreate", &cause);
        } else {
            let message = format!(
                "Its pods were refused for 5 minutes, so it leaves its GPUs to others for as \
                 long: {cause}"
            );
            let verdict = Verdict::Withdrawn(PODS_REFUSED, message);
            end_attempt(cx, job, &mut report, &pods, verdict).await?;
            report.save(&pods).await?;
            // The next run deletes the pods that it got. After a failure that would be minutes away.
            return Ok(Action::done());
        }
        report.save(&pods).await?;
        return Err(failure);
    }

    let workers = attempt::workers(&pods, number);
    let launched = placement
        .unfinished()
        .all(|(rank, _)| workers.contains_key(&rank));
    placement.launched = launched;
    let running = placement.unfinished().all(|(rank, _)| {
        workers
            .get(&rank)
            .is_some_and(|pod| pods::phase(pod) == "Running")
    });
    let patience = attempt::unbound_since(&workers)
        .map(|since| attempt::patience_left(since, cx.now()).unwrap_or_default());
    if running {
        report.enter(
            Phase::Running,
            "WorkersRunning",
            "Every worker runs or has succeeded",
        );
    } else {
        report.enter(
            Phase::Starting,
            "WorkersStarting",
            "Some workers have not started",
        );
    }
    report.save(&pods).await?;
    Ok(patience.map_or(Action::done(), Action::requeue_after))
}

async fn launch(
    cx: &Cx,
    job: &TrainingJob,
    number: i64,
    placement: &Placement,
    pods: &mut Vec<Arc<Pod>>,
) -> Result<(), Failure> {
    // An earlier job of the same name may have left its Service behind.
    let service = cx
        .get::<PartialObjectMeta<Service>>(cx.key().sibling(&pods::service_name(job)))
        .await?;
    if service
        .is_none_or(|service| service.labels().get(pods::JOB_UID) != job.metadata.uid.as_ref())
    {
        cx.apply_owned(worker::service(job)?).await?;
    }
    for stray in pods.iter().filter(|pod| pods::attempt(pod) != Some(number)) {
        cx.delete(&**stray).await?;
    }
    let present: Vec<_> = pods.iter().filter_map(|pod| pods::rank(pod)).collect();
    for (rank, node) in placement
        .unfinished()
        .filter(|(rank, _)| !present.contains(rank))
    {
        pods.push(Arc::new(
            cx.apply_owned(worker::pod(job, number, rank, node)?)
                .await?,
        ));
    }
    Ok(())
}

/// Gives up the placement. A restart is counted in the same write, and so before any pod is
/// deleted.
async fn end_attempt(
    cx: &Cx,
    job: &TrainingJob,
    report: &mut Report<'_>,
    pods: &[Arc<Pod>],
    verdict: Verdict,
) -> Result<(), Failure> {
    let restarts = report.status.restarts;
    report.status.placement = None;
    match &verdict {
        Verdict::Going | Verdict::Succeeded => {
            report.enter(Phase::Succeeded, "Succeeded", "Every worker has succeeded")
        }
        Verdict::Withdrawn(reason, message) if job.spec.suspend => {
            report.enter(Phase::Suspended, reason, message)
        }
        Verdict::Withdrawn(reason, message) => report.enter(Phase::Pending, reason, message),
        Verdict::Failed(cause) if restarts >= job.spec.backoff_limit => {
            report.enter(
                Phase::Failed,
                "BackoffLimitExceeded",
                &format!("{cause}, after {restarts} restarts"),
            );
        }
        Verdict::Failed(cause) => {
            report.status.restarts += 1;
            report.enter(
                Phase::Pending,
                "Restarting",
                &format!("{cause}, so the job restarts"),
            );
        }
    }
    report.save(pods).await?;
    if let Verdict::Failed(cause) = verdict {
        cx.warning("WorkerFailed", &cause).await;
    }
    Ok(())
}

async fn await_old_pods(cx: &Cx, mut report: Report<'_>, pods: &[Arc<Pod>]) -> Outcome {
    let due = pods
        .iter()
        .filter_map(|pod| Some(pod.metadata.deletion_timestamp.as_ref()?.0))
        .min();
    let patience = attempt::patience_left(due.unwrap_or(cx.now()), cx.now());
    match patience {
        Some(_) => report.enter(
            Phase::Pending,
            "OldPodsLeaving",
            "The job waits for its old pods to go",
        ),
        None => report.enter(
            Phase::Pending,
            PODS_STUCK,
            "Old pods are 5 minutes overdue, so other jobs go first",
        ),
    }
    report.save(pods).await?;
    Ok(patience.map_or(Action::done(), Action::requeue_after))
}
