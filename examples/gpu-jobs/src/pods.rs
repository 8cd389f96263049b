//! The names and labels of workers, and what is read from any pod.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, PodStatus};
use kube::ResourceExt;
use trimtab::{Index, child_name};

use crate::{TrainingJob, quantity::gpus_in};

pub(crate) const JOB_UID: &str = "training.example.com/job-uid";
pub(crate) const RANK: &str = "training.example.com/rank";
pub(crate) const ATTEMPT: &str = "training.example.com/attempt";

pub(crate) static BY_JOB: Index<Pod, String> = Index::new("job", |pod| {
    pod.labels().get(JOB_UID).cloned().into_iter().collect()
});

pub(crate) fn service_name(job: &TrainingJob) -> String {
    child_name(&job.name_any(), "workers")
}

pub(crate) fn worker_name(job: &TrainingJob, rank: i32) -> String {
    child_name(&job.name_any(), &rank.to_string())
}

/// A copy of a worker, made to debug it, has its labels but not its name.
pub(crate) fn is_named_by(pod: &Pod, job: &TrainingJob) -> bool {
    pod.metadata.namespace == job.metadata.namespace
        && rank(pod).is_some_and(|rank| pod.name_any() == worker_name(job, rank))
}

/// Every pod of the cluster is cached, so only what this module reads is kept.
pub(crate) fn slim(pod: &mut Pod) {
    let slim = |container: Container| Container {
        resources: container.resources,
        restart_policy: container.restart_policy,
        ..Default::default()
    };
    let creation_timestamp = pod.creation_timestamp();
    let ours = pod.labels().contains_key(JOB_UID);
    pod.metadata = kube::core::ObjectMeta {
        labels: pod.metadata.labels.take().filter(|_| ours),
        creation_timestamp,
        ..Default::default()
    };
    pod.status = pod.status.take().map(|status| PodStatus {
        phase: status.phase,
        ..Default::default()
    });
    let wants_gpus = gpus(pod) > 0;
    pod.spec = pod.spec.take().filter(|_| wants_gpus).map(|spec| PodSpec {
        containers: spec.containers.into_iter().map(slim).collect(),
        init_containers: spec
            .init_containers
            .map(|containers| containers.into_iter().map(slim).collect()),
        affinity: spec.affinity.filter(|_| ours),
        node_name: spec.node_name,
        overhead: spec.overhead,
        ..Default::default()
    });
}

pub(crate) fn phase(pod: &Pod) -> &str {
    pod.status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        .unwrap_or("Pending")
}

pub(crate) fn is_finished(pod: &Pod) -> bool {
    matches!(phase(pod), "Succeeded" | "Failed")
}

pub(crate) fn rank(pod: &Pod) -> Option<i32> {
    pod.labels().get(RANK)?.parse().ok()
}

pub(crate) fn attempt(pod: &Pod) -> Option<i64> {
    pod.labels().get(ATTEMPT)?.parse().ok()
}

pub(crate) fn bound_to(pod: &Pod) -> Option<&str> {
    pod.spec
        .as_ref()?
        .node_name
        .as_deref()
        .filter(|node| !node.is_empty())
}

/// The node that it is bound to, or for a worker, that it is pinned to.
pub(crate) fn node(pod: &Pod) -> Option<&str> {
    bound_to(pod).or_else(|| {
        let affinity = pod
            .spec
            .as_ref()?
            .affinity
            .as_ref()?
            .node_affinity
            .as_ref()?;
        let term = affinity
            .required_during_scheduling_ignored_during_execution
            .as_ref()?
            .node_selector_terms
            .first()?;
        Some(
            term.match_fields
                .as_ref()?
                .first()?
                .values
                .as_ref()?
                .first()?,
        )
    })
}

/// What the scheduler reserves for it. Init containers run one at a time, but sidecars among them
/// stay.
pub(crate) fn gpus(pod: &Pod) -> i64 {
    let Some(spec) = &pod.spec else { return 0 };
    let asks = |container: &Container| {
        let resources = container.resources.as_ref();
        resources
            .and_then(|asked| gpus_in(asked.requests.as_ref()).or(gpus_in(asked.limits.as_ref())))
            .unwrap_or(0)
    };
    let (mut sidecars, mut peak) = (0, 0);
    for container in spec.init_containers.iter().flatten() {
        peak = peak.max(sidecars + asks(container));
        if container.restart_policy.as_deref() == Some("Always") {
            sidecars += asks(container);
        }
    }
    peak.max(sidecars + spec.containers.iter().map(asks).sum::<i64>())
        + gpus_in(spec.overhead.as_ref()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::quantity::GPU;

    #[test]
    fn init_containers_and_sidecars_count_as_the_scheduler_counts_them() {
        let asking = |gpus: &str, policy: Option<&str>| json!({"restartPolicy": policy, "resources": {"limits": {GPU: gpus}}});
        let count = |init| {
            let containers = [asking("1", None), asking("2000m", None)];
            let mut pod =
                from_value(json!({"spec": {"initContainers": init, "containers": containers}}))
                    .unwrap();
            slim(&mut pod);
            gpus(&pod)
        };
        assert_eq!(count(json!([asking("2", None)])), 3);
        assert_eq!(count(json!([asking("5", None), asking("4", None)])), 5);
        assert_eq!(count(json!([asking("2", Some("Always"))])), 5);
        assert_eq!(
            count(json!([asking("2", Some("Always")), asking("4", None)])),
            6
        );
    }
}
