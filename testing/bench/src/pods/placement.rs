//! How pods are spread over Deployments and namespaces.

pub(super) const NAMESPACES: u64 = 20;
pub(super) const REPLICAS: u64 = 10;

pub(crate) fn namespace(pod: u64) -> String {
    format!("team-{}", pod / REPLICAS % NAMESPACES)
}
