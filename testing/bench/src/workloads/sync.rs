//! Filling a cache from a real kube-apiserver.
//!
//! One control plane is loaded with reference pods, and read once so that no subject meets a cold
//! server. Each run is a new process that caches them all. Peak memory (resident) and CPU are those
//! of the whole process; the time runs from before its client is built until its cache has synced.
//! The server shares the machine, so its cost of encoding is part of the time: protobuf for the Go
//! peer, JSON for the rest.

use std::io;

use anyhow::Result;
use trimtab_testing::ControlPlane;

use super::runner::Runner;
use crate::child::Child;
use crate::plan::Plan;
use crate::pods;
use crate::report::Metric;
use crate::role::Role;
use crate::subjects::download;

pub(crate) const PEAK: Metric = Metric::new("Sync: peak memory", "MiB", 1);
pub(crate) const CPU: Metric = Metric::new("Sync: CPU", "s", 2);
pub(crate) const TIME: Metric = Metric::new("Sync: time", "s", 2);

pub(super) async fn run(plan: &Plan, runner: &mut Runner<'_>) -> Result<()> {
    let plane = pods::loaded_control_plane(plan.pods).await?;
    let lists = if download::can_stream(&plane.client()).await? {
        "The real server offered streaming lists."
    } else {
        "The real server refused streaming lists; they need etcd 3.4.31, 3.5.13 or later."
    };
    runner.report.note(lists);
    let sync = async |subject: &_| {
        let (_, took) = Child::start(subject, Role::Cache, plane.kubeconfig(), plan.pods).await?;
        Ok(vec![
            (PEAK, took.get("peak_rss_mib")?),
            (CPU, took.get("cpu_seconds")?),
            (TIME, took.get("seconds")?),
        ])
    };
    runner.each(sync).await;
    Ok(())
}

/// Fails, with advice, on a machine that lacks the programs of a control plane.
pub(super) fn find_programs() -> io::Result<()> {
    for name in ["etcd", "kube-apiserver"] {
        ControlPlane::program(name)?;
    }
    Ok(())
}
