//! Fields that the server copies into another. Nobody manages the copy, so it would stay when the
//! field is dropped from a later apply. Applying the copy too makes it go.

use k8s_openapi::ByteString;
use kube::core::ApiResource;
use serde_json::{Value, json};

pub(super) fn resolve(resource: &ApiResource, body: &mut Value) {
    let pod_spec = match (&*resource.group, &*resource.kind) {
        ("", "Secret") => return move_string_data(body),
        ("", "PodTemplate") => "/template/spec",
        ("", "ReplicationController")
        | ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet")
        | ("batch", "Job") => "/spec/template/spec",
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template/spec",
        _ => return,
    };
    if let Some(Value::Object(spec)) = body.pointer_mut(pod_spec) {
        // The server fills each of the two from the other.
        let account = spec
            .get("serviceAccountName")
            .or(spec.get("serviceAccount"));
        if let Some(account) = account.cloned() {
            spec.entry("serviceAccount").or_insert(account.clone());
            spec.entry("serviceAccountName").or_insert(account);
        }
    }
}

/// As on the server, `stringData` wins over `data`. A body of another shape is left for the server
/// to refuse.
fn move_string_data(secret: &mut Value) {
    let Some(strings) = secret["stringData"].as_object() else {
        return;
    };
    let mut data = match &secret["data"] {
        Value::Object(data) => data.clone(),
        Value::Null => Default::default(),
        _ => return,
    };
    for (key, value) in strings {
        let Some(text) = value.as_str() else { return };
        data.insert(key.clone(), json!(ByteString(text.into())));
    }
    if let Some(secret) = secret.as_object_mut() {
        secret.remove("stringData");
        secret.insert("data".to_owned(), Value::Object(data));
    }
}
