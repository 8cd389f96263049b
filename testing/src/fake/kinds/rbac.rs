//! Roles and their bindings. `wire::rbac` evaluates them.

use super::strategy::{NameRule, Strategy};

pub(super) const GROUP: &str = "rbac.authorization.k8s.io";

/// A Role or a ClusterRole.
pub(super) struct Role;

impl Strategy for Role {
    fn update_creates(&self) -> bool {
        true
    }

    fn name_rule(&self) -> NameRule {
        NameRule::PathSegment
    }
}

/// A RoleBinding or a ClusterRoleBinding.
pub(super) struct RoleBinding;

impl Strategy for RoleBinding {
    fn update_creates(&self) -> bool {
        true
    }

    fn name_rule(&self) -> NameRule {
        NameRule::PathSegment
    }

    fn immutable_fields(&self) -> &'static [&'static str] {
        &["roleRef"]
    }
}
