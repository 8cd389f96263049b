//! The invariants, written from the outside: they share no code with the controller.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use trimtab::Failure;

pub(crate) fn job_uid(pod: &Pod) -> &str {
    pod.labels()
        .get("training.example.com/job-uid")
        .map_or("", String::as_str)
}

pub(crate) fn phase(pod: &Pod) -> &str {
    pod.status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        .unwrap_or("Pending")
}

pub(crate) fn is_live(pod: &Pod) -> bool {
    !matches!(phase(pod), "Succeeded" | "Failed")
}

fn node_and_gpus(pod: &Pod) -> Option<(&str, i64)> {
    let spec = pod.spec.as_ref()?;
    let pinned = || {
        let required = spec
            .affinity
            .as_ref()?
            .node_affinity
            .as_ref()?
            .required_during_scheduling_ignored_during_execution
            .as_ref()?;
        required.node_selector_terms[0].match_fields.as_ref()?[0]
            .values
            .as_ref()?
            .first()
    };
    let limits = spec.containers[0].resources.as_ref()?.limits.as_ref()?;
    Some((
        spec.node_name.as_ref().or_else(pinned)?,
        limits["nvidia.com/gpu"].0.parse().ok()?,
    ))
}

pub(crate) fn no_gpu_promised_twice(pods: &[Arc<Pod>], gpus_per_node: i64) -> Result<(), Failure> {
    let mut used = BTreeMap::<_, i64>::new();
    for pod in pods.iter().filter(|pod| is_live(pod)) {
        let (node, gpus) = node_and_gpus(pod).ok_or("a pod has no node or no GPUs")?;
        *used.entry(node).or_default() += gpus;
    }
    let over = used.into_iter().find(|(_, gpus)| *gpus > gpus_per_node);
    over.map_or(Ok(()), |(node, gpus)| {
        Err(format!("{gpus} GPUs are promised on {node}").into())
    })
}

pub(crate) fn no_overlapping_attempts(pods: &[Arc<Pod>]) -> Result<(), Failure> {
    let attempts: BTreeSet<_> = pods
        .iter()
        .map(|pod| (job_uid(pod), &pod.labels()["training.example.com/attempt"]))
        .collect();
    let jobs: BTreeSet<_> = attempts.iter().map(|(job, _)| job).collect();
    if jobs.len() == attempts.len() {
        Ok(())
    } else {
        Err(format!("the attempts are {attempts:?}").into())
    }
}
