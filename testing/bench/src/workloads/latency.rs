//! The time from an event to the start of its reconcile, at 1,000 events a second.
//!
//! A controller syncs small pods and goes idle. The source then updates one pod each millisecond,
//! in turn, and stamps it with the wall clock as it writes the event. The reconcile subtracts that
//! stamp from the same clock. So the figure covers the loopback socket, decoding, the cache, the
//! queue and the read of the object. The pods are small so that decoding counts for little, as does
//! the source's encoding, which for protobuf comes after the stamp.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::interval;

use super::runner::Sample;
use crate::child::Child;
use crate::plan::Plan;
use crate::pods::Shape;
use crate::report::Metric;
use crate::role::Role;
use crate::source::Source;
use crate::subjects::Subject;

const P50: Metric = Metric::new("Event to reconcile: median", "ms", 3);
pub(crate) const P99: Metric = Metric::new("Event to reconcile: p99", "ms", 3);

pub(super) const EVENTS_PER_SECOND: u32 = 1_000;

/// A pod's events are then so far apart that a queue never merges two, which would hide the slower
/// one.
const MAX_PODS: u64 = 5_000;

pub(super) async fn run(subject: &Subject, plan: &Plan) -> Result<Sample> {
    let events = (plan.latency * EVENTS_PER_SECOND).as_secs();
    let pods = events.min(MAX_PODS);
    let source = Source::start(Shape::Small, pods).await?;
    let (mut child, _) = Child::start(subject, Role::Controller, source.kubeconfig(), pods).await?;
    child.await_reconciles(pods).await?;
    child.settle().await?;

    child.ask("time").await?;
    let mut ticks = interval(Duration::from_secs(1) / EVENTS_PER_SECOND);
    for place in 0..events {
        ticks.tick().await;
        source.update(place);
    }
    child.await_reconciles(pods + events).await?;
    let delays = child.ask("delays").await?;
    let samples = delays.get("samples")?;
    ensure!(
        samples == events as f64,
        "it timed {samples} reconciles for {events} events"
    );
    Ok(vec![
        (P50, delays.get("p50_ms")?),
        (P99, delays.get("p99_ms")?),
    ])
}
