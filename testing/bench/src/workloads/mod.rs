//! The workloads, and the order in which they run. Each module states its method.
//!
//! Subjects take turns within each run, so that a slow minute of the machine does not fall on one of them alone.

pub(crate) mod churn;
pub(crate) mod dispatch;
pub(crate) mod fake_start;
pub(crate) mod latency;
pub(crate) mod read;
pub(crate) mod relist;
pub(crate) mod scale;
pub(crate) mod sync;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::options::Plan;
use crate::report::{Metric, Report};
use crate::subjects::{PEERS, Program, Subject, TRIMTAB_PACKED, go};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Workload {
    /// Start the fake API server
    FakeStart,
    /// Fill a cache from a real kube-apiserver
    Sync,
    /// Peak memory while listing again with nothing changed
    Relist,
    /// Empty reconciles a second
    Dispatch,
    /// Time from an event to its reconcile
    Latency,
    /// The cost of a read by key
    Read,
    /// Ten times the pods
    Scale,
    /// A million pods in the packed store
    Million,
    /// Memory over minutes of create, update and delete
    Churn,
}

/// What one run of one subject found.
type Sample = Vec<(Metric, f64)>;

pub(crate) async fn run_all(mut plan: Plan) -> Result<()> {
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
    print!("{report}");
    ensure!(!report.has_failures(), "some runs failed");
    Ok(())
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
    if workload == Workload::Sync
        && let Err(missing) = sync::find_programs()
    {
        report.note(format!("Skipped sync: {missing}."));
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
    report.note(format!("{}: {}.", workload.name(), workload.size(plan)));
    Ok(())
}

impl Workload {
    fn name(self) -> String {
        self.to_possible_value()
            .expect("no variant is skipped")
            .get_name()
            .to_owned()
    }

    fn turns(self, plan: &Plan) -> Vec<&'static Subject> {
        let runs = |subject: &Subject| match self {
            Self::FakeStart => 0,
            Self::Sync => plan.runs,
            _ if matches!(subject.program, Program::Download) => 0,
            Self::Million if subject.name == TRIMTAB_PACKED => plan.slow_runs,
            Self::Million => 0,
            Self::Churn => 1,
            Self::Relist | Self::Scale if PEERS.contains(&subject.name) => plan.slow_runs,
            _ => plan.runs,
        };
        (0..plan.runs)
            .flat_map(|run| {
                plan.subjects
                    .iter()
                    .copied()
                    .filter(move |each| run < runs(each))
            })
            .collect()
    }

    fn size(self, plan: &Plan) -> String {
        match self {
            Self::FakeStart => format!("{} starts", fake_start::STARTS),
            Self::Sync => format!("{} pods on a real server", plan.pods),
            Self::Relist => format!("{} generated pods", plan.pods),
            Self::Dispatch => format!(
                "{} keys a round, {} timed",
                plan.dispatch_keys, plan.dispatch_rounds
            ),
            Self::Latency => format!(
                "{} events a second for {:?}",
                latency::EVENTS_PER_SECOND,
                plan.latency
            ),
            Self::Read => format!("{} generated pods", plan.base_pods),
            Self::Scale => format!(
                "{} and {} generated pods",
                plan.base_pods,
                10 * plan.base_pods
            ),
            Self::Million => format!("{} generated pods", plan.million_pods),
            Self::Churn => format!("{} generated pods for {:?}", plan.base_pods, plan.churn),
        }
    }
}

/// Takes the subjects through one workload. A run that fails is reported, and the others go on.
struct Runner<'a> {
    workload: Workload,
    turns: Vec<&'static Subject>,
    report: &'a mut Report,
}

impl Runner<'_> {
    async fn each(&mut self, run: impl AsyncFn(&Subject) -> Result<Sample>) {
        for subject in self.turns.clone() {
            self.record(subject, run(subject).await);
        }
    }

    fn record(&mut self, subject: &Subject, outcome: Result<Sample>) {
        let run = format!("{}, {}", self.workload.name(), subject.name);
        match outcome {
            Ok(sample) => {
                let figures: Vec<_> = sample
                    .iter()
                    .map(|(metric, value)| metric.format(*value))
                    .collect();
                eprintln!("{run}: {}", figures.join(", "));
                sample
                    .into_iter()
                    .for_each(|(metric, value)| self.report.record(metric, subject.name, value));
            }
            Err(error) => self.report.fail(run, &error),
        }
    }
}
