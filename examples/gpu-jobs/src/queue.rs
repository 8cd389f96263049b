//! Whose turn it is. Among the queued jobs that fit, the oldest goes first.

use std::{cmp::Ordering, collections::BTreeMap, sync::Arc};

use trimtab::{Error, prelude::*};

use crate::{
    TrainingJob,
    capacity::{Capacity, decodes},
    mistakes,
    placement::{Demand, Shortfall, place, reserve},
    report::{PODS_REFUSED, PODS_STUCK},
};

static QUEUED: Index<TrainingJob, bool> = Index::new("queued", |job| vec![is_queued(job)]);

/// A job that cannot use GPUs must not keep them from the others for ever.
fn is_queued(job: &TrainingJob) -> bool {
    let stuck = job
        .unscheduled_since(PODS_STUCK)
        .or(job.unscheduled_since(PODS_REFUSED))
        .is_some();
    let wants_gpus = !job.phase().is_final()
        && !job.spec.suspend
        && !job.is_terminating()
        && job.spec.is_in_range()
        && mistakes::find(&job.spec).is_none();
    wants_gpus && job.placement().is_none() && !stuck
}

/// Oldest first, and then by namespace and name.
pub(crate) fn by_turn(one: &TrainingJob, other: &TrainingJob) -> Ordering {
    let one = &one.metadata;
    let other = &other.metadata;
    let by_age = one.creation_timestamp.cmp(&other.creation_timestamp);
    by_age
        .then_with(|| one.namespace.cmp(&other.namespace))
        .then_with(|| one.name.cmp(&other.name))
}

/// Has the reconciled job woken by every change to what [`whose_turn`] gives.
pub(crate) async fn subscribe(cx: &Context<TrainingJob>) -> Result<(), Error> {
    Capacity::subscribe(cx).await?;
    cx.list(Query::all().index(&QUEUED, true)).await?;
    Ok(())
}

/// The jobs that can have their GPUs now, oldest first.
pub(crate) async fn whose_turn(cx: &Context<TrainingJob>) -> Result<Vec<Key>, Error> {
    let mut capacity = Capacity::read(cx).await?;
    let queued = cx.scan(Query::all().index(&QUEUED, true)).await?;
    Ok(serve(cx, &mut capacity, queued).await)
}

/// The nodes for `job`, which has no pods left. Only one call may be between this and storing its
/// result.
pub(crate) async fn find_nodes(
    cx: &Context<TrainingJob>,
    job: &TrainingJob,
) -> Result<Result<Vec<String>, Shortfall>, Error> {
    let mut capacity = Capacity::read(cx).await?;
    let demand = demand(job, BTreeMap::new());
    // Most waiting jobs would not fit even at the head of the queue, and need not look at it.
    if let Err(shortfall) = place(&capacity.machines, &demand) {
        return Ok(Err(shortfall));
    }
    // After the capacity: a job that loses its placement between the reads is then in both, and
    // not in neither.
    let mut older = cx.scan(Query::all().index(&QUEUED, true)).await?;
    older.retain(|other| by_turn(other, job).is_lt());
    serve(cx, &mut capacity, older).await;
    Ok(place(&capacity.machines, &demand))
}

/// Reserves GPUs for each of `jobs` that fits when its turn comes, and returns those jobs.
async fn serve(
    cx: &Context<TrainingJob>,
    capacity: &mut Capacity,
    mut jobs: Vec<Arc<TrainingJob>>,
) -> Vec<Key> {
    // In a full cluster this leaves next to none to sort and to try on each node.
    let free: i64 = capacity.machines.iter().map(|node| node.free.max(0)).sum();
    jobs.retain(|job| {
        let needed = i64::from(job.spec.workers) * i64::from(job.spec.gpus);
        needed <= free + capacity.leaving(job).values().sum::<i64>()
    });
    jobs.sort_by(|one, other| by_turn(one, other));

    let mut served = Vec::new();
    for job in jobs {
        let demand = demand(&job, capacity.leaving(&job));
        if place(&capacity.machines, &demand).is_ok() && decodes(cx, &job).await {
            reserve(&mut capacity.machines, &demand);
            served.push(job.key());
        }
    }
    served
}

fn demand(job: &TrainingJob, leaving: BTreeMap<String, i64>) -> Demand {
    Demand {
        workers: job.spec.workers as usize,
        gpus: job.spec.gpus.into(),
        selector: job.spec.node_selector.clone(),
        leaving,
    }
}
