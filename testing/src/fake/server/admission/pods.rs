//! What admission does to a pod: its priority, its tolerations and its runtime class.

use serde_json::{Value, json};

use super::{limit_ranges, verdict::Verdict};
use crate::fake::{
    base::Json,
    storage::{Scope, Storage},
};

/// The taint of a Node whose kubelet has not reported.
pub(crate) const NOT_READY: &str = "node.kubernetes.io/not-ready";

pub(super) fn admit(storage: &Storage, pod: &mut Value, is_seed: bool) -> Verdict {
    let limits = limit_ranges::apply(storage, pod);
    let spec = pod.at("spec");
    // A seed keeps the priority that it was given.
    let priority = if is_seed && !spec["priority"].is_null() {
        Ok(())
    } else {
        set_priority(storage, spec)
    };
    tolerate_outages(spec);
    limits.and(priority).and(use_runtime_class(storage, spec))
}

/// An update need not repeat what admission has added.
pub(super) fn readmit(old: &Value, pod: &mut Value) {
    let spec = pod.at("spec");
    for key in ["priority", "preemptionPolicy"] {
        if let Some(before) = old["spec"].get(key) {
            spec.set_default(key, before.clone());
        }
    }
    tolerate_outages(spec);
}

fn set_priority(storage: &Storage, spec: &mut Value) -> Verdict {
    let class = match spec["priorityClassName"].as_str() {
        Some(name) => {
            let class = storage.get("priorityclasses", "", name);
            Some(class.ok_or_else(|| format!("no PriorityClass with name {name} was found"))?)
        }
        None => {
            let classes = storage.list("priorityclasses", Scope::All);
            classes
                .filter(|class| class.value["globalDefault"] == true)
                .min_by_key(|class| class.value["value"].int())
        }
    };
    let (priority, policy) = match class {
        Some(class) => {
            spec.set("priorityClassName", class.name());
            (
                class.value["value"].clone(),
                class.value["preemptionPolicy"].clone(),
            )
        }
        None => (json!(0), json!("PreemptLowerPriority")),
    };
    for (key, computed) in [("priority", priority), ("preemptionPolicy", policy)] {
        spec.set_default(key, computed.clone());
        if spec[key] != computed {
            return Err(format!(
                "{key} must not be provided in pod spec; priority admission controller computed {computed}"
            ));
        }
    }
    Ok(())
}

fn tolerate_outages(spec: &mut Value) {
    for key in [NOT_READY, "node.kubernetes.io/unreachable"] {
        let covers = |toleration: &Value| {
            (toleration["key"] == key || toleration["key"].is_null())
                && matches!(toleration["effect"].text(), "" | "NoExecute")
        };
        if !spec["tolerations"].items().iter().any(covers) {
            spec.push("tolerations", json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}));
        }
    }
}

fn use_runtime_class(storage: &Storage, spec: &mut Value) -> Verdict {
    let Some(name) = spec["runtimeClassName"].as_str() else {
        return Ok(());
    };
    let class = storage.get("runtimeclasses", "", name);
    let class = &class
        .ok_or_else(|| format!("pod rejected: RuntimeClass {name:?} not found"))?
        .value;
    if let Some(overhead) = class["overhead"].get("podFixed") {
        spec.set_default("overhead", overhead.clone());
    }
    for toleration in class["scheduling"]["tolerations"].items() {
        if !spec["tolerations"].items().contains(toleration) {
            spec.push("tolerations", toleration.clone());
        }
    }
    for (key, value) in class["scheduling"]["nodeSelector"].members() {
        spec.at("nodeSelector").set_default(key, value.clone());
        if spec["nodeSelector"][key] != *value {
            return Err(format!(
                "conflict: the RuntimeClass and the pod select other values of {key}"
            ));
        }
    }
    Ok(())
}
