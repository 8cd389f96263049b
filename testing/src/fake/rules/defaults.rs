//! What the server adds to an object. A controller that compares what it sent with what it reads back meets these.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{crd, pod, quantity};
use crate::fake::{
    json::Json,
    server::{Form, Kind},
};

/// Fills in the defaults that depend on the submitted object alone. Fails on a malformed quantity.
pub(crate) fn set_defaults(kind: &Kind, value: &mut Value) -> Result<(), String> {
    if let Form::Custom(schema) = &kind.form {
        schema.fill_defaults(value);
    }
    match kind.builtin() {
        "Pod" => pod::default_pod(value.at("spec"))?,
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" | "CronJob" => {
            workload(&kind.kind, value.at("spec"))?;
        }
        "Service" => service(value.at("spec")),
        "Secret" => secret(value),
        "Node" => {
            value.set_default("spec", json!({}));
            if let Some(status) = value.get_mut("status") {
                if let Some(capacity) = status.get("capacity").cloned() {
                    status.set_default("allocatable", capacity);
                }
                ["capacity", "allocatable"]
                    .iter()
                    .try_for_each(|key| quantity::canonicalize(status, key))?;
            }
        }
        "PersistentVolumeClaim" => {
            value.at("spec").set_default("volumeMode", "Filesystem");
            if let Some(resources) = value.pointer_mut("/spec/resources") {
                quantity::canonicalize(resources, "requests")?;
            }
        }
        "Lease" => value.set_default("spec", json!({})),
        "CustomResourceDefinition" => crd::set_defaults(value.at("spec")),
        _ => {}
    }
    Ok(())
}

fn workload(kind: &str, spec: &mut Value) -> Result<(), String> {
    let defaults = match kind {
        "Deployment" => {
            json!({"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600})
        }
        "StatefulSet" => json!({
            "replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady",
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
        }),
        "DaemonSet" => json!({
            "revisionHistoryLimit": 10,
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        }),
        "Job" => {
            json!({"parallelism": 1, "backoffLimit": 6, "completionMode": "NonIndexed", "suspend": false})
        }
        "CronJob" => json!({
            "concurrencyPolicy": "Allow", "suspend": false,
            "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1,
        }),
        _ => json!({"replicas": 1}),
    };
    if kind == "Job" && spec["parallelism"].is_null() {
        spec.set_default("completions", 1);
    }
    for (key, default) in defaults.members() {
        spec.set_default(key, default.clone());
    }
    if kind == "Deployment" {
        let strategy = spec.at("strategy");
        strategy.set_default("type", "RollingUpdate");
        if strategy["type"] == "RollingUpdate" {
            strategy.at("rollingUpdate").set_default("maxSurge", "25%");
            strategy
                .at("rollingUpdate")
                .set_default("maxUnavailable", "25%");
        }
    }
    let holder = if kind == "CronJob" {
        spec.at("jobTemplate").at("spec")
    } else {
        spec
    };
    pod::default_template(holder.at("template").at("spec"))
}

fn service(spec: &mut Value) {
    spec.set_default("type", "ClusterIP");
    spec.set_default("sessionAffinity", "None");
    if spec["type"] != "ExternalName" {
        spec.set_default("internalTrafficPolicy", "Cluster");
    }
    for port in spec.items_mut("ports") {
        port.set_default("protocol", "TCP");
        port.set_default("targetPort", port["port"].clone());
    }
}

fn secret(value: &mut Value) {
    value.set_default("type", "Opaque");
    for (key, text) in value.unset("stringData").unwrap_or_default().members() {
        value
            .at("data")
            .set(key, BASE64_STANDARD.encode(text.text()));
    }
}

/// Fills in what the server decides, and no manager owns. `serial` is a number that no earlier write had.
pub(crate) fn prepare(kind: &Kind, old: Option<&Value>, value: &mut Value, serial: u64) {
    if kind.has_status && !kind.is_custom() {
        value.set_default("status", json!({}));
    }
    match kind.builtin() {
        "Pod" if old.is_none() => {
            let class = pod::qos_class(&value["spec"]);
            value.at("status").set_default("phase", "Pending");
            value.at("status").set_default("qosClass", class);
        }
        "PersistentVolume" | "PersistentVolumeClaim" => {
            value.at("status").set_default("phase", "Pending")
        }
        "Namespace" => {
            let name = value["metadata"]["name"].clone();
            value
                .at("metadata")
                .at("labels")
                .set("kubernetes.io/metadata.name", name);
            value.at("status").set_default("phase", "Active");
            value.set(
                "spec",
                old.map_or_else(
                    || json!({"finalizers": ["kubernetes"]}),
                    |old| old["spec"].clone(),
                ),
            );
        }
        "Service" => {
            value.at("status").set_default("loadBalancer", json!({}));
            allocate_address(old, value.at("spec"), serial);
        }
        "Job" if value["spec"]["manualSelector"] != true => select_own_pods(value),
        "CustomResourceDefinition" => crd::establish(value),
        _ => {}
    }
}

fn allocate_address(old: Option<&Value>, spec: &mut Value, serial: u64) {
    if spec["type"] == "ExternalName" {
        return;
    }
    if spec["clusterIP"].text().is_empty() {
        let [.., a, b, c] = serial.to_be_bytes();
        let kept = old.and_then(|old| old["spec"]["clusterIP"].as_str());
        spec.set(
            "clusterIP",
            kept.map_or_else(|| format!("10.{}.{b}.{c}", 96 + a % 16), Into::into),
        );
    }
    spec.set("clusterIPs", vec![spec["clusterIP"].clone()]);
    spec.set_default("ipFamilies", vec!["IPv4"]);
    spec.set_default("ipFamilyPolicy", "SingleStack");
}

fn select_own_pods(job: &mut Value) {
    let (uid, name) = (
        job["metadata"]["uid"].clone(),
        job["metadata"]["name"].clone(),
    );
    let spec = job.at("spec");
    spec.at("selector")
        .at("matchLabels")
        .set_default("batch.kubernetes.io/controller-uid", uid.clone());
    let labels = spec.at("template").at("metadata").at("labels");
    for prefix in ["", "batch.kubernetes.io/"] {
        labels.set_default(&format!("{prefix}controller-uid"), uid.clone());
        labels.set_default(&format!("{prefix}job-name"), name.clone());
    }
}
