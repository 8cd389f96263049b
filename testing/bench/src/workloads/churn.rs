//! Whether memory stays flat while pods come and go.
//!
//! Controllers follow a constant number of reference pods. A hundred times a second one pod is
//! created under a new name, one at random is updated, and the oldest is deleted. Resident memory
//! is sampled throughout, and reported as the median of each fifth of the time. The first fifth is
//! the warm-up, so growth is the last fifth over the second.
//!
//! No time is measured, so all subjects run at once, and only once. At the end each must have kept
//! up, and hold exactly the pods that exist.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::interval;

use super::runner::{Runner, Sample};
use crate::child::Child;
use crate::figures::median;
use crate::plan::Plan;
use crate::pods::Shape;
use crate::report::Metric;
use crate::role::Role;
use crate::source::Source;

const FIFTHS: [Metric; 5] = [
    Metric::new("Churn: memory, 1st fifth", "MiB", 1),
    Metric::new("Churn: memory, 2nd fifth", "MiB", 1),
    Metric::new("Churn: memory, 3rd fifth", "MiB", 1),
    Metric::new("Churn: memory, 4th fifth", "MiB", 1),
    Metric::new("Churn: memory, last fifth", "MiB", 1),
];
pub(crate) const GROWTH: Metric = Metric::new("Churn: last fifth over 2nd", "x", 3);

const STEPS_PER_SECOND: u32 = 100;
/// This divides the steps of any whole number of seconds into five equal parts.
const STEPS_PER_SAMPLE: u64 = 20;

pub(super) async fn run(plan: &Plan, runner: &mut Runner<'_>) -> Result<()> {
    let source = Source::start(Shape::Reference, plan.base_pods).await?;
    let mut running = Vec::new();
    for subject in runner.turns.clone() {
        match Child::start(
            subject,
            Role::Controller,
            source.kubeconfig(),
            plan.base_pods,
        )
        .await
        {
            Ok((child, _)) => running.push((subject, child, Vec::new())),
            Err(error) => runner.record(subject, Err(error)),
        }
    }

    eprintln!("churning for {:?}", plan.churn);
    let mut random = fastrand::Rng::with_seed(1);
    let mut ticks = interval(Duration::from_secs(1) / STEPS_PER_SECOND);
    for step in 1..=(plan.churn * STEPS_PER_SECOND).as_secs() {
        ticks.tick().await;
        source.create();
        source.update(random.u64(..));
        source.delete_oldest();
        if step.is_multiple_of(STEPS_PER_SAMPLE) {
            for (_, child, mib) in &mut running {
                // A subject that died gives no sample, and is reported below.
                if let Ok(usage) = child.usage() {
                    mib.push(usage.rss_mib);
                }
            }
        }
    }

    let last = source.create();
    for (subject, child, mib) in running {
        runner.record(
            subject,
            conclude(child, &last, plan.base_pods + 1, &mib).await,
        );
    }
    Ok(())
}

async fn conclude(mut child: Child, last: &str, pods: u64, mib: &[f64]) -> Result<Sample> {
    child.await_pod(last).await?;
    let objects = child.ask("count").await?.get("objects")?;
    ensure!(
        objects == pods as f64,
        "it holds {objects} pods where {pods} exist"
    );
    let fifth = |index: usize| median(&mib[index * mib.len() / 5..(index + 1) * mib.len() / 5]);
    let fifths: Vec<_> = (0..5)
        .map(fifth)
        .collect::<Option<_>>()
        .context("too few samples")?;
    let growth = fifths[4] / fifths[1];
    Ok(FIFTHS
        .into_iter()
        .zip(fifths)
        .chain([(GROWTH, growth)])
        .collect())
}
