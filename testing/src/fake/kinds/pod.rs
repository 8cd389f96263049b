//! Pods. What they share with the templates of workloads is in `pod_spec`.

use serde_json::Value;

use super::{
    pod_spec::{self, CONTAINERS},
    strategy::{Strategy, Subresource},
};
use crate::fake::base::{Causes, Json, Reason};

pub(super) struct Pod;

impl Strategy for Pod {
    fn set_defaults(&self, value: &mut Value) -> Result<(), String> {
        let spec = value.at("spec");
        pod_spec::set_defaults(spec)?;
        spec.set_default("enableServiceLinks", true);
        // A container requests what it is limited to, unless it says otherwise.
        for list in CONTAINERS {
            for container in spec.items_mut(list) {
                let resources = container.at("resources");
                for (name, limit) in resources["limits"].clone().members() {
                    resources.at("requests").set_default(name, limit.clone());
                }
            }
        }
        Ok(())
    }

    fn prepare_for_storage(&self, old: Option<&Value>, value: &mut Value, _serial: u64) {
        if old.is_none() {
            let class = qos_class(&value["spec"]);
            value.at("status").set_default("phase", "Pending");
            value.at("status").set_default("qosClass", class);
        }
    }

    fn validate_spec(&self, old: Option<&Value>, new: &Value, causes: &mut Causes) {
        pod_spec::validate("spec", &new["spec"], causes);
        if let Some(old) = old
            && fixed_part(&old["spec"]) != fixed_part(&new["spec"])
        {
            let why = "pod updates may not change fields other than images, \
                `spec.activeDeadlineSeconds`, `spec.tolerations` and `spec.schedulingGates`";
            causes.add(Reason::Forbidden, "spec", why);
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

    fn delete_returns_object(&self) -> bool {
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

/// A spec without the fields that an update may change.
fn fixed_part(spec: &Value) -> Value {
    let mut spec = spec.clone();
    for key in ["activeDeadlineSeconds", "tolerations", "schedulingGates"] {
        spec.unset(key);
    }
    for list in CONTAINERS {
        for container in spec.items_mut(list) {
            container.unset("image");
        }
    }
    spec
}
