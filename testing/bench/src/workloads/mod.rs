//! The workloads, and the order in which they run. Each module states its method.
//!
//! Subjects take turns within each run, so that a slow minute of the machine does not fall on one
//! of them alone.

pub(crate) mod churn;
pub(crate) mod custom;
pub(crate) mod dispatch;
pub(crate) mod fake_start;
pub(crate) mod latency;
pub(crate) mod operator;
pub(crate) mod read;
pub(crate) mod relist;
mod runner;
pub(crate) mod scale;
pub(crate) mod sharding;
pub(crate) mod sync;
pub(crate) mod webhook;

use std::io;

use anyhow::Result;
use trimtab_testing::ControlPlane;

use self::runner::Runner;
use crate::apps::CHILDREN;
use crate::plan::{Plan, Workload};
use crate::report::Report;
use crate::subjects::{Program, Subject, go, shard};

pub(crate) async fn run_all(mut plan: Plan) -> Result<Report> {
    let mut report = Report::default();
    if cfg!(debug_assertions) {
        report.note("This is a debug build, so its figures mean nothing.");
    }
    let is_go = |subject: &&Subject| matches!(subject.program, Program::Go { .. });
    if plan.subjects.iter().any(is_go) && go::build()?.is_none() {
        report.note("Skipped controller-runtime: `go` is not on PATH.");
        plan.subjects.retain(|subject| !is_go(subject));
    }
    for &workload in &plan.workloads {
        if let Err(error) = run(workload, &plan, &mut report).await {
            report.fail(workload.name(), &error);
        }
    }
    Ok(report)
}

async fn run(workload: Workload, plan: &Plan, report: &mut Report) -> Result<()> {
    let turns = workload.turns(plan);
    if turns.is_empty() && workload != Workload::FakeStart {
        report.note(format!(
            "Skipped {}: none of the subjects takes part in it.",
            workload.name()
        ));
        return Ok(());
    }
    if matches!(
        workload,
        Workload::Sync | Workload::Operator | Workload::Sharding
    ) && let Err(missing) = find_programs()
    {
        report.note(format!("Skipped {}: {missing}.", workload.name()));
        return Ok(());
    }
    let mut runner = Runner {
        workload,
        turns,
        report,
    };
    match workload {
        Workload::FakeStart => fake_start::run(runner.report).await?,
        Workload::Sync => sync::run(plan, &mut runner).await?,
        Workload::Custom => {
            runner
                .each(async |subject| custom::run(subject, plan).await)
                .await
        }
        Workload::Operator => operator::run(plan, &mut runner).await?,
        Workload::Sharding => sharding::run(plan, &mut runner).await?,
        Workload::Webhook => {
            runner
                .each(async |subject| webhook::run(subject, plan).await)
                .await
        }
        Workload::Relist => {
            runner
                .each(async |subject| relist::run(subject, plan).await)
                .await
        }
        Workload::Dispatch => {
            runner
                .each(async |subject| dispatch::run(subject, plan).await)
                .await
        }
        Workload::Latency => {
            runner
                .each(async |subject| latency::run(subject, plan).await)
                .await
        }
        Workload::Read => {
            runner
                .each(async |subject| read::run(subject, plan).await)
                .await
        }
        Workload::Scale => {
            runner
                .each(async |subject| scale::tenfold(subject, plan).await)
                .await
        }
        Workload::Million => {
            runner
                .each(async |subject| scale::million(subject, plan).await)
                .await
        }
        Workload::Churn => churn::run(plan, &mut runner).await?,
    }
    report.note(format!("{}: {}.", workload.name(), size(workload, plan)));
    Ok(())
}

/// Fails, with advice, on a machine that lacks the programs of a control plane.
fn find_programs() -> io::Result<()> {
    for name in ["etcd", "kube-apiserver"] {
        ControlPlane::program(name)?;
    }
    Ok(())
}

/// How much work it is, for the report.
fn size(workload: Workload, plan: &Plan) -> String {
    match workload {
        Workload::FakeStart => format!("{} starts", fake_start::STARTS),
        Workload::Sync => format!("{} pods on a real server", plan.pods),
        Workload::Custom => format!("{} generated custom resources", plan.custom_resources),
        Workload::Operator => format!(
            "{} owners with {CHILDREN} children each on a real server",
            plan.owners
        ),
        Workload::Sharding => format!("{} reconciles that wait {:?}", plan.owners, shard::WAIT),
        Workload::Webhook => format!(
            "{} reviews a second for {:?}",
            webhook::REVIEWS_PER_SECOND,
            plan.latency
        ),
        Workload::Relist => format!("{} generated pods", plan.pods),
        Workload::Dispatch => format!(
            "{} keys a round, {} timed",
            plan.dispatch_keys, plan.dispatch_rounds
        ),
        Workload::Latency => format!(
            "{} events a second for {:?}",
            latency::EVENTS_PER_SECOND,
            plan.latency
        ),
        Workload::Read => format!("{} generated pods", plan.base_pods),
        Workload::Scale => format!(
            "{} and {} generated pods",
            plan.base_pods,
            10 * plan.base_pods
        ),
        Workload::Million => format!("{} generated pods", plan.million_pods),
        Workload::Churn => format!("{} generated pods for {:?}", plan.base_pods, plan.churn),
    }
}
