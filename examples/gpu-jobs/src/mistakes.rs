//! Mistakes in a spec that the schema lets through. A job with one gets no GPUs.
//!
//! These are the common ones. The server finds the others when it refuses the pods.

use std::collections::BTreeSet;

use crate::{
    TrainingJobSpec,
    quantity::{self, GPU},
};

/// The first mistake, as a message that names the field and the remedy.
pub(crate) fn find(spec: &TrainingJobSpec) -> Option<String> {
    in_resources(spec).or_else(|| in_volumes(spec))
}

fn in_resources(spec: &TrainingJobSpec) -> Option<String> {
    let resources = &spec.resources;
    for (field, amounts) in [
        ("requests", &resources.requests),
        ("limits", &resources.limits),
    ] {
        for (name, amount) in amounts {
            let problem = match quantity::parse(&amount.0) {
                None => "is not a quantity; write it like 2, 500m or 16Gi",
                Some(gpus) if name == GPU && gpus != i64::from(spec.gpus) => {
                    "differs from spec.gpus; remove it"
                }
                Some(_) => continue,
            };
            return Some(format!("spec.resources.{field}[{name}] {problem}"));
        }
    }
    None
}

fn in_volumes(spec: &TrainingJobSpec) -> Option<String> {
    let mut names = BTreeSet::new();
    for (at, volume) in spec.volumes.iter().enumerate() {
        if !names.insert(&volume.name) {
            return Some(format!(
                "spec.volumes[{at}].name is that of an earlier volume; rename it"
            ));
        }
    }
    let mut paths = BTreeSet::new();
    for (at, mount) in spec.volume_mounts.iter().enumerate() {
        if !names.contains(&mount.name) {
            return Some(format!(
                "spec.volumeMounts[{at}].name is not in spec.volumes; add that volume"
            ));
        }
        if !paths.insert(&mount.mount_path) {
            return Some(format!(
                "spec.volumeMounts[{at}].mountPath is that of an earlier mount; change it"
            ));
        }
    }
    None
}
