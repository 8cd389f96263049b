//! Validation of a pod's spec, in a pod or in the template of a workload.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{container, metadata, placement, pod_volumes};
use crate::fake::base::{Check, Json, Reason, names};

/// The members of a spec that list containers.
pub(super) const CONTAINERS: [&str; 2] = ["initContainers", "containers"];
pub(super) const RESTART_POLICIES: &[&str] = &["Always", "OnFailure", "Never"];

/// `claims` are the claim templates of a StatefulSet, which can be mounted as volumes are.
pub(super) fn validate(spec: &Check<'_>, claims: &[Value]) {
    spec.get("containers").required();
    spec.get("dnsPolicy")
        .one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    if spec.value["dnsPolicy"] == "None" {
        spec.get("dnsConfig").required();
    }
    for key in ["hostname", "subdomain"] {
        spec.get(key).matches(names::LABEL);
    }
    for key in [
        "serviceAccountName",
        "nodeName",
        "priorityClassName",
        "runtimeClassName",
    ] {
        spec.get(key).matches(names::SUBDOMAIN);
    }
    spec.get("activeDeadlineSeconds")
        .within(1..=i32::MAX.into());
    for alias in spec.get("hostAliases").items() {
        alias.get("ip").required().matches(names::IP);
    }
    spec.get("ephemeralContainers")
        .forbidden("may be set only through its subresource");
    container::security_context(&spec.get("securityContext"));
    placement::validate(spec);
    pod_volumes::validate(&spec.get("volumes"));
    containers(spec, claims);
}

fn containers(spec: &Check<'_>, claims: &[Value]) {
    let volumes = spec.value["volumes"]
        .items()
        .iter()
        .map(|volume| volume["name"].text());
    let volumes = volumes
        .chain(claims.iter().map(|claim| claim["metadata"]["name"].text()))
        .collect();
    let mut seen = BTreeSet::new();
    for list in ["containers", "initContainers"] {
        for each in spec.get(list).items() {
            let name = each.get("name");
            if !seen.insert(name.text().to_owned()) {
                name.refuse(Reason::Duplicate, name.value);
            }
            container::validate(&each, &volumes);
            if list == "initContainers" {
                container::validate_init(&each);
            }
        }
    }
}

pub(super) fn validate_template(template: &Check<'_>, restart_policies: &[&str], claims: &[Value]) {
    metadata::labels(&template.renamed("labels", &template.value["metadata"]["labels"]));
    metadata::annotations(
        &template.renamed("annotations", &template.value["metadata"]["annotations"]),
    );
    validate(&template.get("spec"), claims);
    template.get("spec.restartPolicy").one_of(restart_policies);
}

pub(super) fn pod_template(object: &Check<'_>) {
    validate_template(&object.get("template"), RESTART_POLICIES, &[]);
}
