//! The kinds of the `policy` group.

use super::strategy::Strategy;

pub(super) struct PodDisruptionBudget;

impl Strategy for PodDisruptionBudget {
    fn update_needs_resource_version(&self) -> bool {
        true
    }
}
