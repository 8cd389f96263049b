//! Filling a cache from a real kube-apiserver.
//!
//! One control plane is loaded with reference pods, and read once so that no subject meets a cold
//! server. Each run is a new process that caches them all. Peak memory (resident) and CPU are those
//! of the whole process; the time runs from before its client is built until its cache has synced.
//! The server shares the machine, so its cost of encoding is part of the time: JSON for
//! kube-runtime, protobuf for the rest.
//!
//! A second process then does the same under a controller with an empty reconcile. Its peak is read
//! once it has reconciled every pod and gone idle. The Rust subjects hand each pod to the
//! reconcile. controller-runtime hands over only a key, and is not made to read the pod.

use std::path::Path;

use anyhow::Result;

use super::runner::{Runner, Sample};
use crate::child::Child;
use crate::plan::Plan;
use crate::pods;
use crate::report::Metric;
use crate::role::Role;
use crate::subjects::{Program, Subject, download};

pub(crate) const PEAK: Metric = Metric::new("Sync: peak memory", "MiB", 1);
pub(crate) const CPU: Metric = Metric::new("Sync: CPU", "s", 2);
pub(crate) const TIME: Metric = Metric::new("Sync: time", "s", 2);
pub(crate) const RECONCILED_PEAK: Metric =
    Metric::new("Sync and reconcile each: peak memory", "MiB", 1);

pub(super) async fn run(plan: &Plan, runner: &mut Runner<'_>) -> Result<()> {
    let plane = pods::loaded_control_plane(plan.pods).await?;
    let lists = if download::can_stream(&plane.client()).await? {
        "The real server offered streaming lists."
    } else {
        "The real server refused streaming lists; they need etcd 3.4.31, 3.5.13 or later."
    };
    runner.report.note(lists);
    runner
        .each(async |subject| measure(subject, plane.kubeconfig(), plan.pods).await)
        .await;
    Ok(())
}

async fn measure(subject: &Subject, kubeconfig: &Path, pods: u64) -> Result<Sample> {
    let (_, took) = Child::start(subject, Role::Cache, kubeconfig, pods).await?;
    let mut sample = vec![
        (PEAK, took.get("peak_rss_mib")?),
        (CPU, took.get("cpu_seconds")?),
        (TIME, took.get("seconds")?),
    ];
    if !matches!(subject.program, Program::Download) {
        let (mut child, _) = Child::start(subject, Role::Controller, kubeconfig, pods).await?;
        // Each count makes garbage in the Go peer, so the polling starts when the work seems done.
        child.settle().await?;
        child.await_reconciles(pods).await?;
        sample.push((RECONCILED_PEAK, child.settle().await?.peak_rss_mib));
    }
    Ok(sample)
}
