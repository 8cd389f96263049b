//! Waiting until the controllers have nothing left to do.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};

use super::{
    FakeCluster,
    state::{State, counts_as_activity},
    wire::Delivery,
};
use crate::{Error, Result};

const QUIET: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(120);
/// A controller that loops without ever sleeping keeps a paused clock still, so time alone cannot
/// be the limit.
const STEPS: u64 = 10_000;
const STEPS_PER_OBJECT: u64 = 100;
const REQUESTS_SHOWN: usize = 10;

impl FakeCluster {
    /// Waits until every watch event has been read, and for one second there has been no request,
    /// change or event.
    ///
    /// Leases do not count, and neither do events that a link [holds](crate::Link::hold). Work that
    /// a controller has put off for longer than that second is not waited for, but a
    /// `Retry-After` of up to a minute is, and so is the pause after a request for a Lease finds
    /// [no seat](crate::Link::limit_requests).
    ///
    /// # Errors
    ///
    /// [`Error::Unsettled`], which lists the last requests, if that has not happened within two
    /// minutes, or within 10,000 requests, changes and events plus 100 for each object stored at
    /// the start.
    pub async fn settle(&self) -> Result<()> {
        let started = Instant::now();
        let on_activity = self.lock().on_activity.clone();
        let most = activity_limit(&self.lock());
        let mut seen = self.lock().activity;
        loop {
            let timed_out = timeout(QUIET, on_activity.notified()).await.is_err();
            let state = self.lock();
            // The count also shows what happened while this task was not waiting.
            let quiet = timed_out && seen == state.activity;
            seen = state.activity;
            let obstacle = if quiet {
                unfinished(&state)
            } else {
                Some("it is still busy".into())
            };
            let Some(obstacle) = obstacle else {
                return Ok(());
            };
            if started.elapsed() >= PATIENCE || state.activity > most {
                return Err(Error::Unsettled(report(
                    &state,
                    started.elapsed(),
                    &obstacle,
                )));
            }
        }
    }
}

/// The count of activity beyond which the cluster is taken to be in a loop.
fn activity_limit(state: &State) -> u64 {
    let objects = state.server.storage.object_count() as u64;
    state.activity + STEPS + STEPS_PER_OBJECT * objects
}

fn report(state: &State, waited: Duration, obstacle: &str) -> String {
    let mut report = format!("after {waited:.1?} {obstacle}. The last requests:");
    let first = state.log.len().saturating_sub(REQUESTS_SHOWN);
    for request in state.log.range(first..) {
        report += &format!("\n  {request}");
    }
    report
}

/// What a quiet cluster still waits for, if anything.
fn unfinished(state: &State) -> Option<String> {
    if Arc::strong_count(&state.delayed) > 1 {
        return Some("a delayed request has not arrived".into());
    }
    if state
        .retry_due
        .is_some_and(|due| Instant::now() < due + QUIET)
    {
        return Some("a client was told to come back later".into());
    }
    for queue in state.watches.with_backlog() {
        let plural = &queue.kind().plural;
        let link = &state.links[queue.link];
        let held = matches!(link.faults.delivery(plural), Delivery::Held);
        if counts_as_activity(plural) && !held {
            let name = &link.name;
            return Some(format!(
                "a watch of {plural} on link {name:?} has unread events"
            ));
        }
    }
    None
}
