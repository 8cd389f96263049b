//! The defaults of pods, and of all that is in them.

use serde_json::{Value, json};

use super::edits::inherit;
use crate::fake::base::Json;

pub(super) fn fill(name: &str, value: &mut Value) {
    match name {
        "Pod" => pod(value.at("spec")),
        "PodSpec" => pod_spec(value),
        "PodStatus" => pod_address(value),
        "Container" | "EphemeralContainer" => {
            value.set_default("imagePullPolicy", pull_policy(value["image"].text()));
            value.set_default("terminationMessagePath", "/dev/termination-log");
            value.set_default("terminationMessagePolicy", "File");
        }
        "Probe" => {
            value.set_default("timeoutSeconds", 1);
            value.set_default("periodSeconds", 10);
            value.set_default("successThreshold", 1);
            value.set_default("failureThreshold", 3);
        }
        "HTTPGetAction" => {
            value.set_default("path", "/");
            value.set_default("scheme", "HTTP");
        }
        "ObjectFieldSelector" => value.set_default("apiVersion", "v1"),
        "Volume" if value.members().all(|(key, _)| key == "name") => {
            value.set("emptyDir", json!({}))
        }
        "SecretVolumeSource"
        | "ConfigMapVolumeSource"
        | "DownwardAPIVolumeSource"
        | "ProjectedVolumeSource" => {
            value.set_default("defaultMode", 0o644);
        }
        "ServiceAccountTokenProjection" => value.set_default("expirationSeconds", 3600),
        "HostPathVolumeSource" => value.set_default("type", ""),
        _ => {}
    }
}

/// What a pod gets, and a template does not.
fn pod(spec: &mut Value) {
    spec.set_default("enableServiceLinks", true);
    let on_host_network = spec["hostNetwork"] == true;
    for list in ["initContainers", "containers"] {
        for container in spec.items_mut(list) {
            inherit(container.at("resources"), "limits", "requests");
            if on_host_network {
                for port in container.items_mut("ports") {
                    port.set_default("hostPort", port["containerPort"].clone());
                }
            }
        }
    }
}

fn pod_spec(spec: &mut Value) {
    spec.set_default("restartPolicy", "Always");
    spec.set_default("dnsPolicy", "ClusterFirst");
    spec.set_default("schedulerName", "default-scheduler");
    spec.set_default("terminationGracePeriodSeconds", 30);
    spec.set_default("securityContext", json!({}));
    // `serviceAccount` is the old name of the same field, and stands in when the new one is unset.
    if let Some(account) = spec
        .get("serviceAccountName")
        .or(spec.get("serviceAccount"))
        .cloned()
    {
        spec.set("serviceAccountName", account.clone());
        spec.set("serviceAccount", account);
    }
}

/// `podIP` and `podIPs` are one field. The single one wins.
fn pod_address(status: &mut Value) {
    let first = status["podIPs"][0]["ip"].clone();
    if status["podIP"].is_null() && !first.is_null() {
        status.set("podIP", first);
    } else if status["podIP"] != first {
        status.set("podIPs", json!([{"ip": status["podIP"]}]));
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    // Only the last segment can have a tag, because the port of a registry also follows a colon.
    let (folder, last) = name.rsplit_once('/').unwrap_or(("", name));
    let (last, tag) = last.split_once(':').unwrap_or((last, ""));
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "._-".contains(c);
    let is_well_formed = !last.is_empty()
        && last.chars().all(is_allowed)
        && folder
            .chars()
            .all(|c| is_allowed(c.to_ascii_lowercase()) || "/:".contains(c));
    let floats = tag == "latest" || (tag.is_empty() && digest.is_empty());
    if is_well_formed && floats {
        "Always"
    } else {
        "IfNotPresent"
    }
}
