//! What to run, and at which sizes.

use std::time::Duration;

use clap::ValueEnum;

use crate::subjects::{
    CONTROLLER_RUNTIME, DOWNLOAD, KUBE_RUNTIME, PEERS, Subject, TRIMTAB, TRIMTAB_DECODED,
    TRIMTAB_PACKED,
};

/// The options, with every default filled in.
pub(crate) struct Plan {
    pub(crate) workloads: Vec<Workload>,
    pub(crate) subjects: Vec<&'static Subject>,
    pub(crate) runs: u32,
    /// For the runs that are slow and either decide no target or barely vary.
    pub(crate) slow_runs: u32,
    pub(crate) pods: u64,
    pub(crate) custom_resources: u64,
    pub(crate) owners: u64,
    /// How long an operator must do nothing before it counts as quiet. It must exceed
    /// kube-runtime's debounce.
    pub(crate) quiet: Duration,
    /// Whether the runs of `operator` use one control plane, which is quicker but favours the later
    /// ones.
    pub(crate) share_server: bool,
    pub(crate) dispatch_keys: u64,
    pub(crate) dispatch_rounds: u64,
    pub(crate) latency: Duration,
    pub(crate) base_pods: u64,
    pub(crate) million_pods: u64,
    pub(crate) churn: Duration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Workload {
    /// Start the fake API server
    FakeStart,
    /// Fill a cache from a real kube-apiserver, and reconcile each pod once
    Sync,
    /// Fill a cache with custom resources
    Custom,
    /// A whole operator on a real kube-apiserver: converging, at rest and restarted
    Operator,
    /// Four sharded replicas beside one, on a real kube-apiserver
    Sharding,
    /// Mutate pods over TLS
    Webhook,
    /// Peak memory while listing again with nothing changed
    Relist,
    /// Empty reconciles a second
    Dispatch,
    /// Time from an event to its reconcile
    Latency,
    /// The cost of a read by key, and of a list
    Read,
    /// Ten times the pods
    Scale,
    /// A million pods in Trimtab's default store
    Million,
    /// Memory over minutes of create, update and delete
    Churn,
}

impl Workload {
    pub(crate) fn name(self) -> String {
        self.to_possible_value()
            .expect("no variant is skipped")
            .get_name()
            .to_owned()
    }

    fn includes(self, subject: &Subject) -> bool {
        match subject.name {
            _ if self == Self::FakeStart => false,
            TRIMTAB => true,
            _ if self == Self::Sharding => false,
            name if self == Self::Operator => matches!(name, KUBE_RUNTIME | CONTROLLER_RUNTIME),
            name if self == Self::Webhook => name == CONTROLLER_RUNTIME,
            TRIMTAB_PACKED => matches!(
                self,
                Self::Sync | Self::Custom | Self::Read | Self::Dispatch
            ),
            TRIMTAB_DECODED => matches!(self, Self::Sync | Self::Read | Self::Dispatch),
            DOWNLOAD => self == Self::Sync,
            _ => self != Self::Million,
        }
    }

    /// The subject of each run, in order.
    pub(crate) fn turns(self, plan: &Plan) -> Vec<&'static Subject> {
        let runs = |subject: &Subject| match self {
            _ if !self.includes(subject) => 0,
            Self::Million => plan.slow_runs,
            Self::Churn => 1,
            Self::Relist | Self::Scale if PEERS.contains(&subject.name) => plan.slow_runs,
            _ => plan.runs,
        };
        let mut turns = Vec::new();
        for run in 0..plan.runs {
            for &subject in &plan.subjects {
                if run < runs(subject) {
                    turns.push(subject);
                }
            }
        }
        turns
    }
}
