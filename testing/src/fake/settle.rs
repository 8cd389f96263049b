//! Waiting until the controllers have nothing left to do.

use std::{fmt::Write, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};

use super::{FakeCluster, state::State, wire::Delivery};
use crate::{Error, Result};

const QUIET: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(120);
/// A controller that loops without ever sleeping keeps a paused clock still, so time alone cannot be the limit.
const STEPS: u64 = 10_000;
const STEPS_PER_OBJECT: u64 = 100;
const REQUESTS_SHOWN: usize = 10;

impl FakeCluster {
    /// Waits until every watch event has been read, and for one second there has been no request, change or event.
    ///
    /// Leases do not count, and neither do events that a link [holds](crate::Link::hold). Work that a controller has
    /// put off for longer than that second is not waited for.
    ///
    /// # Errors
    ///
    /// [`Error::Unsettled`], which lists the last requests, if that has not happened within two minutes, or within
    /// 10,000 requests, changes and events plus 100 for each object stored at the start.
    pub async fn settle(&self) -> Result<()> {
        let started = Instant::now();
        let (on_activity, most) = {
            let state = self.lock();
            let objects = state.server.storage.object_count() as u64;
            (
                state.on_activity.clone(),
                state.activity + STEPS + STEPS_PER_OBJECT * objects,
            )
        };
        let mut seen = self.lock().activity;
        loop {
            let quiet = timeout(QUIET, on_activity.notified()).await.is_err();
            let state = self.lock();
            let quiet = std::mem::replace(&mut seen, state.activity) == state.activity && quiet;
            let obstacle = if quiet {
                unfinished(&state)
            } else {
                Some("it is still busy".into())
            };
            let Some(obstacle) = obstacle else {
                return Ok(());
            };
            if started.elapsed() >= PATIENCE || state.activity > most {
                let mut report = format!(
                    "after {:.1?} {obstacle}. The last requests:",
                    started.elapsed()
                );
                for request in state
                    .log
                    .iter()
                    .skip(state.log.len().saturating_sub(REQUESTS_SHOWN))
                {
                    let _ = write!(report, "\n  {request}");
                }
                return Err(Error::Unsettled(report));
            }
        }
    }
}

fn unfinished(state: &State) -> Option<String> {
    if Arc::strong_count(&state.delayed) > 1 {
        return Some("a delayed request has not arrived".into());
    }
    state.watches.backlogs().find_map(|(link, plural)| {
        let (name, faults) = &state.links[link];
        let counts = plural != "leases" && !matches!(faults.delivery(plural), Delivery::Held);
        counts.then(|| format!("a watch of {plural} on link {name:?} has unread events"))
    })
}
