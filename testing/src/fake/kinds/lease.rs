//! Leases, on which leader election runs.

use crate::fake::base::Check;

pub(super) fn validate(lease: &Check<'_>) {
    lease.get("spec.leaseDurationSeconds").at_least(1);
    lease.get("spec.leaseTransitions").at_least(0);
}
