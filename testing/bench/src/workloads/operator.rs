//! A whole operator on a real kube-apiserver.
//!
//! Each run has a new control plane that holds the [apps] and runs no controllers. The
//! subject gives each app five children and then a status. The server [counts](crate::meter) its
//! requests in three phases, each of which lasts until the subject is quiet:
//!
//! 1. Converging. The time runs from before the process starts until the harness's watch has shown
//!    every app ready, after which the children are verified. CPU and peak memory are those of the
//!    whole process, until it is quiet.
//! 2. At rest. The harness annotates every app, so that each is reconciled with nothing to do.
//! 3. Restart. The process is killed, and a new one reconciles every app.
//!
//! A subject is quiet when no reconcile runs, and none has ended and no request has begun for a
//! while. With `--tiny`, the runs share one control plane, which is emptied before each.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep, timeout};
use trimtab_testing::ControlPlane;

use super::runner::{Runner, Sample};
use crate::apps::{self, App, CHILDREN};
use crate::child::{Child, DEADLINE};
use crate::meter::{Meter, Traffic};
use crate::plan::Plan;
use crate::report::Metric;
use crate::role::Role;
use crate::subjects::Subject;

pub(crate) const TIME: Metric = Metric::new("Operator: time to converge", "s", 2);
pub(crate) const CPU: Metric = Metric::new("Operator: CPU", "s", 2);
const PEAK: Metric = Metric::new("Operator: peak memory", "MiB", 1);
const RECONCILES: Metric = Metric::new("Operator: reconciles", "calls", 0);
pub(crate) const REQUESTS: Metric = Metric::new("Operator: all requests", "requests", 0);
const WRITES: Metric = Metric::new("Operator: writes", "requests", 0);
const REST_REQUESTS: Metric = Metric::new("Operator at rest: all requests", "requests", 0);
pub(crate) const REST_WRITES: Metric = Metric::new("Operator at rest: writes", "requests", 0);
const RESTART_REQUESTS: Metric = Metric::new("Operator restart: all requests", "requests", 0);
const RESTART_WRITES: Metric = Metric::new("Operator restart: writes", "requests", 0);
pub(crate) const RESTART_WRITE_RATE: Metric =
    Metric::new("Operator restart: writes for 20 children", "requests", 2);

/// A control plane that serves apps.
struct Server {
    plane: ControlPlane,
    meter: Meter,
}

impl Server {
    async fn start() -> Result<Self> {
        let plane = ControlPlane::start().await?;
        let meter = Meter::install(&plane).await?;
        plane.install::<App>().await?;
        Ok(Self { plane, meter })
    }
}

pub(super) async fn run(plan: &Plan, runner: &mut Runner<'_>) -> Result<()> {
    let shared = if plan.share_server {
        Some(Server::start().await?)
    } else {
        None
    };
    let turn = async |subject: &Subject| match &shared {
        Some(server) => {
            apps::delete_all(server.plane.client()).await?;
            measure(subject, plan, server).await
        }
        None => measure(subject, plan, &Server::start().await?).await,
    };
    runner
        .each(async |subject| {
            timeout(DEADLINE, turn(subject))
                .await
                .with_context(|| format!("it did not finish within {DEADLINE:?}"))?
        })
        .await;
    Ok(())
}

async fn measure(subject: &Subject, plan: &Plan, server: &Server) -> Result<Sample> {
    let Server { plane, meter } = server;
    apps::create_all(plane.client(), plan.owners).await?;
    let start = || Child::spawn(subject, Role::Operator, meter.kubeconfig());

    let at_start = meter.read().await?;
    let began = Instant::now();
    let mut child = start()?;
    tokio::select! {
        biased;
        ready = apps::await_ready(plane.client(), plan.owners) => ready?,
        error = child.failure() => return Err(error),
    }
    let took = began.elapsed();
    apps::verify_children(plane.client()).await?;
    let converged = await_quiet(&mut child, meter, plan.quiet).await?;
    let usage = child.usage()?;
    let reconciles = child.ask("count").await?.get("reconciles")?;

    apps::touch_all(plane.client(), plan.owners).await?;
    await_touched(&mut child, plan.owners).await?;
    let rested = await_quiet(&mut child, meter, plan.quiet).await?;

    drop(child);
    let mut child = start()?;
    await_touched(&mut child, plan.owners).await?;
    let restarted = await_quiet(&mut child, meter, plan.quiet).await?;
    apps::verify_children(plane.client()).await?;

    let converging = converged - at_start;
    let at_rest = rested - converged;
    let restart = restarted - rested;
    let children = (plan.owners * CHILDREN) as f64;
    Ok(vec![
        (TIME, took.as_secs_f64()),
        (CPU, usage.cpu_seconds),
        (PEAK, usage.peak_rss_mib),
        (RECONCILES, reconciles),
        (REQUESTS, converging.requests),
        (WRITES, converging.writes),
        (REST_REQUESTS, at_rest.requests),
        (REST_WRITES, at_rest.writes),
        (RESTART_REQUESTS, restart.requests),
        (RESTART_WRITES, restart.writes),
        (RESTART_WRITE_RATE, 20.0 * restart.writes / children),
    ])
}

/// Waits until this process has reconciled every app in its annotated state.
async fn await_touched(child: &mut Child, owners: u64) -> Result<()> {
    while child.ask("count").await?.get("touched")? < owners as f64 {
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// Waits until the subject has done nothing for `period`, and returns the counts at that time.
async fn await_quiet(child: &mut Child, meter: &Meter, period: Duration) -> Result<Traffic> {
    loop {
        // Its metrics cost the server a lot, so they are not read while the subject is busy.
        child.settle().await?;
        let reconciles = child.ask("count").await?.get("reconciles")?;
        let traffic = meter.read().await?;
        sleep(period).await;
        let now = child.ask("count").await?;
        let is_idle = now.get("running")? == 0.0 && now.get("reconciles")? == reconciles;
        if is_idle && meter.read().await? == traffic {
            return Ok(traffic);
        }
    }
}
