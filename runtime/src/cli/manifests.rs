//! The commands `crds` and `manifests`.

use serde_json::{Value, json};

use crate::{
    cluster::is_dns_label,
    error::{Error, Result},
    manager::Manager,
};

pub(super) const PORT: u16 = 8080;

/// All that runs two replicas of a program from `image`, as YAML documents: the manager's CRDs, a
/// Namespace, a ServiceAccount, its RBAC, a Deployment, and the objects of its webhooks. `name` is
/// that of the program, and of each of those.
///
/// The container gets `run` with the flags of [`Run`](super::Run), and then `args`.
///
/// ```
/// # fn operator(manager: trimtab::Manager) -> trimtab::Manager { manager }
/// let manager = operator(trimtab::Manager::without_cluster());
/// let yaml = trimtab::cli::manifests("websites", manager, "websites:1.0", &[])?;
/// assert!(yaml.contains("kind: Deployment"));
/// # Ok::<(), trimtab::Error>(())
/// ```
pub fn manifests(
    name: &str,
    manager: Manager,
    image: &str,
    args: &[String],
) -> Result<String, Error> {
    check_name(name)?;
    check_image(image)?;
    let manager = manager.with_some_election(name);
    let mut objects = crd_objects(name, &manager)?;
    objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    objects.extend(installation(
        name,
        name,
        &manager,
        deployment(name, name, image, args),
    )?);
    to_yaml(&objects)
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if !is_dns_label(name) {
        return Err(Error::config(format!(
            "{name:?} cannot name a Namespace, which takes 1 to 63 small letters, digits or `-`"
        )));
    }
    Ok(())
}

pub(super) fn check_image(image: &str) -> Result<()> {
    if image.is_empty() || image.contains(char::is_whitespace) {
        return Err(Error::config(format!("{image:?} is not an image")));
    }
    Ok(())
}

/// The ServiceAccount, its RBAC, `deployment` and the objects of the webhooks.
pub(super) fn installation(
    name: &str,
    namespace: &str,
    manager: &Manager,
    deployment: Value,
) -> Result<Vec<Value>> {
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}),
    ];
    objects.extend(
        manager
            .rbac(namespace, name)?
            .iter()
            .map(|object| json!(object)),
    );
    objects.push(deployment);
    #[cfg(feature = "webhooks")]
    super::webhooks::add(namespace, manager, &mut objects)?;
    Ok(objects)
}

pub(super) fn crds(name: &str, manager: &Manager) -> Result<String> {
    let crds = crd_objects(name, manager)?;
    if crds.is_empty() {
        return Err(Error::config(
            "the manager declares no CRD; add each with `Manager::crd`",
        ));
    }
    to_yaml(&crds)
}

pub(super) fn crd_objects(_namespace: &str, manager: &Manager) -> Result<Vec<Value>> {
    #[cfg(feature = "webhooks")]
    let mut crds = super::webhooks::crds(_namespace, manager)?;
    #[cfg(not(feature = "webhooks"))]
    let mut crds: Vec<Value> = Vec::new();
    crds.extend(manager.plain_crds().map(|crd| json!(crd)));
    Ok(crds)
}

pub(super) fn to_yaml(objects: &[Value]) -> Result<String> {
    let documents: Result<Vec<_>, _> = objects.iter().map(serde_saphyr::to_string).collect();
    match documents {
        Ok(documents) => Ok(documents.join("---\n")),
        Err(error) => Err(Error::config(format!("cannot write YAML: {error}"))),
    }
}

pub(super) fn pod_labels(name: &str) -> Value {
    json!({"app.kubernetes.io/name": name})
}

pub(super) fn deployment(name: &str, namespace: &str, image: &str, more_args: &[String]) -> Value {
    let address = format!("0.0.0.0:{PORT}");
    let args = [
        "run",
        "--leader-elect",
        "--log-format",
        "json",
        "--metrics-addr",
        &address,
    ];
    let mut args = args.map(str::to_owned).to_vec();
    // The kubelet replaces `$(NAME)` by a variable, and `$$` by one sign.
    args.extend(more_args.iter().map(|arg| arg.replace('$', "$$")));

    let labels = pod_labels(name);
    let probe = |path| json!({"httpGet": {"path": path, "port": "metrics"}});
    let apart =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}});
    let container = json!({
        "name": name,
        "image": image,
        "args": args,
        "ports": [{"name": "metrics", "containerPort": PORT}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    let pod = json!({
        "serviceAccountName": name,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "affinity": {"podAntiAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}],
        }},
        "containers": [container],
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}
