//! The flags that choose the workloads, the subjects and the sizes.

use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};

use crate::plan::{Plan, Workload};
use crate::subjects::{SUBJECTS, Subject};

#[derive(Args)]
pub(crate) struct Options {
    /// Use tiny sizes and one run, only to show that everything still works
    #[arg(long)]
    tiny: bool,
    /// The workloads to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// The subjects to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_parser = Subject::parser())]
    subjects: Vec<&'static Subject>,
    /// Runs of each subject in each workload [default: 3, but 1 for `million` and for peers in
    /// `relist` and `scale`]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// Pods in `sync` and `relist` [default: 20000]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    pods: Option<u64>,
    /// Objects in `custom` [default: 20000]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    custom_resources: Option<u64>,
    /// Owners in `operator`, each with five children, and keys in `sharding` [default: 1000]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    owners: Option<u64>,
    /// Keys queued in each round of `dispatch` [default: 20000]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    dispatch_keys: Option<u64>,
    /// Seconds of events in `latency`, and of reviews in `webhook` [default: 4]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    latency_seconds: Option<u64>,
    /// Pods in `read`, `churn` and the smaller half of `scale` [default: 5000]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    base_pods: Option<u64>,
    /// Pods in `million` [default: 1000000]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    million_pods: Option<u64>,
    /// Seconds of `churn` [default: 600]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    churn_seconds: Option<u64>,
}

impl Options {
    pub(crate) fn plan(self) -> Plan {
        let size =
            |chosen: Option<u64>, full, tiny| chosen.unwrap_or(if self.tiny { tiny } else { full });
        let workloads = Workload::value_variants().iter().copied();
        let chosen = |subject: &&Subject| {
            self.subjects
                .iter()
                .any(|chosen| chosen.name == subject.name)
        };
        Plan {
            workloads: workloads
                .filter(|each| self.workloads.is_empty() || self.workloads.contains(each))
                .collect(),
            subjects: SUBJECTS
                .iter()
                .filter(|each| self.subjects.is_empty() || chosen(each))
                .collect(),
            runs: self.runs.unwrap_or(if self.tiny { 1 } else { 3 }),
            slow_runs: self.runs.unwrap_or(1),
            pods: size(self.pods, 20_000, 60),
            custom_resources: size(self.custom_resources, 20_000, 60),
            owners: size(self.owners, 1_000, 4),
            quiet: Duration::from_millis(size(None, 2_000, 300)),
            share_server: self.tiny,
            dispatch_keys: size(self.dispatch_keys, 20_000, 200),
            dispatch_rounds: size(None, 3, 1),
            latency: self.latency_seconds.map_or(
                Duration::from_millis(size(None, 4_000, 200)),
                Duration::from_secs,
            ),
            base_pods: size(self.base_pods, 5_000, 20),
            million_pods: size(self.million_pods, 1_000_000, 600),
            churn: Duration::from_secs(size(self.churn_seconds, 600, 1)),
        }
    }
}
