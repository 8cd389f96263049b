//! What a worker's pod and the workers' Service look like.

use std::{collections::BTreeMap, path::Path};

use k8s_openapi::{
    api::core::v1::{EmptyDirVolumeSource, EnvVar, Pod, Service, Volume, VolumeMount},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::ResourceExt;
use serde_json::{from_value, json};

use crate::{
    Resources, TrainingJob, TrainingJobSpec,
    pods::{ATTEMPT, JOB_UID, RANK, service_name, worker_name},
    quantity::GPU,
};

const RENDEZVOUS_PORT: u16 = 29500;
const SHARED_MEMORY: &str = "/dev/shm";

pub(crate) fn service(job: &TrainingJob) -> serde_json::Result<Service> {
    from_value(json!({
        "metadata": {"name": service_name(job), "labels": {JOB_UID: job.uid()}},
        "spec": {
            "clusterIP": "None",
            // Workers must find each other before any of them is ready.
            "publishNotReadyAddresses": true,
            "selector": {JOB_UID: job.uid()},
            "ports": [{"name": "rendezvous", "port": RENDEZVOUS_PORT}],
        },
    }))
}

pub(crate) fn pod(
    job: &TrainingJob,
    attempt: i64,
    rank: i32,
    node: &str,
) -> serde_json::Result<Pod> {
    let spec = &job.spec;
    let Storage { volumes, mounts } = storage(spec);
    let pin =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let required = json!({"nodeSelectorTerms": [pin]});
    from_value(json!({
        "metadata": {
            "name": worker_name(job, rank),
            "labels": {JOB_UID: job.uid(), RANK: rank.to_string(), ATTEMPT: attempt.to_string()},
        },
        "spec": {
            "restartPolicy": "Never",
            "hostname": format!("worker-{rank}"),
            "subdomain": service_name(job),
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required},
            },
            "tolerations": [{"key": GPU, "operator": "Exists"}],
            "volumes": volumes,
            "containers": [{
                "name": "worker",
                "image": spec.image,
                "command": Some(&spec.command).filter(|command| !command.is_empty()),
                "env": env(job, rank),
                "resources": resources(spec),
                "volumeMounts": mounts,
            }],
        },
    }))
}

fn env(job: &TrainingJob, rank: i32) -> Vec<EnvVar> {
    let torchrun = [
        ("PET_NNODES", job.spec.workers.to_string()),
        ("PET_NPROC_PER_NODE", job.spec.gpus.to_string()),
        ("PET_NODE_RANK", rank.to_string()),
        ("PET_MASTER_ADDR", format!("worker-0.{}", service_name(job))),
        ("PET_MASTER_PORT", RENDEZVOUS_PORT.to_string()),
    ];
    let torchrun = torchrun.map(|(name, value)| EnvVar {
        name: name.into(),
        value: Some(value),
        value_from: None,
    });
    // An apply refuses a name that comes twice. The last one counts, so a job can override ours.
    let all = torchrun.iter().chain(&job.spec.env).enumerate();
    let last: BTreeMap<_, _> = all
        .clone()
        .map(|(at, variable)| (&variable.name, at))
        .collect();
    all.filter(|(at, variable)| last[&variable.name] == *at)
        .map(|(_, variable)| variable.clone())
        .collect()
}

/// The GPUs are those that were placed, and the server makes the request equal to the limit.
fn resources(spec: &TrainingJobSpec) -> Resources {
    let mut resources = spec.resources.clone();
    resources.requests.remove(GPU);
    let gpus = Quantity(spec.gpus.to_string());
    resources.limits.insert(GPU.to_owned(), gpus);
    resources
}

struct Storage {
    volumes: Vec<Volume>,
    mounts: Vec<VolumeMount>,
}

/// The job's own, and shared memory unless it mounts that itself. PyTorch's data loaders and NCCL
/// need more than the 64 MiB that a container gets.
fn storage(spec: &TrainingJobSpec) -> Storage {
    let mut volumes = spec.volumes.clone();
    let mut mounts = spec.volume_mounts.clone();
    // As the kubelet reads it: `dev/shm/` is the same place.
    let is_shared_memory =
        |mount: &VolumeMount| Path::new("/").join(&mount.mount_path) == Path::new(SHARED_MEMORY);
    if !mounts.iter().any(is_shared_memory) {
        let name = unused_name(&volumes);
        volumes.push(Volume {
            name: name.clone(),
            empty_dir: Some(EmptyDirVolumeSource {
                medium: Some("Memory".to_owned()),
                ..Default::default()
            }),
            ..Default::default()
        });
        mounts.push(VolumeMount {
            name,
            mount_path: SHARED_MEMORY.to_owned(),
            ..Default::default()
        });
    }
    Storage { volumes, mounts }
}

fn unused_name(volumes: &[Volume]) -> String {
    let mut name = "shm".to_owned();
    let mut number = 0;
    while volumes.iter().any(|volume| volume.name == name) {
        number += 1;
        name = format!("shm-{number}");
    }
    name
}
