//! Test kit for Kubernetes controllers.

mod control_plane;

pub use control_plane::{ControlPlane, ControlPlaneBuilder, ProxiedWrite, Proxy};
