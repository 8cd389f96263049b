//! What webhooks add to the manifests.

use serde_json::{Value, json};

use crate::{
    error::Result,
    manager::Manager,
    webhook::{self, DEFAULT_PORT, tls_secret},
};

pub(super) fn crds(namespace: &str, manager: &Manager) -> Result<Vec<Value>> {
    manager
        .webhook_spec()
        .map_or(Ok(Vec::new()), |spec| webhook::crds(spec, namespace))
}

/// The last of `objects` is the Deployment, which is in `namespace`.
pub(super) fn add(namespace: &str, manager: &Manager, objects: &mut Vec<Value>) -> Result<()> {
    let (Some(spec), Some(deployment)) = (manager.webhook_spec(), objects.last_mut()) else {
        return Ok(());
    };
    let port = spec
        .listen
        .as_ref()
        .and_then(|address| address.rsplit(':').next()?.parse().ok());
    if spec.url.is_some() {
        // The program runs elsewhere. Pods with a CA of their own would fight it for the bundles.
        deployment["spec"]["replicas"] = json!(0);
    }
    let pod = &mut deployment["spec"]["template"]["spec"];
    if let Some(ports) = pod["containers"][0]["ports"].as_array_mut() {
        ports.push(json!({"name": "webhooks", "containerPort": port.unwrap_or(DEFAULT_PORT)}));
    }
    if let Some(folder) = &spec.certificate_files {
        pod["volumes"] =
            json!([{"name": "webhook-tls", "secret": {"secretName": tls_secret(spec)}}]);
        let mount =
            json!({"name": "webhook-tls", "mountPath": folder.to_string_lossy(), "readOnly": true});
        pod["containers"][0]["volumeMounts"] = json!([mount]);
    }
    let selector = deployment["spec"]["selector"]["matchLabels"].clone();
    for mut object in webhook::objects(spec, namespace)? {
        if object["kind"] == "Service" {
            object["spec"]["selector"] = selector.clone();
        }
        if object["kind"] != "CustomResourceDefinition" {
            objects.push(object);
        }
    }
    Ok(())
}
