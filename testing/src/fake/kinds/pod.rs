//! Pods. What they share with the templates of workloads is in `pod_spec`.

use serde_json::{Value, json};

use super::{
    pod_spec::{self, CONTAINERS},
    strategy::{Strategy, Subresource},
};
use crate::fake::base::{Check, Json, Reason};

pub(super) struct Pod;

impl Strategy for Pod {
    fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value) {
        let class = match old {
            Some(old) => old["status"]["qosClass"].clone(),
            None => qos_class(&value["spec"]).into(),
        };
        let is_gated = !value["spec"]["schedulingGates"].is_null();
        let status = value.at("status");
        status.set_default("qosClass", class);
        if old.is_none() {
            status.set_default("phase", "Pending");
            if is_gated {
                let gated = json!({
                    "type": "PodScheduled",
                    "status": "False",
                    "reason": "SchedulingGated",
                    "message": "Scheduling is blocked due to non-empty scheduling gates",
                });
                status.set_default("conditions", vec![gated]);
            }
        }
    }

    fn validate(&self, new: &Check<'_>, old: Option<&Value>) {
        let spec = new.get("spec");
        pod_spec::validate(&spec, &[]);
        spec.get("restartPolicy").one_of(pod_spec::RESTART_POLICIES);
        if let Some(old) = old {
            validate_update(&spec, &old["spec"]);
        }
    }

    fn validate_status(&self, new: &Check<'_>, old: &Value) {
        if !old["status"]["qosClass"].is_null() {
            new.get("status.qosClass")
                .unchanged(&old["status"]["qosClass"]);
        }
    }

    fn grace_period(&self, value: &Value, asked: Option<i64>) -> i64 {
        // Without a kubelet that runs the pod, there is nothing to wait for.
        if node_of(value).is_none() || is_finished(value) {
            return 0;
        }
        let own = value["spec"]["terminationGracePeriodSeconds"].as_i64();
        asked.or(own).unwrap_or(0)
    }

    fn stores_deletion_mark(&self) -> bool {
        true
    }

    fn subresources(&self) -> &'static [Subresource] {
        &[Subresource::Binding, Subresource::Eviction]
    }

    fn zero_value_members(&self) -> &'static str {
        r#","spec":{"containers":null},"status":{}"#
    }
}

pub(crate) fn is_finished(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
}

/// The name of the Node that a pod is bound to.
pub(crate) fn node_of(pod: &Value) -> Option<&str> {
    let name = pod["spec"]["nodeName"].as_str();
    name.filter(|name| !name.is_empty())
}

fn qos_class(spec: &Value) -> &'static str {
    let mut requests_any = false;
    let mut requests_its_limits = true;
    for container in CONTAINERS.iter().flat_map(|list| spec[list].items()) {
        for name in ["cpu", "memory"] {
            let request = &container["resources"]["requests"][name];
            let limit = &container["resources"]["limits"][name];
            if !request.is_null() {
                requests_any = true;
            }
            if limit.is_null() || request != limit {
                requests_its_limits = false;
            }
        }
    }
    if !requests_any {
        "BestEffort"
    } else if requests_its_limits {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

fn validate_update(spec: &Check<'_>, old: &Value) {
    let is_gated = !old["schedulingGates"].is_null();
    if fixed_part(old, is_gated) != fixed_part(spec.value, is_gated) {
        let why = "pod updates may not change fields other than images, \
            `spec.activeDeadlineSeconds`, `spec.tolerations` and `spec.schedulingGates`";
        spec.refuse(Reason::Forbidden, why);
    }

    let tolerations = spec.get("tolerations");
    let stays = |before: &Value| {
        let is_same = |now: &Value| {
            ["key", "operator", "value", "effect"]
                .iter()
                .all(|key| now[key] == before[key])
        };
        tolerations.value.items().iter().any(is_same)
    };
    if !old["tolerations"].items().iter().all(stays) {
        tolerations.refuse(
            Reason::Forbidden,
            "existing toleration can not be modified except its tolerationSeconds",
        );
    }
    for gate in spec.get("schedulingGates").items() {
        if !old["schedulingGates"].items().contains(gate.value) {
            gate.forbidden("only deletion is allowed");
        }
    }
    let deadline = spec.get("activeDeadlineSeconds");
    if let Some(before) = old["activeDeadlineSeconds"].as_i64()
        && deadline.value.as_i64().is_none_or(|now| now > before)
    {
        deadline.invalid("must be less than or equal to previous value");
    }
}

/// A spec without the fields that an update may change.
fn fixed_part(spec: &Value, is_gated: bool) -> Value {
    let mut spec = spec.clone();
    for key in ["activeDeadlineSeconds", "tolerations", "schedulingGates"] {
        spec.unset(key);
    }
    if is_gated {
        spec.unset("nodeSelector");
        spec.at("affinity").set("nodeAffinity", Value::Null);
    }
    for list in CONTAINERS {
        for container in spec.items_mut(list) {
            container.unset("image");
        }
    }
    spec
}
