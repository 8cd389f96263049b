//! The defaults of the groups that have few.

use serde_json::{Value, json};

use super::edits::replace_zero;
use crate::fake::{base::Json, kinds::rbac};

pub(super) fn fill(group: &str, name: &str, value: &mut Value) {
    match (group, name) {
        ("rbac", "RoleRef") => replace_zero(value, "apiGroup", rbac::GROUP),
        ("rbac", "Subject") if value["kind"] == "User" || value["kind"] == "Group" => {
            value.set_default("apiGroup", rbac::GROUP);
        }
        ("networking", "NetworkPolicyPort") => value.set_default("protocol", "TCP"),
        ("networking", "NetworkPolicySpec") if value["egress"].is_null() => {
            value.set_default("policyTypes", vec!["Ingress"]);
        }
        ("networking", "NetworkPolicySpec") => {
            value.set_default("policyTypes", vec!["Ingress", "Egress"])
        }
        ("networking", "IngressClassParametersReference") => value.set_default("scope", "Cluster"),
        ("discovery", "EndpointPort") => {
            value.set_default("name", "");
            value.set_default("protocol", "TCP");
        }
        ("scheduling", "PriorityClass") => {
            value.set_default("preemptionPolicy", "PreemptLowerPriority")
        }
        ("resource", "ExactDeviceRequest" | "DeviceSubRequest") => {
            value.set_default("allocationMode", "ExactCount");
            if value["allocationMode"] == "ExactCount" {
                value.set_default("count", 1);
            }
        }
        ("apiextensions", "CustomResourceDefinition") => definition(value),
        (_, "ServiceReference") => value.set_default("port", 443),
        ("storage", _) => storage(name, value),
        ("admissionregistration", _) => admission(name, value),
        ("flowcontrol", _) => flow_control(name, value),
        _ => {}
    }
}

fn definition(crd: &mut Value) {
    let spec = crd.at("spec");
    spec.set_default("conversion", json!({"strategy": "None"}));
    let names = spec.at("names");
    let kind = names["kind"].text().to_owned();
    names.set_default("singular", kind.to_lowercase());
    names.set_default("listKind", kind + "List");
}

fn storage(name: &str, value: &mut Value) {
    match name {
        "StorageClass" => {
            value.set_default("reclaimPolicy", "Delete");
            value.set_default("volumeBindingMode", "Immediate");
        }
        "CSIDriverSpec" => {
            value.set_default("attachRequired", true);
            value.set_default("fsGroupPolicy", "ReadWriteOnceWithFSType");
            value.set_default("volumeLifecycleModes", vec!["Persistent"]);
            for key in [
                "podInfoOnMount",
                "storageCapacity",
                "requiresRepublish",
                "seLinuxMount",
            ] {
                value.set_default(key, false);
            }
        }
        _ => {}
    }
}

fn admission(name: &str, value: &mut Value) {
    if matches!(
        name,
        "ValidatingWebhook" | "MutatingWebhook" | "MatchResources"
    ) {
        value.set_default("matchPolicy", "Equivalent");
        value.set_default("namespaceSelector", json!({}));
        value.set_default("objectSelector", json!({}));
    }
    if matches!(name, "ValidatingWebhook" | "MutatingWebhook") {
        value.set_default("failurePolicy", "Fail");
        value.set_default("timeoutSeconds", 10);
    }
    match name {
        "MutatingWebhook" => value.set_default("reinvocationPolicy", "Never"),
        "RuleWithOperations" | "NamedRuleWithOperations" => value.set_default("scope", "*"),
        "ValidatingAdmissionPolicySpec" => value.set_default("failurePolicy", "Fail"),
        _ => {}
    }
}

fn flow_control(name: &str, value: &mut Value) {
    match name {
        "FlowSchemaSpec" => replace_zero(value, "matchingPrecedence", 1000),
        "ExemptPriorityLevelConfiguration" => {
            value.set_default("nominalConcurrencyShares", 0);
            value.set_default("lendablePercent", 0);
        }
        "LimitedPriorityLevelConfiguration" => {
            value.set_default("nominalConcurrencyShares", 30);
            value.set_default("lendablePercent", 0);
        }
        "QueuingConfiguration" => {
            replace_zero(value, "handSize", 8);
            replace_zero(value, "queues", 64);
            replace_zero(value, "queueLengthLimit", 50);
        }
        _ => {}
    }
}
