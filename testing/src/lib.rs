//! Test kit for Kubernetes controllers.
//!
//! [`FakeCluster`] is an in-memory API server behind a real [`kube::Client`]. It needs no socket,
//! runs on tokio's paused clock, and injects faults through a [`Link`]. [`ControlPlane`] runs a
//! real etcd and kube-apiserver. Both serve any `kube` program.
//!
//! With the default feature `trimtab`, `deploy` installs and starts an operator on either,
//! `TestManager` runs any manager in a test, and `Simulation` runs one through seeded faults and
//! crashes.

mod control_plane;
#[cfg(feature = "trimtab")]
mod deploy;
mod error;
mod fake;
#[cfg(feature = "trimtab")]
mod managers;
#[cfg(feature = "trimtab")]
mod simulation;

pub use control_plane::{ControlPlane, ControlPlaneBuilder, ProxiedWrite, Proxy};
pub use error::{Error, Result};
pub use fake::{
    FakeCluster, FakeClusterBuilder, Fault, Link, Nodes, ReplyBody, Request, Served, Snapshot,
    StreamingLists,
};
#[cfg(feature = "trimtab")]
pub use {
    managers::TestManager,
    simulation::{Scenario, Simulation},
};
