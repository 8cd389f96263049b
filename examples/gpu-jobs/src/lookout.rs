//! Wakes a waiting job when it can start, and lets the others sleep.
//!
//! The oldest waiting job is the lookout. It alone is reconciled for each change of the nodes, the
//! pods and the queue, and it wakes the jobs whose turn has come. Every other waiting job follows
//! only the one before it, so when the lookout starts, goes or stops decoding, the next takes over.
//!
//! Being woken promises nothing: each job still finds its own nodes, under the placement lock.

use std::sync::{Arc, OnceLock};

use futures::{
    Stream,
    channel::mpsc::{UnboundedSender, unbounded},
};
use trimtab::{Error, ErrorKind, prelude::*};

use crate::{
    TrainingJob,
    queue::{self, by_turn},
    report::INSUFFICIENT_GPUS,
};

static WAITING: Index<TrainingJob, bool> = Index::new("waiting", |job| vec![is_waiting(job)]);

/// Whether its stored status says that it waits for GPUs. Storing that reconciles it again.
fn is_waiting(job: &TrainingJob) -> bool {
    job.unscheduled_since(INSUFFICIENT_GPUS).is_some() && !job.is_terminating()
}

pub(crate) fn stopped_waiting() -> Predicate<TrainingJob> {
    Predicate::new(|old, new| is_waiting(old) && !is_waiting(new))
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    NotWaiting,
    Follower,
    Lookout,
}

#[derive(Debug, Default)]
pub(crate) struct Lookout {
    calls: OnceLock<UnboundedSender<Key>>,
}

impl Lookout {
    /// The jobs that it wakes. Only the first stream yields any.
    pub(crate) fn calls(&self) -> impl Stream<Item = Key> + use<> {
        let (sender, receiver) = unbounded();
        self.calls.get_or_init(|| sender);
        receiver
    }

    /// Does a waiting job's share. It writes nothing, so do it before anything that the server can
    /// refuse.
    pub(crate) async fn keep_watch(
        &self,
        cx: &Context<TrainingJob>,
        job: &TrainingJob,
    ) -> Result<Role, Error> {
        if !is_waiting(job) {
            return Ok(Role::NotWaiting);
        }
        if follow_older(cx, job).await? {
            return Ok(Role::Follower);
        }
        queue::subscribe(cx).await?;
        for key in queue::whose_turn(cx).await? {
            if key != *cx.key()
                && let Some(calls) = self.calls.get()
            {
                // This fails only while the controller shuts down.
                let _ = calls.unbounded_send(key);
            }
        }
        Ok(Role::Lookout)
    }
}

/// Subscribes to the waiting job just before `job`, and returns whether there is one.
async fn follow_older(cx: &Context<TrainingJob>, job: &TrainingJob) -> Result<bool, Error> {
    let mut older = cx.scan(Query::all().index(&WAITING, true)).await?;
    older.retain(|other| by_turn(other, job).is_lt());
    while let Some(nearest) = take_youngest(&mut older) {
        // It may have changed since the scan, and only this read subscribes.
        match cx.get::<TrainingJob>(nearest.key()).await {
            Ok(Some(now)) if is_waiting(&now) && by_turn(&now, job).is_lt() => return Ok(true),
            Err(error) if error.kind() != ErrorKind::Undecodable => return Err(error),
            _ => {}
        }
    }
    Ok(false)
}

fn take_youngest(jobs: &mut Vec<Arc<TrainingJob>>) -> Option<Arc<TrainingJob>> {
    let youngest = (0..jobs.len()).max_by(|&one, &other| by_turn(&jobs[one], &jobs[other]))?;
    Some(jobs.swap_remove(youngest))
}
