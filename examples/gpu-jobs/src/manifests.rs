//! What is applied to a cluster.

use anyhow::{Result, ensure};
use kube::CustomResourceExt;
use serde_json::{Value, json};
use trimtab::{LeaderElection, Manager};

use crate::{NAME, TrainingJob, TrainingJobs};

const PORT: u16 = 8080;

/// The CustomResourceDefinition, as YAML.
pub fn crd() -> Result<String> {
    Ok(serde_saphyr::to_string(&TrainingJob::crd())?)
}

/// Everything that runs two replicas from `image`, as YAML documents.
pub fn manifests(image: &str) -> Result<String> {
    ensure!(
        !image.is_empty() && !image.contains(char::is_whitespace),
        "{image:?} is not an image"
    );
    let manager = Manager::without_cluster()
        .controller(TrainingJobs::default())
        .leader_election(LeaderElection::new(NAME));
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAME}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": NAME, "namespace": NAME}}),
    ];
    objects.extend(manager.rbac(NAME, NAME)?.iter().map(|object| json!(object)));
    objects.push(deployment(image));
    let documents = objects
        .iter()
        .map(|object| Ok(serde_saphyr::to_string(object)?));
    Ok(std::iter::once(crd())
        .chain(documents)
        .collect::<Result<Vec<_>>>()?
        .join("---\n"))
}

fn deployment(image: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": NAME});
    let probe = |path| json!({"httpGet": {"path": path, "port": "metrics"}});
    let apart =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}});
    let container = json!({
        "name": NAME,
        "image": image,
        "args": ["run", "--leader-elect", "--log-format", "json", "--metrics-addr", format!("0.0.0.0:{PORT}")],
        "ports": [{"name": "metrics", "containerPort": PORT}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": NAME, "namespace": NAME, "labels": labels},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": NAME,
                    "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
                    "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}},
                    "containers": [container],
                },
            },
        },
    })
}
