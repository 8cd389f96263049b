//! The life of a pod: which step comes next, how long it takes, and who takes it.

use std::{sync::Arc, time::Duration};

use super::{
    kubelet,
    scheduler::{self, Usage},
};
use crate::fake::{
    base::Failure,
    kinds::{
        NODES,
        pod::{is_finished, node_of},
    },
    server::Server,
    storage::Object,
};

/// The exit code of a process that SIGTERM has ended.
const TERMINATED: i32 = 143;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PodStep {
    Schedule,
    Start,
    Kill,
    Remove,
    /// Removes the pod of a workload that never found its node.
    Collect,
}

impl PodStep {
    pub(crate) fn next_for(pod: &Object, server: &Server) -> Option<Self> {
        let spec = &pod.value["spec"];
        let finished = is_finished(&pod.value);
        // With its grace period at zero, only finalizers keep a pod.
        let is_removable = pod.metadata()["deletionGracePeriodSeconds"] != 0;
        let Some(node) = node_of(&pod.value) else {
            if pod.is_terminating() && !finished {
                return Some(Self::Kill);
            }
            let ours = spec["schedulerName"] == "default-scheduler";
            let waits = spec["schedulingGates"].is_null() && !finished;
            return (ours && waits).then_some(Self::Schedule);
        };
        let node_is_gone = server.storage.get(&NODES.collection, "", node).is_none();
        let is_pending = pod.value["status"]["phase"] == "Pending";
        let is_of_workload = pod.controller().is_some_and(|owner| {
            matches!(owner["apiVersion"].as_str(), Some("apps/v1" | "batch/v1"))
        });
        if node_is_gone && is_pending && is_of_workload && !pod.is_terminating() {
            Some(Self::Collect)
        } else if is_removable && (node_is_gone || (pod.is_terminating() && finished)) {
            Some(Self::Remove)
        } else if pod.is_terminating() && !finished {
            Some(Self::Kill)
        } else if is_pending {
            Some(Self::Start)
        } else {
            None
        }
    }

    pub(crate) fn delay(self) -> Duration {
        match self {
            Self::Schedule => Duration::from_millis(10),
            Self::Start | Self::Kill | Self::Remove => Duration::from_millis(100),
            // Its replacement will fare no better, so this sets the pace of a loop.
            Self::Collect => Duration::from_secs(40),
        }
    }

    /// `pod` must be the stored object.
    pub(super) fn take(
        self,
        server: &mut Server,
        pod: &Arc<Object>,
        usage: &Usage,
    ) -> Result<(), Failure> {
        match self {
            Self::Schedule => scheduler::schedule(server, pod, usage),
            Self::Start => kubelet::start(server, pod),
            Self::Kill => kubelet::exit(server, pod, TERMINATED),
            Self::Remove | Self::Collect => kubelet::remove(server, pod),
        }
    }
}
