//! The defaults of the core group, but for pods.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::edits::{inherit, inherit_labels, replace_zero};
use crate::fake::{base::Json, kinds::service::is_exposed};

pub(super) fn fill(name: &str, value: &mut Value) {
    match name {
        "Service" => service(value),
        "ServicePort" => replace_zero(value, "targetPort", value["port"].clone()),
        "EndpointPort" => value.set_default("protocol", "TCP"),
        "Secret" => secret(value),
        "Namespace" if value["metadata"]["name"].is_string() => {
            let name = value["metadata"]["name"].clone();
            value
                .at("metadata")
                .at("labels")
                .set("kubernetes.io/metadata.name", name);
        }
        "NamespaceStatus" => value.set_default("phase", "Active"),
        "NodeSpec" => pod_range(value),
        "NodeStatus" if value["allocatable"].is_null() => inherit(value, "capacity", "allocatable"),
        "PersistentVolumeSpec" => {
            value.set_default("persistentVolumeReclaimPolicy", "Retain");
            value.set_default("volumeMode", "Filesystem");
        }
        "PersistentVolumeClaimSpec" => value.set_default("volumeMode", "Filesystem"),
        "PersistentVolumeStatus" | "PersistentVolumeClaimStatus" => {
            value.set_default("phase", "Pending")
        }
        "LimitRangeItem" if value["type"] == "Container" => {
            inherit(value, "max", "default");
            inherit(value, "default", "defaultRequest");
            inherit(value, "min", "defaultRequest");
        }
        "ReplicationController" => {
            inherit_labels(value);
            let spec = value.at("spec");
            if let Some(labels) = spec["template"]["metadata"].get("labels").cloned() {
                spec.set_default("selector", labels);
            }
        }
        _ => {}
    }
}

fn service(service: &mut Value) {
    let spec = service.at("spec");
    spec.set_default("type", "ClusterIP");
    spec.set_default("sessionAffinity", "None");
    if spec["sessionAffinity"] == "ClientIP" {
        spec.at("sessionAffinityConfig")
            .at("clientIP")
            .set_default("timeoutSeconds", 10800);
    } else if spec["sessionAffinity"] == "None" {
        spec.unset("sessionAffinityConfig");
    }
    if is_exposed(spec) {
        spec.set_default("externalTrafficPolicy", "Cluster");
    }
    if spec["type"] != "ExternalName" {
        spec.set_default("internalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        spec.set_default("allocateLoadBalancerNodePorts", true);
        for ingress in service.at("status").at("loadBalancer").items_mut("ingress") {
            if ingress["ip"].is_string() {
                ingress.set_default("ipMode", "VIP");
            }
        }
    }
}

fn secret(secret: &mut Value) {
    secret.set_default("type", "Opaque");
    for (key, text) in secret.unset("stringData").unwrap_or_default().members() {
        secret
            .at("data")
            .set(key, BASE64_STANDARD.encode(text.text()));
    }
}

/// `podCIDR` and `podCIDRs` are one field. The single one wins.
fn pod_range(spec: &mut Value) {
    let first = spec["podCIDRs"][0].clone();
    if spec["podCIDR"].is_null() && !first.is_null() {
        spec.set("podCIDR", first);
    } else if spec["podCIDR"] != first {
        spec.set("podCIDRs", json!([spec["podCIDR"]]));
    }
}
