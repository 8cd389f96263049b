//! Defaults and validation of a pod's spec, in a pod or in the template of a workload.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::metadata;
use crate::fake::base::{Causes, Json, Reason, names, quantity};

/// The members of a spec that list containers.
pub(super) const CONTAINERS: [&str; 2] = ["initContainers", "containers"];

/// Whether a resource is one such as `nvidia.com/gpu`, which comes in whole units and is never
/// overcommitted.
pub(crate) fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

pub(super) fn set_defaults(spec: &mut Value) -> Result<(), String> {
    spec.set_default("restartPolicy", "Always");
    spec.set_default("dnsPolicy", "ClusterFirst");
    spec.set_default("schedulerName", "default-scheduler");
    spec.set_default("terminationGracePeriodSeconds", 30);
    spec.set_default("securityContext", json!({}));
    // `serviceAccount` is the old name of the same field, and stands in when the new one is unset.
    let names = ["serviceAccountName", "serviceAccount"];
    let account = names
        .iter()
        .map(|name| spec[name].text())
        .find(|account| !account.is_empty());
    if let Some(account) = account.map(str::to_owned) {
        for name in names {
            spec.set(name, account.as_str());
        }
    }
    for list in CONTAINERS {
        for container in spec.items_mut(list) {
            default_container(container)?;
        }
    }
    for volume in spec.items_mut("volumes") {
        for source in ["configMap", "secret", "projected", "downwardAPI"] {
            if let Some(source) = volume.get_mut(source) {
                source.set_default("defaultMode", 0o644);
            }
        }
    }
    Ok(())
}

fn default_container(container: &mut Value) -> Result<(), String> {
    // Only the last segment counts, because the port of a registry also follows a colon.
    let image = container["image"]
        .text()
        .rsplit('/')
        .next()
        .unwrap_or_default();
    let floating = image.ends_with(":latest") || !image.contains(':');
    let pull_policy = if floating { "Always" } else { "IfNotPresent" };
    container.set_default("imagePullPolicy", pull_policy);
    container.set_default("terminationMessagePath", "/dev/termination-log");
    container.set_default("terminationMessagePolicy", "File");
    container.set_default("resources", json!({}));
    for port in container.items_mut("ports") {
        port.set_default("protocol", "TCP");
    }
    for variable in container.items_mut("env") {
        if let Some(reference) = variable.pointer_mut("/valueFrom/fieldRef") {
            reference.set_default("apiVersion", "v1");
        }
    }
    let resources = container.at("resources");
    quantity::canonicalize(resources, "limits")?;
    quantity::canonicalize(resources, "requests")
}

pub(super) fn validate(path: &str, spec: &Value, causes: &mut Causes) {
    if spec["containers"].items().is_empty() {
        causes.required(&format!("{path}.containers"));
    }
    if !matches!(
        spec["restartPolicy"].text(),
        "Always" | "OnFailure" | "Never"
    ) {
        causes.add(
            Reason::NotSupported,
            &format!("{path}.restartPolicy"),
            &spec["restartPolicy"],
        );
    }
    for key in ["hostname", "subdomain"] {
        if !spec[key].text().is_empty() && !names::is_label(spec[key].text()) {
            causes.invalid(&format!("{path}.{key}"), &spec[key], names::LABEL);
        }
    }
    metadata::labels(
        &format!("{path}.nodeSelector"),
        &spec["nodeSelector"],
        causes,
    );
    let mut seen = BTreeSet::new();
    for list in CONTAINERS {
        for (index, container) in spec[list].items().iter().enumerate() {
            let path = format!("{path}.{list}[{index}]");
            if !seen.insert(container["name"].text()) {
                causes.add(
                    Reason::Duplicate,
                    &format!("{path}.name"),
                    &container["name"],
                );
            }
            validate_container(&path, container, spec["volumes"].items(), causes);
        }
    }
}

fn validate_container(path: &str, container: &Value, volumes: &[Value], causes: &mut Causes) {
    match container["name"].text() {
        "" => causes.required(&format!("{path}.name")),
        name if !names::is_label(name) => {
            causes.invalid(&format!("{path}.name"), &container["name"], names::LABEL)
        }
        _ => {}
    }
    if container["image"].text().is_empty() {
        causes.required(&format!("{path}.image"));
    }
    for (index, variable) in container["env"].items().iter().enumerate() {
        if variable["name"].text().is_empty() {
            causes.required(&format!("{path}.env[{index}].name"));
        }
        if !variable["value"].text().is_empty() && !variable["valueFrom"].is_null() {
            let why = "may not be specified when `value` is not empty";
            causes.invalid(&format!("{path}.env[{index}].valueFrom"), &"".into(), why);
        }
    }
    for (index, mount) in container["volumeMounts"].items().iter().enumerate() {
        if !volumes.iter().any(|volume| volume["name"] == mount["name"]) {
            causes.add(
                Reason::NotFound,
                &format!("{path}.volumeMounts[{index}].name"),
                &mount["name"],
            );
        }
    }
    validate_resources(path, &container["resources"], causes);
}

fn validate_resources(container: &str, resources: &Value, causes: &mut Causes) {
    for key in ["limits", "requests"] {
        for (name, value) in resources[key].members() {
            let field = || format!("{container}.resources.{key}[{name}]");
            if quantity::amount(value) < 0 {
                causes.invalid(&field(), value, "must be greater than or equal to 0");
            }
            if is_extended(name) && quantity::amount(value) % quantity::ONE != 0 {
                causes.invalid(&field(), value, "must be an integer");
            }
        }
    }
    for (name, request) in resources["requests"].members() {
        let field = || format!("{container}.resources.requests");
        let limit = &resources["limits"][name];
        let asked = quantity::amount(request);
        let allowed = quantity::amount(limit);
        if limit.is_null() {
            if is_extended(name) {
                let why = "Limit must be set for non overcommitable resources";
                causes.add(
                    Reason::Required,
                    &format!("{container}.resources.limits"),
                    why,
                );
            }
        } else if is_extended(name) && asked != allowed {
            causes.invalid(
                &field(),
                request,
                format!("must be equal to {name} limit of {}", limit.text()),
            );
        } else if asked > allowed {
            causes.invalid(
                &field(),
                request,
                format!(
                    "must be less than or equal to {name} limit of {}",
                    limit.text()
                ),
            );
        }
    }
}

pub(super) fn validate_template(
    path: &str,
    template: &Value,
    restart_policies: &[&str],
    causes: &mut Causes,
) {
    metadata::labels(
        &format!("{path}.labels"),
        &template["metadata"]["labels"],
        causes,
    );
    validate(&format!("{path}.spec"), &template["spec"], causes);
    let policy = &template["spec"]["restartPolicy"];
    if !restart_policies.contains(&policy.text()) {
        let detail = format!("{policy}: supported values: {restart_policies:?}");
        causes.add(
            Reason::NotSupported,
            &format!("{path}.spec.restartPolicy"),
            detail,
        );
    }
}
