//! How much more work four sharded replicas do than one, on a real kube-apiserver.
//!
//! Each replica is a process with the default of four workers. Once they have their shares, the
//! harness creates a ConfigMap that every reconcile has read. That gives each app one reconcile that
//! waits 50 ms, and the time runs until the last of them has ended.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::ListParams;
use tokio::time::{Instant, sleep, timeout};
use trimtab_testing::ControlPlane;

use super::runner::{Runner, Sample};
use crate::apps::{self, App};
use crate::child::{Child, DEADLINE};
use crate::plan::Plan;
use crate::report::Metric;
use crate::role::Role;
use crate::subjects::{Subject, shard::SIGNAL};

const ONE: Metric = Metric::new("Sharding: one replica", "reconciles a second", 0);
const FOUR: Metric = Metric::new("Sharding: four replicas", "reconciles a second", 0);
pub(crate) const GAIN: Metric = Metric::new("Sharding: four over one", "x", 2);
pub(crate) const BUSIEST: Metric = Metric::new("Sharding: busiest over its share", "x", 2);

const POLL: Duration = Duration::from_millis(20);

pub(super) async fn run(plan: &Plan, runner: &mut Runner<'_>) -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.install::<App>().await?;
    apps::create_all(plane.client(), plan.owners).await?;
    runner
        .each(async |subject| {
            timeout(DEADLINE, compare(subject, &plane, plan.owners))
                .await
                .with_context(|| format!("it did not finish within {DEADLINE:?}"))?
        })
        .await;
    Ok(())
}

async fn compare(subject: &Subject, plane: &ControlPlane, apps: u64) -> Result<Sample> {
    let one = measure(subject, plane, apps, 1).await?;
    let four = measure(subject, plane, apps, 4).await?;
    Ok(vec![
        (ONE, one.rate),
        (FOUR, four.rate),
        (GAIN, four.rate / one.rate),
        (BUSIEST, four.busiest),
    ])
}

struct Work {
    rate: f64,
    /// The reconciles of the busiest replica, over an even share.
    busiest: f64,
}

async fn measure(
    subject: &Subject,
    plane: &ControlPlane,
    apps: u64,
    replicas: u32,
) -> Result<Work> {
    let spawn = |_| Child::spawn(subject, Role::Shard, plane.kubeconfig());
    let mut children = (0..replicas).map(spawn).collect::<Result<Vec<_>>>()?;
    let share = f64::from(256 / replicas);
    while ask_all(&mut children, "buckets")
        .await?
        .iter()
        .any(|held| *held != share)
    {
        sleep(10 * POLL).await;
    }
    for child in &children {
        child.settle().await?;
    }

    let maps = Api::<ConfigMap>::default_namespaced(plane.client());
    let mut signal = ConfigMap::default();
    signal.metadata.name = Some(SIGNAL.to_owned());
    let began = Instant::now();
    maps.create(&Default::default(), &signal).await?;
    let counts = loop {
        let counts = ask_all(&mut children, "reconciles").await?;
        if counts.iter().sum::<f64>() >= apps as f64 {
            break counts;
        }
        sleep(POLL).await;
    };
    let took = began.elapsed();

    drop(children);
    maps.delete(SIGNAL, &Default::default()).await?;
    Api::<Lease>::default_namespaced(plane.client())
        .delete_collection(&Default::default(), &ListParams::default())
        .await?;
    Ok(Work {
        rate: apps as f64 / took.as_secs_f64(),
        busiest: counts.into_iter().fold(0.0, f64::max) * f64::from(replicas) / apps as f64,
    })
}

async fn ask_all(children: &mut [Child], figure: &str) -> Result<Vec<f64>> {
    let mut figures = Vec::new();
    for child in children {
        figures.push(child.ask("count").await?.get(figure)?);
    }
    Ok(figures)
}
