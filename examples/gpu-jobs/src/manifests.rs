//! What is applied to a cluster.

use anyhow::Result;
use kube::CustomResourceExt;
use trimtab::{Manager, cli};

use crate::{NAME, TrainingJob, TrainingJobs};

/// The CustomResourceDefinition, as YAML.
pub fn crd() -> Result<String> {
    Ok(serde_saphyr::to_string(&TrainingJob::crd())?)
}

/// Everything that runs two replicas from `image`, as YAML documents.
pub fn manifests(image: &str) -> Result<String> {
    let manager = Manager::without_cluster()
        .crd::<TrainingJob>()
        .controller(TrainingJobs::default());
    Ok(cli::manifests(NAME, manager, image, &[])?)
}
