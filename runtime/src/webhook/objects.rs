//! What a cluster needs for a manager's webhooks: the configurations, the Service, the CRDs and the
//! permissions. Clusters store these names and paths.

use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::Secret,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::core::ApiResource;
use serde_json::{Value, json};

use super::{
    certificates::{Target, secret_name},
    router::CONVERT_PATH,
    spec::{Declared, Role, Spec},
};
use crate::{cluster::Grant, error::Result};

pub(crate) const DEFAULT_PORT: u16 = 9443;

pub(super) fn service_name(spec: &Spec) -> String {
    format!("{}-webhooks", spec.name)
}

/// The Secret that is mounted for `certificate_files`, and the Certificate of cert-manager that
/// fills it.
pub(crate) fn tls_secret(spec: &Spec) -> String {
    format!("{}-webhook-tls", spec.name)
}

fn configurations(spec: &Spec) -> impl Iterator<Item = (ApiResource, Vec<&Declared>)> {
    let (mutating, validating) = spec
        .admission
        .iter()
        .partition(|webhook| webhook.role == Role::Mutate);
    let both: [(_, Vec<_>); 2] = [
        (
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            mutating,
        ),
        (
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            validating,
        ),
    ];
    both.into_iter()
        .filter(|(_, webhooks)| !webhooks.is_empty())
}

/// The objects that have a `caBundle`.
pub(super) fn targets(spec: &Spec) -> Vec<Target> {
    let configurations = configurations(spec).map(|(resource, _)| Target {
        resource,
        name: spec.name.clone(),
    });
    let crds = spec.crds.keys().map(|name| Target {
        resource: ApiResource::erase::<CustomResourceDefinition>(&()),
        name: name.clone(),
    });
    configurations.chain(crds).collect()
}

/// `namespace` is the operator's.
pub(crate) fn grants(spec: &Spec, namespace: &str) -> Result<Vec<Grant>> {
    spec.check()?;
    let mut grants = Vec::new();
    for (scope, _) in &spec.reads {
        grants.push(Grant::new(
            &scope.resource,
            &scope.namespaces,
            &["list", "watch"],
        ));
    }
    if spec.certificate_files.is_some() {
        return Ok(grants);
    }
    for Target { resource, name } in targets(spec) {
        grants.push(Grant {
            names: vec![name],
            ..Grant::new(&resource, &[], &["get", "list", "watch", "patch"])
        });
    }
    let secrets = ApiResource::erase::<Secret>(&());
    let namespaces = [namespace.to_owned()];
    // RBAC cannot limit a create to one name.
    grants.push(Grant::new(&secrets, &namespaces, &["create"]));
    grants.push(Grant {
        names: vec![secret_name(&spec.name)],
        ..Grant::new(&secrets, &namespaces, &["get", "list", "watch", "update"])
    });
    Ok(grants)
}

/// The CRDs that have a conversion.
pub(crate) fn crds(spec: &Spec, namespace: &str) -> Result<Vec<Value>> {
    spec.check()?;
    let with_conversion = |crd| {
        let mut crd = json!(crd);
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client_config(spec, namespace, CONVERT_PATH)});
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        ask_for_bundle(spec, namespace, &mut crd);
        crd
    };
    Ok(spec.crds.values().map(with_conversion).collect())
}

/// The CRDs, and then the Service and the configurations. None has a `caBundle`, because a CRD with
/// a wrong one is never established.
pub(crate) fn objects(spec: &Spec, namespace: &str) -> Result<Vec<Value>> {
    let mut objects = crds(spec, namespace)?;
    if spec.url.is_none() {
        objects.push(json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": service_name(spec), "namespace": namespace},
            "spec": {
                "selector": {"app.kubernetes.io/name": spec.name},
                "ports": [{"name": "webhooks", "port": 443, "targetPort": "webhooks"}],
            },
        }));
    }
    for (resource, declared) in configurations(spec) {
        let webhooks: Vec<_> = declared
            .iter()
            .map(|declared| webhook(spec, namespace, declared))
            .collect();
        let mut configuration = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": spec.name},
            "webhooks": webhooks,
        });
        ask_for_bundle(spec, namespace, &mut configuration);
        objects.push(configuration);
    }
    Ok(objects)
}

fn ask_for_bundle(spec: &Spec, namespace: &str, object: &mut Value) {
    if spec.certificate_files.is_some() {
        let certificate = format!("{namespace}/{}", tls_secret(spec));
        object["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] = json!(certificate);
    }
}

fn client_config(spec: &Spec, namespace: &str, path: &str) -> Value {
    match &spec.url {
        Some(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
        None => {
            json!({"service": {"namespace": namespace, "name": service_name(spec), "port": 443, "path": path}})
        }
    }
}

fn webhook(spec: &Spec, namespace: &str, declared: &Declared) -> Value {
    let Declared { id, resource, .. } = declared;
    let operations: &[&str] = match declared.role {
        Role::Mutate | Role::Validate => &["CREATE", "UPDATE"],
        Role::ValidateDelete => &["DELETE"],
    };
    let rule = json!({
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": [resource.plural],
        "operations": operations,
    });
    let mut webhook = json!({
        "name": format!("{id}.{}.trimtab", spec.name),
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config(spec, namespace, &format!("/{id}")),
        "rules": [rule],
        "failurePolicy": if declared.ignores_failure { "Ignore" } else { "Fail" },
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": declared.timeout_seconds,
    });
    if !declared.labels.selects_all() {
        webhook["objectSelector"] = json!(LabelSelector::from(declared.labels.clone()));
    }
    let mut expressions = Vec::new();
    let mut require = |operator: &str, names: Value| {
        expressions.push(
            json!({"key": "kubernetes.io/metadata.name", "operator": operator, "values": names}),
        );
    };
    // Otherwise the operator's own pods, Secret and Lease would wait for the operator.
    if trimtab_protobuf::Kind::find(&resource.api_version, &resource.kind).is_some() {
        let mut spared = vec!["kube-system", namespace];
        spared.dedup();
        require("NotIn", json!(spared));
    }
    if !spec.only_in.is_empty() {
        require("In", json!(spec.only_in));
    }
    if !expressions.is_empty() {
        webhook["namespaceSelector"] = json!({"matchExpressions": expressions});
    }
    webhook
}
