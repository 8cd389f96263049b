//! What it costs a test to start the fake API server.
//!
//! A start is a new `FakeCluster`, a client for it, and the reply to a first list, timed in the
//! harness's own process. The first start also pays for loading code and filling caches, so it is
//! reported apart from the median of those that follow.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use tokio::time::Instant;
use trimtab_testing::FakeCluster;

use crate::figures::median;
use crate::report::{Metric, Report};
use crate::subjects::FAKE;

const FIRST: Metric = Metric::new("Start the fake: first time", "ms", 3);
pub(crate) const LATER: Metric = Metric::new("Start the fake: later", "ms", 3);

pub(super) const STARTS: usize = 100;

pub(super) async fn run(report: &mut Report) -> Result<()> {
    let mut millis = Vec::new();
    for _ in 0..STARTS {
        let began = Instant::now();
        let cluster = FakeCluster::new();
        Api::<Pod>::default_namespaced(cluster.client())
            .list(&ListParams::default())
            .await?;
        millis.push(began.elapsed().as_secs_f64() * 1e3);
    }
    report.record(FIRST, FAKE, millis[0]);
    report.record(LATER, FAKE, median(&millis[1..]).context("too few starts")?);
    Ok(())
}
