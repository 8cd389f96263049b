//! Validation of roles and their bindings. `server::authorization` evaluates them.

use super::metadata;
use crate::fake::base::{Check, names};

pub(crate) const GROUP: &str = "rbac.authorization.k8s.io";

fn is_namespaced(object: &Check<'_>) -> bool {
    object.get("metadata.namespace").is_set()
}

/// A Role or a ClusterRole.
pub(super) fn role(role: &Check<'_>) {
    for rule in role.get("rules").items() {
        rule.get("verbs").required();
        let Some(urls) = rule.find("nonResourceURLs") else {
            rule.get("apiGroups").required();
            rule.get("resources").required();
            continue;
        };
        if is_namespaced(role) {
            urls.invalid("namespaced rules cannot apply to non-resource URLs");
        }
        if ["apiGroups", "resources", "resourceNames"]
            .iter()
            .any(|key| rule.get(key).is_set())
        {
            urls.invalid("rules cannot apply to both regular resources and non-resource URLs");
        }
    }
    if let Some(aggregation) = role.find("aggregationRule") {
        aggregation
            .get("clusterRoleSelectors")
            .required()
            .items()
            .for_each(|each| metadata::label_selector(&each));
    }
}

/// A RoleBinding or a ClusterRoleBinding.
pub(super) fn binding(binding: &Check<'_>) {
    let roles: &[&str] = if is_namespaced(binding) {
        &["Role", "ClusterRole"]
    } else {
        &["ClusterRole"]
    };
    binding.get("roleRef.apiGroup").one_of(&[GROUP]);
    binding.get("roleRef.kind").required().one_of(roles);
    binding
        .get("roleRef.name")
        .required()
        .matches(names::PATH_SEGMENT);
    for subject in binding.get("subjects").items() {
        subject
            .get("kind")
            .required()
            .one_of(&["ServiceAccount", "User", "Group"]);
        subject.get("name").required();
        if subject.value["kind"] == "ServiceAccount" {
            subject.get("name").matches(names::SUBDOMAIN);
            subject.get("apiGroup").one_of(&[""]);
            if !is_namespaced(binding) {
                subject.get("namespace").required();
            }
        } else {
            subject.get("apiGroup").one_of(&[GROUP]);
        }
    }
}
